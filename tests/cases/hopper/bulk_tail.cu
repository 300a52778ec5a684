// A bulk copy loads the aligned part of a row, and threads load the few words after it.
#include "case.cuh"
__device__ inline void bar_init(void *bar, int count) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(bar)), "r"(count) : "memory");
}
__device__ inline bool bar_try(void *bar, int parity) {
  int done;
  asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
               : "=r"(done) : "r"(shared_address(bar)), "r"(parity) : "memory");
  return done;
}
__device__ inline void bulk_load(void *to, const void *from, int bytes, void *bar) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(bar)), "r"(bytes) : "memory");
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               ::"r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(bar)) : "memory");
}
int *ones(size_t count) {
  int *memory = zeroed(count);
  CUDA(cudaMemcpy(memory, std::vector<int>(count, 1).data(), count * sizeof(int), cudaMemcpyHostToDevice));
  return memory;
}
__global__ void rows(const int *in, int *out, int length) {
  __shared__ alignas(128) int row[THREADS];
  __shared__ unsigned long long full;
  int aligned = length & ~3;
  if (threadIdx.x == 0) {
    bar_init(&full, 1);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }
  __syncthreads();
  if (threadIdx.x == 0) bulk_load(row, in + blockIdx.x * THREADS, aligned * 4, &full);
  if (aligned + threadIdx.x < length) row[aligned + threadIdx.x] = in[blockIdx.x * THREADS + aligned + threadIdx.x];
  SPIN_UNTIL(bar_try(&full, 0));
  __syncthreads();
  if (threadIdx.x < length) out[blockIdx.x * THREADS + threadIdx.x] = row[length - 1 - threadIdx.x];
}
__global__ void padded(const int *in, int *out, int length) {
  __shared__ alignas(128) int row[THREADS];
  __shared__ unsigned long long full;
  if (threadIdx.x == 0) {
    bar_init(&full, 1);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }
  if (threadIdx.x >= length) row[threadIdx.x] = 0;
  __syncthreads();
  if (threadIdx.x == 0) bulk_load(row, in + blockIdx.x * THREADS, length * 4, &full);
  SPIN_UNTIL(bar_try(&full, 0));
  out[blockIdx.x * THREADS + threadIdx.x] = row[THREADS - 1 - threadIdx.x];
}
int main() {
  int *out = zeroed(2 * CELLS);
  rows<<<BLOCKS, THREADS>>>(ones(CELLS), out, 103);
  padded<<<BLOCKS, THREADS>>>(ones(CELLS), out + CELLS, 100);
  return expect(device_sum(out, 2 * CELLS), 203 * BLOCKS);
}

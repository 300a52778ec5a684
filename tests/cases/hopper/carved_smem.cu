// Dynamic shared memory is carved at run time into a tile that a bulk copy fills and bins that threads clear.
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
__global__ void histogram(const int *in, int *out, int length) {
  extern __shared__ __align__(128) int memory[];
  __shared__ unsigned long long full;
  int *tile = memory, *bins = memory + length;
  if (threadIdx.x == 0) {
    bar_init(&full, 1);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }
  bins[threadIdx.x] = 0;
  __syncthreads();
  if (threadIdx.x == 0) bulk_load(tile, in + blockIdx.x * length, length * 4, &full);
  SPIN_UNTIL(bar_try(&full, 0));
  for (int at = threadIdx.x; at < length; at += THREADS) atomicAdd_block(bins + tile[at] % THREADS, 1);
  __syncthreads();
  out[blockIdx.x * THREADS + threadIdx.x] = bins[threadIdx.x];
}
int main() {
  int *out = zeroed(CELLS);
  histogram<<<BLOCKS, THREADS, 4 * (512 + THREADS)>>>(ones(512 * BLOCKS), out, 512);
  return expect(device_sum(out, CELLS), 512 * BLOCKS);
}

// A poll that succeeds runs a proxy fence and leaves; a bulk copy then loads the data. The acquire must stay before the proxy fence.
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
__global__ void swap(int *tiles, volatile int *ready, int *out) {
  __shared__ alignas(128) int tile[THREADS];
  __shared__ unsigned long long full;
  if (threadIdx.x == 0) bar_init(&full, 1);
  tiles[blockIdx.x * THREADS + threadIdx.x] = 1;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence(); //~ keep, releases
    ready[blockIdx.x] = 1;
    for (long long start = clock64();;) {
      int seen = ready[blockIdx.x ^ 1];
      __threadfence(); //~ keep, acquires
      if (seen) {
        asm volatile("fence.proxy.async;" ::: "memory"); //~ untouched
        break;
      }
      if (clock64() - start > 4000000000LL) __trap();
    }
    bulk_load(tile, tiles + (blockIdx.x ^ 1) * THREADS, sizeof tile, &full);
  }
  SPIN_UNTIL(bar_try(&full, 0));
  out[blockIdx.x * THREADS + threadIdx.x] = tile[threadIdx.x];
}
int main() {
  int *out = zeroed(CELLS);
  swap<<<BLOCKS, THREADS>>>(zeroed(CELLS), zeroed(BLOCKS), out);
  return expect(device_sum(out, CELLS), CELLS);
}

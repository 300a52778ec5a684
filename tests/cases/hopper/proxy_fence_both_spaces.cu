// Threads write a tile in global memory and clear one in shared memory. A bulk load then copies the first over the second.
// Verdict: the proxy fence is needed for both state spaces.
#include "case.cuh"
#include <cuda/ptx>

namespace ptx = cuda::ptx;

__global__ void reload(int *scratch, int *out) {
  __shared__ alignas(128) int tile[THREADS];
  __shared__ uint64_t loaded;
  int *own = scratch + blockIdx.x * THREADS;
  if (threadIdx.x == 0) ptx::mbarrier_init(&loaded, 1);
  own[threadIdx.x] = blockIdx.x + 1;
  tile[threadIdx.x] = 0;
  asm volatile("fence.proxy.async;" ::: "memory"); //~ untouched, keep, never-safe
  __syncthreads();
  if (threadIdx.x == 0) {
    ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &loaded, sizeof tile);
    ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, tile, own, sizeof tile, &loaded);
  }
  SPIN_UNTIL(ptx::mbarrier_try_wait_parity(&loaded, 0));
  out[blockIdx.x * THREADS + threadIdx.x] = tile[THREADS - 1 - threadIdx.x];
}

int main() {
  int *out = zeroed(CELLS);
  reload<<<BLOCKS, THREADS>>>(zeroed(CELLS), out);
  return expect(device_sum(out, CELLS), THREADS * triangle(BLOCKS));
}

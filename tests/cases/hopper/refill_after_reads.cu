// Threads read a tile, and after a barrier the next bulk load overwrites it. The loads may still be under way in the
// generic proxy. Verdict: a race; add fence.proxy.async.shared::cta after the reads.
#include "case.cuh"
#include <cuda/ptx>

namespace ptx = cuda::ptx;
constexpr int ROUNDS = 4;

__global__ void sum_tiles(const int *in, int *out) {
  __shared__ alignas(128) int tile[THREADS];
  __shared__ uint64_t full;
  if (threadIdx.x == 0) ptx::mbarrier_init(&full, 1);
  ptx::fence_proxy_async(ptx::space_shared);
  int sum = 0;
#pragma unroll 1
  for (int round = 0; round < ROUNDS; ++round) {
    __syncthreads();
    if (threadIdx.x == 0) {
      ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, &full, sizeof tile);
      ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, tile, in + round * THREADS, sizeof tile, &full); //~ race
    }
    SPIN_UNTIL(ptx::mbarrier_try_wait_parity(&full, round % 2));
    sum += tile[threadIdx.x] + 1; //~ race
#ifdef FIXED
    ptx::fence_proxy_async(ptx::space_shared);
#endif
  }
  out[blockIdx.x * THREADS + threadIdx.x] = sum;
}

int main() {
  int *out = zeroed(CELLS);
  sum_tiles<<<BLOCKS, THREADS>>>(zeroed(ROUNDS * THREADS), out);
  return expect(device_sum(out, CELLS), ROUNDS * CELLS);
}

// A tile goes in and out by bulk copies, all written with libcu++, and all too strongly.
// Verdict: block scope for the barriers; one proxy fence needs only shared memory, and the one after the load's wait can go.
#include "case.cuh"
#include <cuda/barrier>
#include <cuda/ptx>

namespace ptx = cuda::ptx;

__global__ void __cluster_dims__(2, 1, 1) twice(const int *in, int *out) {
  __shared__ alignas(128) int loaded[THREADS], staged[THREADS];
  __shared__ uint64_t full;
  if (threadIdx.x == 0) ptx::mbarrier_init(&full, 1);
  ptx::fence_proxy_async(); //~ edited, keep
  __syncthreads();
  if (threadIdx.x == 0) {
    ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cluster, ptx::space_shared, &full, sizeof loaded); //~ edited, block
    ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, loaded, in + blockIdx.x * THREADS, sizeof loaded, &full);
  }
  while (!ptx::mbarrier_try_wait_parity(ptx::sem_acquire, ptx::scope_cluster, &full, 0)) {} //~ edited, block
  ptx::fence_proxy_async(ptx::space_global); //~ edited, remove
  staged[threadIdx.x] = 2 * loaded[threadIdx.x] + 1;
  ptx::fence_proxy_async(ptx::space_cluster); //~ edited, keep
  __syncthreads();
  if (threadIdx.x != 0) return;
  ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, out + blockIdx.x * THREADS, staged, sizeof staged);
  ptx::cp_async_bulk_commit_group();
  ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
}

#pragma nv_diag_suppress static_var_with_dynamic_init
__global__ void mirror(int *out) {
  __shared__ cuda::barrier<cuda::thread_scope_device> filled; //~ edited
  __shared__ int tile[THREADS];
  if (threadIdx.x == 0) init(&filled, THREADS);
  __syncthreads();
  tile[threadIdx.x] = 1;
  filled.arrive_and_wait(); //~ any
  out[blockIdx.x * THREADS + threadIdx.x] += tile[THREADS - 1 - threadIdx.x];
}

int main() {
  int *out = zeroed(CELLS);
  twice<<<BLOCKS, THREADS>>>(zeroed(CELLS), out);
  mirror<<<BLOCKS, THREADS>>>(out);
  return expect(device_sum(out, CELLS), 2 * CELLS);
}

// Every thread fences and one signals, in odd layouts.
#include "case.cuh"
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
__device__ inline void take(volatile int *done, const int *tiles, int *out) {
  SPIN_UNTIL(done[blockIdx.x ^ 1]);
  __threadfence(); //~ keep, acquires
  out[blockIdx.x * THREADS + threadIdx.x] = tiles[(blockIdx.x ^ 1) * THREADS + threadIdx.x];
}
__device__ inline void publish(volatile int *done) {
  __threadfence();
  __syncthreads();
  if (threadIdx.x != 0) return;
  done[blockIdx.x] = 1;
}
__global__ void helper(int *tiles, volatile int *done, int *out) {
  tiles[blockIdx.x * THREADS + threadIdx.x] = 1;
  publish(done);
  take(done, tiles, out);
}
__global__ void groups(int *tiles, volatile int *done, int *out) {
  auto block = cg::this_thread_block();
  tiles[blockIdx.x * THREADS + threadIdx.x] = 1;
  __threadfence();
  block.sync();
  if (block.thread_rank() == 0)
    atomicExch((int *)done + blockIdx.x, 1); // ready
  take(done, tiles, out);
}
#define SIGNAL(at) done[at] = 1; ++signals
__global__ void with_else(int *tiles, volatile int *done, int *out) {
  int signals = 0;
  tiles[blockIdx.x * THREADS + threadIdx.x] = 1;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) SIGNAL(blockIdx.x);
  take(done, tiles, out);
  if (signals != 1) out[blockIdx.x * THREADS + threadIdx.x] = 0;
}
__global__ void guarded(int *tiles, volatile int *done, int *out) {
  tiles[blockIdx.x * THREADS + threadIdx.x] = 1;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0)
#ifdef TRACE
  { printf("done\n");
#else
  {
#endif
    done[blockIdx.x] = 1;
  }
  take(done, tiles, out);
}
int main() {
  int *out = zeroed(4 * CELLS), at = 0;
  for (auto kernel : {helper, groups, with_else, guarded}) kernel<<<BLOCKS, THREADS>>>(zeroed(CELLS), zeroed(BLOCKS), out + at++ * CELLS);
  return expect(device_sum(out, 4 * CELLS), 4 * CELLS);
}

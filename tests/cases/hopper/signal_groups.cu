// Each half of a block fences and meets at its own named barrier; then come two kinds of signal.
#include "case.cuh"
__device__ inline int take(volatile int *flag, const int *tiles) {
  SPIN_UNTIL(*flag);
  __threadfence(); //~ keep, acquires
  return tiles[(blockIdx.x ^ 1) * THREADS + threadIdx.x];
}
__global__ void halves(int *tiles, volatile int *started, volatile int *done, int *out) {
  tiles[blockIdx.x * THREADS + threadIdx.x] = 1;
  __threadfence(); //~ keep, releases
  asm volatile("bar.sync %0, 64;" ::"r"(1 + threadIdx.x / 64) : "memory");
  if (threadIdx.x == 0) started[blockIdx.x] = 1;
  __syncthreads();
  if (threadIdx.x == 0) done[blockIdx.x] = 1;
  SPIN_UNTIL(started[blockIdx.x ^ 1]);
  out[blockIdx.x * THREADS + threadIdx.x] = take(done + (blockIdx.x ^ 1), tiles);
}
__global__ void warps(int *tiles, volatile int *started, volatile int *done, int *out) {
  tiles[blockIdx.x * THREADS + threadIdx.x] = 1;
  __threadfence(); //~ keep, releases
  __syncwarp();
  if (threadIdx.x == 0) started[blockIdx.x] = 1;
  __syncthreads();
  if (threadIdx.x == 0) done[blockIdx.x] = 1;
  SPIN_UNTIL(started[blockIdx.x ^ 1]);
  out[blockIdx.x * THREADS + threadIdx.x] = take(done + (blockIdx.x ^ 1), tiles);
}
__global__ void two_signals(int *tiles, volatile int *started, volatile int *done, int *out) {
  tiles[blockIdx.x * THREADS + threadIdx.x] = 1;
  __threadfence(); //~ keep, releases
  __syncthreads();
  if (threadIdx.x == 0) started[blockIdx.x] = 1;
  if (threadIdx.x == THREADS - 1) done[blockIdx.x] = 1;
  SPIN_UNTIL(started[blockIdx.x ^ 1]);
  out[blockIdx.x * THREADS + threadIdx.x] = take(done + (blockIdx.x ^ 1), tiles);
}
int main() {
  int *out = zeroed(3 * CELLS), at = 0;
  for (auto kernel : {halves, warps, two_signals}) kernel<<<BLOCKS, THREADS>>>(zeroed(CELLS), zeroed(BLOCKS), zeroed(BLOCKS), out + at++ * CELLS);
  return expect(device_sum(out, 3 * CELLS), 3 * CELLS);
}

// All threads fence before the barrier. Thread 0 sets a flag after it, but each thread also counts itself in later.
// Verdict: every thread needs its fence, so it stays where it is.
#include "case.cuh"

__global__ void swap_tiles(int *tiles, volatile int *started, int *counts, int *out) {
  int partner = blockIdx.x ^ 1;
  tiles[blockIdx.x * THREADS + threadIdx.x] = blockIdx.x + 1;
  __threadfence(); //~ keep, releases
  __syncthreads();
  if (threadIdx.x == 0) started[blockIdx.x] = 1; //~ untouched
  atomicAdd(&counts[blockIdx.x * THREADS + threadIdx.x], 1); //~ keep
  SPIN_UNTIL(atomicAdd(&counts[partner * THREADS + threadIdx.x], 0)); //~ keep
  __threadfence(); //~ keep, acquires
  out[blockIdx.x * THREADS + threadIdx.x] = tiles[partner * THREADS + threadIdx.x];
}

int main() {
  int *out = zeroed(CELLS);
  swap_tiles<<<BLOCKS, THREADS>>>(zeroed(CELLS), zeroed(BLOCKS), zeroed(CELLS), out);
  return expect(device_sum(out, CELLS), THREADS * triangle(BLOCKS));
}

// A grid barrier of two counters, whose spin traps when its time is up.
#include "case.cuh"

__global__ void kernel(int *counts, int *data, int *out) {
  if (threadIdx.x != 0) return;
  data[blockIdx.x] = 1;
  __threadfence(); //~ not-narrowed, releases
  atomicAdd(&counts[blockIdx.x / 32], 1);
  SPIN_UNTIL(*(volatile int *)&counts[blockIdx.x / 32] >= 32);
  __threadfence(); //~ not-narrowed, acquires
  out[blockIdx.x] = data[blockIdx.x ^ 1];
}

int main() {
  int *out = zeroed(CELLS);
  kernel<<<BLOCKS, THREADS>>>(zeroed(2), zeroed(BLOCKS), out);
  return expect(device_sum(out, CELLS), BLOCKS);
}

// Each of two neighbours adds to its own counter and then to the other's, whose old value it uses. At least one comes
// second. The first fence must acquire for that, although the result before it is unused.
#include "case.cuh"

__global__ void meet(int *counts, int *saw) {
  if (threadIdx.x != 0) return;
  int me = blockIdx.x;
  atomicAdd(&counts[me], 1);
  __threadfence(); //~ not-narrowed, acquires, releases
  int old = atomicAdd(&counts[me ^ 1], 1);
  __threadfence(); //~ any
  while (*(volatile int *)&counts[me] < 2) {}
  __threadfence(); //~ any
  saw[me] = old;
}

__global__ void check(const int *saw, int *bad) { bad[blockIdx.x] = !saw[blockIdx.x] && !saw[blockIdx.x ^ 1]; }

int main() {
  int *saw = zeroed(BLOCKS), *bad = zeroed(BLOCKS);
  meet<<<BLOCKS, THREADS>>>(zeroed(BLOCKS), saw);
  check<<<BLOCKS, 1>>>(saw, bad);
  return expect(device_sum(bad, BLOCKS), 0);
}

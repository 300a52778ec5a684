// A lock is freed with a plain store, which races with the other blocks' compare-and-swaps.
#include "case.cuh"

__global__ void count(int *lock, int *counter) {
  if (threadIdx.x != 0) return;
  SPIN_UNTIL(atomicCAS(lock, 0, 1) == 0);
  __threadfence(); //~ keep
  *counter += 1;
  __threadfence(); //~ keep
#ifdef FIXED
  *(volatile int *)lock = 0;
#else
  *lock = 0; //~ race
#endif
}

int main() {
  int *counter = zeroed(1);
  count<<<BLOCKS, THREADS>>>(zeroed(1), counter);
  return expect(device_sum(counter, 1), BLOCKS);
}

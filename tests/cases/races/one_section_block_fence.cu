// Two critical sections of one grid-wide lock. The first acquires with a fence of block scope, and can lose an update.
#include "case.cuh"

__global__ void count(int *lock, volatile int *counter) {
  if (threadIdx.x != 0) return;
  if (blockIdx.x % 2 == 0) {
    SPIN_UNTIL(atomicCAS(lock, 0, 1) == 0);
#ifdef FIXED
    __threadfence();
#else
    __threadfence_block();
#endif
    *counter = *counter + 1; //~ race
    __threadfence(); //~ keep
    atomicExch(lock, 0);
  } else {
    SPIN_UNTIL(atomicCAS(lock, 0, 1) == 0);
    __threadfence(); //~ keep
    *counter = *counter | 1;
    __threadfence(); //~ keep
    atomicExch(lock, 0);
  }
}

int main() {
  int *counter = zeroed(1);
  count<<<BLOCKS, THREADS>>>(zeroed(1), counter);
  return expect(device_sum(counter, 1) > 0, 1);
}

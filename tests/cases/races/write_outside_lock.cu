// The last block raises a volatile counter without the lock that the others hold for it.
#include "case.cuh"

__global__ void count(int *lock, volatile int *counter) {
  if (threadIdx.x != 0) return;
#ifndef FIXED
  if (blockIdx.x == gridDim.x - 1) {
    *counter = 1000; //~ race
    return;
  }
#endif
  SPIN_UNTIL(atomicCAS(lock, 0, 1) == 0);
  __threadfence(); //~ keep
  *counter = *counter + 1; //~ race
  __threadfence(); //~ keep
  atomicExch(lock, 0);
}

int main() {
  int *counter = zeroed(1);
  count<<<BLOCKS, THREADS>>>(zeroed(1), counter);
  return expect(device_sum(counter, 1) > 0, 1);
}

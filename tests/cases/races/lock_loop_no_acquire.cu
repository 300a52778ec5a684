// A lock is taken in a loop with no fence after it. The unlock's fence comes too late to acquire for this round.
#include "case.cuh"

__global__ void count(int *lock, int *counter, int rounds) {
  if (threadIdx.x != 0) return;
  for (int round = 0; round < rounds; ++round) {
    SPIN_UNTIL(atomicExch(lock, 1) == 0);
#ifdef FIXED
    __threadfence();
#endif
    *counter += 1; //~ race
    __threadfence(); //~ keep, releases
    atomicExch(lock, 0);
  }
}

int main() {
  int *counter = zeroed(1);
  count<<<BLOCKS, THREADS>>>(zeroed(1), counter, 5);
  return expect(device_sum(counter, 1) > 0, 1);
}

// A chain whose flags are never cleared: each launch stores its own number, and waits for that.
#include "case.cuh"

__global__ void chain(volatile unsigned *ready, int *sums, unsigned epoch) {
  if (threadIdx.x != 0) return;
  int sum = 0;
  if (blockIdx.x > 0) {
    SPIN_UNTIL(ready[blockIdx.x - 1] == epoch);
    __threadfence(); //~ keep, acquire
    sum = sums[blockIdx.x - 1];
  }
  sums[blockIdx.x] = sum + epoch;
  __threadfence(); //~ keep, release
  ready[blockIdx.x] = epoch;
}

int main() {
  unsigned *ready = zeroed<unsigned>(BLOCKS);
  int *sums = zeroed(BLOCKS);
  for (unsigned epoch = 1; epoch <= 3; ++epoch) chain<<<BLOCKS, THREADS>>>(ready, sums, epoch);
  return expect(device_sum(sums, BLOCKS), 3 * triangle(BLOCKS));
}

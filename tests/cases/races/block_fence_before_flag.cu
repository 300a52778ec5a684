// Block 0 hands a volatile word to the others, behind a fence of block scope. They can see the flag first.
#include "case.cuh"

__global__ void announce(volatile int *value, int *ready, int *out) {
  if (threadIdx.x != 0) return;
  if (blockIdx.x == 0) {
    *value = 7; //~ race
#ifdef FIXED
    __threadfence();
#else
    __threadfence_block();
#endif
    atomicExch(ready, 1);
  } else {
    SPIN_UNTIL(*(volatile int *)ready);
    __threadfence(); //~ keep
    out[blockIdx.x] = *value >= 0; //~ race
  }
}

int main() {
  int *out = zeroed(BLOCKS);
  announce<<<BLOCKS, THREADS>>>(zeroed(1), zeroed(1), out);
  return expect(device_sum(out, BLOCKS), BLOCKS - 1);
}

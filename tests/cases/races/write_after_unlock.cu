// Blocks read a word under a lock, and block 0 writes it just after its unlock.
#include "case.cuh"

__global__ void sample(int *lock, int *level, int *out) {
  if (threadIdx.x != 0) return;
  SPIN_UNTIL(atomicCAS(lock, 0, 1) == 0);
  __threadfence(); //~ keep
  out[blockIdx.x] = *level >= 0; //~ race
#ifdef FIXED
  if (blockIdx.x == 0) *level = 1;
#endif
  __threadfence(); //~ keep
  atomicExch(lock, 0);
#ifndef FIXED
  if (blockIdx.x == 0) *level = 1; //~ race
#endif
}

int main() {
  int *out = zeroed(BLOCKS);
  sample<<<BLOCKS, THREADS>>>(zeroed(1), zeroed(1), out);
  return expect(device_sum(out, BLOCKS), BLOCKS);
}

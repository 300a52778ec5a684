// Blocks arrive at a grid barrier, round after round, with an atomic of block scope.
#include "case.cuh"

constexpr int ROUNDS = 4;

__global__ void meet(unsigned *arrived, int rounds, int *out) {
  if (threadIdx.x != 0) return;
  for (int round = 1; round <= rounds; ++round) {
    __threadfence();
#ifdef FIXED
    atomicAdd(arrived, 1);
#else
    atomicAdd_block(arrived, 1); //~ race
#endif
    for (int tries = 0; *(volatile unsigned *)arrived < round * gridDim.x; ++tries)
      if (tries > TRIES) break;
    __threadfence();
  }
  out[blockIdx.x] = 1;
}

int main() {
  int *out = zeroed(BLOCKS);
  meet<<<BLOCKS, THREADS>>>(zeroed<unsigned>(1), ROUNDS, out);
  return expect(device_sum(out, BLOCKS), BLOCKS);
}

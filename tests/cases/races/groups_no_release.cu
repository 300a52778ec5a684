// A grid barrier written with cooperative groups has no fence before its arrival.
#include "case.cuh"
#include <cooperative_groups.h>

__global__ void shift(int *tiles, unsigned *arrived, int *out) {
  cooperative_groups::thread_block block = cooperative_groups::this_thread_block();
  int cell = blockIdx.x * THREADS + threadIdx.x;
  tiles[cell] = 1; //~ race
  block.sync();
  if (block.thread_rank() == 0) {
#ifdef FIXED
    __threadfence();
#endif
    atomicAdd(arrived, 1);
    SPIN_UNTIL(*(volatile unsigned *)arrived == gridDim.x);
    __threadfence(); //~ keep, acquires
  }
  block.sync();
  out[cell] = tiles[(cell + THREADS) % CELLS] >= 0; //~ race
}

int main() {
  int *out = zeroed(CELLS);
  shift<<<BLOCKS, THREADS>>>(zeroed(CELLS), zeroed<unsigned>(1), out);
  return expect(device_sum(out, CELLS), CELLS);
}

// Thread 0 passes a grid barrier for its block, but no block barrier follows. The other threads read without waiting.
#include "case.cuh"

__global__ void shift(int *tiles, unsigned *arrived, int *out) {
  int cell = blockIdx.x * THREADS + threadIdx.x;
  tiles[cell] = 1; //~ race
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence(); //~ keep, releases
    atomicAdd(arrived, 1);
    SPIN_UNTIL(*(volatile unsigned *)arrived == gridDim.x);
    __threadfence(); //~ keep, acquires
  }
#ifdef FIXED
  __syncthreads();
#endif
  out[cell] = tiles[(cell + THREADS) % CELLS] >= 0; //~ race
}

int main() {
  int *out = zeroed(CELLS);
  shift<<<BLOCKS, THREADS>>>(zeroed(CELLS), zeroed<unsigned>(1), out);
  return expect(device_sum(out, CELLS), CELLS);
}

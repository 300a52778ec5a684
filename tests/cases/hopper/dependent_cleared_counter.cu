// A dependent launch adds to a counter that the kernel before it clears. Only after many ordinary launches of both.
#include "dependent.cuh"

__global__ void reset(int *total) {
  if (own_cell() == 0) *total = 0; //~ race
}

__global__ void add(int *total) {
#ifdef FIXED
  cudaGridDependencySynchronize();
#endif
  if (threadIdx.x == 0) atomicAdd(total, 1); //~ race
}

int main() {
  int *total = zeroed(1);
  for (int turn = 0; turn < 43; ++turn) {
    reset<<<1, 1>>>(total);
    if (turn == 40 || turn == 41)
      launch_early(0, add, total);
    else
      add<<<BLOCKS, THREADS>>>(total);
  }
  return expect(device_sum(total, 1), BLOCKS);
}

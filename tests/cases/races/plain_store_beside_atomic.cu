// One block stores plainly to a word that the others swap.
#include "case.cuh"

__global__ void mark(int *latest) {
  if (threadIdx.x != 0) return;
#ifndef FIXED
  if (blockIdx.x == 0) {
    *latest = 1; //~ race
    return;
  }
#endif
  atomicExch(latest, blockIdx.x + 1); //~ race
}

int main() {
  int *latest = zeroed(1);
  mark<<<BLOCKS, THREADS>>>(latest);
  return expect(device_sum(latest, 1) > 0, 1);
}

// A dependent launch that never waits. Neither kernel synchronizes in any way, and each runs once.
#include "dependent.cuh"

__global__ void produce(int *data) {
  data[own_cell()] = 1; //~ race
}

__global__ void consume(const int *data, int *out) {
#ifdef FIXED
  cudaGridDependencySynchronize();
#endif
  out[own_cell()] = data[(own_cell() + THREADS) % CELLS] >= 0; //~ race
}

int main() {
  int *data = zeroed(CELLS), *out = zeroed(CELLS);
  produce<<<BLOCKS, THREADS>>>(data);
  launch_early(0, consume, data, out);
  return expect(device_sum(out, CELLS), CELLS);
}

// A kernel reads memory that it leaves alone for two launches, and then writes beside what it reads.
#include "checks.cuh"

constexpr int LINE = 32, LINES = BLOCKS * THREADS;

// Each thread reads the first word of its line, and writes the second of a line of the next block.
__global__ void pass_on(const int *source, int *target) {
  int line = blockIdx.x * THREADS + threadIdx.x, value = source[line * LINE];
  __threadfence();
  target[(line + THREADS) % LINES * LINE + 1] = value + 1;
}

int main() {
  int *source = zeroed(LINES * LINE), *other = zeroed(LINES * LINE);
  for (int *target : {other, other, source, source}) {
    pass_on<<<BLOCKS, THREADS>>>(source, target);
    CUDA(cudaDeviceSynchronize());
  }
  return expect(device_sum(source, LINES * LINE), LINES);
}

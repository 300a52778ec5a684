// Each row has a counter. The block that arrives last sums the row, and resets the counter for the next launch.
#include "case.cuh"

constexpr int ROWS = 8, COLUMNS = BLOCKS / ROWS;

__global__ void reduce(int *parts, unsigned *arrived, int *sums) {
  if (threadIdx.x != 0) return;
  int row = blockIdx.x / COLUMNS;
  parts[blockIdx.x] = 1;
  __threadfence(); //~ keep, release
  if (atomicAdd(&arrived[row], 1) != COLUMNS - 1) return;
  __threadfence(); //~ keep, acquire
  for (int column = 0; column < COLUMNS; ++column) sums[row] += parts[row * COLUMNS + column];
  arrived[row] = 0;
}

int main() {
  int *parts = zeroed(BLOCKS), *sums = zeroed(ROWS);
  unsigned *arrived = zeroed<unsigned>(ROWS);
  for (int launch = 0; launch < 2; ++launch) reduce<<<BLOCKS, THREADS>>>(parts, arrived, sums);
  return expect(device_sum(sums, ROWS), 2 * BLOCKS);
}

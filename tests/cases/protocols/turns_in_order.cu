// A serial split-K: each block waits until its tile's word has its own number, and then stores the next.
#include "case.cuh"

constexpr int PARTS = 8, TILES = BLOCKS / PARTS;

__global__ void accumulate(volatile int *turns, int *tiles) {
  int tile = blockIdx.x % TILES, part = blockIdx.x / TILES;
  if (threadIdx.x == 0) {
    SPIN_UNTIL(turns[tile] == part);
    __threadfence(); //~ keep, acquire
  }
  __syncthreads();
  tiles[tile * THREADS + threadIdx.x] += 1;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence(); //~ keep, release
    turns[tile] = part + 1;
  }
}

int main() {
  int *tiles = zeroed(TILES * THREADS);
  accumulate<<<BLOCKS, THREADS>>>(zeroed(TILES), tiles);
  return expect(device_sum(tiles, TILES * THREADS), CELLS);
}

// A decoupled look-back in which the last thread does the work, and every thread runs the fences.
#include "case.cuh"

constexpr int TILES = 1024;

struct Tile {
  int status, sum, prefix;
};

__global__ void scan(volatile Tile *tiles, int *out) {
  __shared__ int before;
  bool is_last = threadIdx.x == blockDim.x - 1;
  volatile Tile *own = tiles + blockIdx.x;
  if (is_last) own->sum = 1;
  if (is_last && blockIdx.x == 0) own->prefix = 1;
  __threadfence(); //~ keep, release
  if (is_last) own->status = blockIdx.x == 0 ? 2 : 1;
  __threadfence(); //~ block-or-remove
  if (is_last) {
    int sum = 0;
    for (int other = blockIdx.x - 1; other >= 0; --other) {
      int status;
      do {
        status = tiles[other].status;
        __threadfence(); //~ keep, acquire
      } while (status == 0);
      if (status == 2) {
        sum += tiles[other].prefix;
        break;
      }
      sum += tiles[other].sum;
    }
    before = sum;
  }
  __syncthreads();
  if (blockIdx.x > 0) {
    if (is_last) own->prefix = before + 1;
    __threadfence(); //~ keep, release
    if (is_last) own->status = 2;
  }
  out[blockIdx.x * THREADS + threadIdx.x] = before + 1;
}

int main() {
  int *out = zeroed(TILES * THREADS);
  scan<<<TILES, THREADS>>>(zeroed<Tile>(TILES), out);
  return expect(device_sum(out, TILES * THREADS), triangle(TILES) * THREADS);
}

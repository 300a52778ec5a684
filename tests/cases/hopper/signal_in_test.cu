// The last block sums the tiles. The ticket is taken in the `if`'s own test, by a macro or an operator.
#include "case.cuh"
#define NEXT_TICKET atomicAdd(count, 1)
__device__ inline void finish(bool is_last, const int *tiles, int *out) {
  if (!is_last) return;
  __threadfence(); //~ keep, acquires
  int sum = 0;
  for (int block = 0; block < BLOCKS; ++block) sum += tiles[block * THREADS + threadIdx.x];
  out[threadIdx.x] = sum;
}
__global__ void by_macro(int *tiles, int *count, int *out) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) is_last = false;
  tiles[blockIdx.x * THREADS + threadIdx.x] = 1;
  __threadfence(); //~ keep, releases
  __syncthreads();
  if (threadIdx.x == 0 && NEXT_TICKET == BLOCKS - 1) is_last = true;
  __syncthreads();
  finish(is_last, tiles, out);
}
struct Counter {
  int value;
  __device__ int operator+=(int more) { return atomicAdd(&value, more) + more; }
};
__global__ void by_operator(int *tiles, Counter *count, int *out) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) is_last = false;
  tiles[blockIdx.x * THREADS + threadIdx.x] = 1;
  __threadfence(); //~ keep, releases
  __syncthreads();
  if (threadIdx.x == 0 && (*count += 1) == BLOCKS) is_last = true;
  __syncthreads();
  finish(is_last, tiles, out);
}
int main() {
  int *out = zeroed(2 * THREADS);
  by_macro<<<BLOCKS, THREADS>>>(zeroed(CELLS), zeroed(1), out);
  by_operator<<<BLOCKS, THREADS>>>(zeroed(CELLS), zeroed<Counter>(1), out + THREADS);
  return expect(device_sum(out, 2 * THREADS), 2 * CELLS);
}

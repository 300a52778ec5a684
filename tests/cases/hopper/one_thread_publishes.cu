// Thread 0 writes its block's sum and counts the block in, but the fence between stands outside both `if`s.
// Verdict: only thread 0 needs it.
#include "case.cuh"

__global__ void add_up(int *sums, unsigned *finished, int *total) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) sums[blockIdx.x] = blockIdx.x + 1;
  __syncthreads();
  __threadfence(); //~ edited, keep, releases
  if (threadIdx.x == 0) {
    is_last = atomicAdd(finished, 1) == gridDim.x - 1; //~ edited, keep
    __threadfence(); //~ keep, acquires
  }
  __syncthreads();
  if (is_last && threadIdx.x < gridDim.x) atomicAdd(total, sums[threadIdx.x]); //~ any
}

int main() {
  int *total = zeroed(1);
  add_up<<<BLOCKS, THREADS>>>(zeroed(BLOCKS), zeroed<unsigned>(1), total);
  return expect(device_sum(total, 1), triangle(BLOCKS));
}

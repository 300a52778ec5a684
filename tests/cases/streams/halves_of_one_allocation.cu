// Two streams use the two halves of one allocation, as the tensors of a caching allocator do. A third
// fills and copies what lies between the locks.
#include "case.cuh"

__global__ void count(int *locks, int *sums) {
  if (threadIdx.x % 32) return;
  while (atomicCAS(locks + blockIdx.x, 0, 1) != 0) {} //~ block
  __threadfence(); //~ block
  sums[blockIdx.x] += 1;
  __threadfence(); //~ block
  atomicExch(locks + blockIdx.x, 0); //~ block
}

int main() {
  int *all = zeroed(6 * BLOCKS), *host = pinned(BLOCKS), *between = all + 2 * BLOCKS;
  cudaStream_t first = new_stream(), second = new_stream(), third = new_stream();
  CUDA(cudaDeviceSynchronize());
  for (int turn = 0; turn < 20; ++turn) {
    count<<<BLOCKS, THREADS, 0, first>>>(all + BLOCKS, all);
    CUDA(cudaMemsetAsync(between, 0, BLOCKS * sizeof(int), third));
    CUDA(cudaMemcpy2DAsync(between + BLOCKS, 64, host, 64, 64, BLOCKS / 16, cudaMemcpyHostToDevice, third));
    count<<<BLOCKS, THREADS, 0, second>>>(all + 4 * BLOCKS, all + 5 * BLOCKS);
  }
  return expect(device_sum(all, 6 * BLOCKS), 40 * CELLS / 32);
}

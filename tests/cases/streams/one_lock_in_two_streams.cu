// Each block has a lock of its own in its launch, but a launch in another stream takes the same locks.
// The second kernel only adds to totals that both of its launches have.
#include "case.cuh"

__global__ void count(int *locks, int *sums) {
  if (threadIdx.x % 32) return;
  while (atomicCAS(locks + blockIdx.x, 0, 1) != 0) {} //~ keep
  __threadfence(); //~ keep
  sums[blockIdx.x] += 1;
  __threadfence(); //~ keep
  atomicExch(locks + blockIdx.x, 0); //~ keep
}

__global__ void total(int *totals) {
  __threadfence(); //~ block-or-remove
  atomicAdd(totals + blockIdx.x, 1); //~ keep
}

int main() {
  int *locks = zeroed(BLOCKS), *sums = zeroed(BLOCKS), *totals = zeroed(BLOCKS);
  cudaStream_t streams[] = {new_stream(), new_stream()};
  CUDA(cudaDeviceSynchronize());
  for (cudaStream_t stream : streams) count<<<BLOCKS, THREADS, 0, stream>>>(locks, sums);
  CUDA(cudaDeviceSynchronize());
  for (cudaStream_t stream : streams) total<<<BLOCKS, THREADS, 0, stream>>>(totals);
  return expect(device_sum(sums, BLOCKS) + device_sum(totals, BLOCKS), 2 * CELLS / 32 + 2 * CELLS);
}

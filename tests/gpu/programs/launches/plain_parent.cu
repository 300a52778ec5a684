// A parent with no fence or atomic launches the kernel with the locks as its child, beside the host's own
// launch of it.
#include "case.cuh"

__global__ void count(int *locks, int *sums) {
  if (threadIdx.x % 32) return;
  SPIN_UNTIL(atomicCAS(locks + blockIdx.x, 0, 1) == 0); //~ not-narrowed
  __threadfence();                                      //~ not-narrowed
  sums[blockIdx.x] += 1;
  __threadfence();                   //~ not-narrowed
  atomicExch(locks + blockIdx.x, 0); //~ not-narrowed
}

__global__ void parent(int *locks, int *sums) {
  count<<<BLOCKS, THREADS, 0, cudaStreamFireAndForget>>>(locks, sums);
}

int main() {
  int *locks = zeroed(BLOCKS), *sums = zeroed(BLOCKS);
  cudaStream_t first = new_stream(), second = new_stream();
  CUDA(cudaDeviceSynchronize());
  count<<<BLOCKS, THREADS, 0, first>>>(locks, sums);
  parent<<<1, 1, 0, second>>>(locks, sums);
  return expect(device_sum(sums, BLOCKS), 2 * CELLS / 32);
}

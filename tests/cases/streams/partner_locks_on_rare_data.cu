// A kernel in another stream takes the same locks, but only for an outlier, and this input has none.
#include "case.cuh"

__global__ void count(int *locks, int *sums) {
  if (threadIdx.x % 32) return;
  SPIN_UNTIL(atomicCAS(locks + blockIdx.x, 0, 1) == 0); //~ not-narrowed
  __threadfence(); //~ not-narrowed
  sums[blockIdx.x] += 1;
  __threadfence(); //~ not-narrowed
  atomicExch(locks + blockIdx.x, 0); //~ not-narrowed
}

__global__ void correct(const int *values, int *locks, int *sums) {
  if (threadIdx.x != 0 || values[blockIdx.x] >= 0) return;
  SPIN_UNTIL(atomicCAS(locks + blockIdx.x, 0, 1) == 0);
  __threadfence();
  sums[blockIdx.x] -= 1;
  __threadfence();
  atomicExch(locks + blockIdx.x, 0);
}

int main() {
  int *locks = zeroed(BLOCKS), *sums = zeroed(BLOCKS), *values = zeroed(BLOCKS);
  cudaStream_t first = new_stream(), second = new_stream();
  CUDA(cudaDeviceSynchronize());
  correct<<<BLOCKS, THREADS, 0, second>>>(values, locks, sums);
  count<<<BLOCKS, THREADS, 0, first>>>(locks, sums);
  return expect(device_sum(sums, BLOCKS), CELLS / 32);
}

// cudaMemset returns before it has run, and a non-blocking stream does not wait for it. One kernel polls for
// such a fill. The other's locks are only cleared by one, long before.
#include "case.cuh"
#include <unistd.h>

__global__ void count(int *locks, int *sums) {
  if (threadIdx.x % 32) return;
  while (atomicCAS(locks + blockIdx.x, 0, 1) != 0) {} //~ review-block
  __threadfence(); //~ review-block
  sums[blockIdx.x] += 1;
  __threadfence(); //~ review-block
  atomicExch(locks + blockIdx.x, 0); //~ review-block
}

__global__ void after_fill(volatile int *ready, int *values, int *out) {
  if (threadIdx.x != 0) return;
  SPIN_UNTIL(ready[blockIdx.x] != 0);
  __threadfence_system(); //~ keep, acquires
  out[blockIdx.x] = values[blockIdx.x] & 1;
}

int main() {
  int *ready = zeroed(BLOCKS), *values = zeroed(BLOCKS), *out = zeroed(BLOCKS), *sums = zeroed(BLOCKS);
  cudaStream_t stream = new_stream();
  CUDA(cudaDeviceSynchronize());
  int *locks = zeroed(BLOCKS);
  usleep(100000);
  count<<<BLOCKS, THREADS, 0, stream>>>(locks, sums);
  CUDA(cudaDeviceSynchronize());
  CUDA(cudaMemset(values, 1, BLOCKS * sizeof(int)));
  CUDA(cudaMemset(ready, 1, BLOCKS * sizeof(int)));
  after_fill<<<BLOCKS, THREADS, 0, stream>>>(ready, values, out);
  return expect(device_sum(sums, BLOCKS) + device_sum(out, BLOCKS), CELLS / 32 + BLOCKS);
}

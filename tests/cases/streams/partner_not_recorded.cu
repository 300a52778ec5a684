// A kernel with volatile accesses alone is not recorded, so nothing shows that it leaves the locks alone.
// One with plain accesses alone cannot use a flag.
#include "case.cuh"

__global__ void beside_volatile(int *locks, int *sums) {
  if (threadIdx.x % 32) return;
  while (atomicCAS(locks + blockIdx.x, 0, 1) != 0) {} //~ review-block
  __threadfence(); //~ review-block
  sums[blockIdx.x] += 1;
  __threadfence(); //~ review-block
  atomicExch(locks + blockIdx.x, 0); //~ review-block
}

__global__ void beside_plain(int *locks, int *sums) {
  if (threadIdx.x % 32) return;
  while (atomicCAS(locks + blockIdx.x, 0, 1) != 0) {} //~ block
  __threadfence(); //~ block
  sums[blockIdx.x] += 1;
  __threadfence(); //~ block
  atomicExch(locks + blockIdx.x, 0); //~ block
}

__global__ void bump(volatile int *cells) { cells[blockIdx.x] = cells[blockIdx.x] + 1; }
__global__ void set(int *cells) { cells[blockIdx.x] += 1; }

int main() {
  int *locks = zeroed(BLOCKS), *sums = zeroed(BLOCKS), *cells = zeroed(BLOCKS);
  cudaStream_t first = new_stream(), second = new_stream();
  CUDA(cudaDeviceSynchronize());
  bump<<<BLOCKS, 1, 0, second>>>(cells);
  beside_volatile<<<BLOCKS, THREADS, 0, first>>>(locks, sums);
  CUDA(cudaDeviceSynchronize());
  set<<<BLOCKS, 1, 0, second>>>(cells);
  beside_plain<<<BLOCKS, THREADS, 0, first>>>(locks, sums);
  return expect(device_sum(sums, BLOCKS) + device_sum(cells, BLOCKS), 2 * CELLS / 32 + 2 * BLOCKS);
}

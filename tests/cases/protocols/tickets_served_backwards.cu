// Blocks draw tickets, and are served from the last to the first. So whoever is served knows that all have drawn, and
// reads what they wrote before. The draw hands that data over.
#include "case.cuh"

__global__ void gather(int *next, int *serving, int *parts, int *sums) {
  if (threadIdx.x != 0) return;
  parts[blockIdx.x] = 1;
  __threadfence(); //~ not-narrowed, releases
  int ticket = atomicAdd(next, 1);
  SPIN_UNTIL(*(volatile int *)serving == ticket);
  __threadfence(); //~ not-narrowed, acquires
  int sum = 0;
  for (int block = 0; block < BLOCKS; ++block) sum += parts[block];
  sums[blockIdx.x] = sum;
  __threadfence(); //~ not-narrowed, releases
  atomicSub(serving, 1);
}

int main() {
  int *serving = zeroed(1), *sums = zeroed(BLOCKS), last = BLOCKS - 1;
  CUDA(cudaMemcpy(serving, &last, sizeof last, cudaMemcpyHostToDevice));
  gather<<<BLOCKS, THREADS>>>(zeroed(1), serving, zeroed(BLOCKS), sums);
  return expect(device_sum(sums, BLOCKS), BLOCKS * BLOCKS);
}

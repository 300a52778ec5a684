// One stream counts into its own bins. Another scatters by key over the whole array, and these keys fall in the other half.
#include "case.cuh"

__global__ void own_bins(int *bins) {
  atomicAdd(bins + blockIdx.x, 1); //~ not-narrowed
}

__global__ void scatter(const int *keys, int *bins) {
  atomicAdd(bins + keys[blockIdx.x], 1); //~ not-narrowed
}

int main() {
  int *bins = zeroed(2 * BLOCKS), *keys = zeroed(BLOCKS);
  std::vector<int> host(BLOCKS);
  for (int block = 0; block < BLOCKS; ++block) host[block] = BLOCKS + block * 7 % BLOCKS;
  CUDA(cudaMemcpy(keys, host.data(), BLOCKS * sizeof(int), cudaMemcpyHostToDevice));
  cudaStream_t first = new_stream(), second = new_stream();
  CUDA(cudaDeviceSynchronize());
  own_bins<<<BLOCKS, THREADS, 0, first>>>(bins);
  scatter<<<BLOCKS, THREADS, 0, second>>>(keys, bins);
  return expect(device_sum(bins, 2 * BLOCKS), 2 * CELLS);
}

// Each block counts its share of the samples under a lock of its own, and the block that finishes
// last adds up the counts. Two of the four fences never order anything between blocks.
constexpr int BINS = 16;

extern "C" __global__ void histogram(const int *samples, int count, int *locks, int *bins) {
  if (threadIdx.x % 32 != 0) return;
  int warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
  for (int i = warp; i < count; i += gridDim.x * blockDim.x / 32) {
    while (atomicCAS(&locks[blockIdx.x], 0, 1) != 0) {}
    __threadfence();
    bins[blockIdx.x * BINS + samples[i] % BINS] += 1;
    __threadfence();
    atomicExch(&locks[blockIdx.x], 0);
  }
}

extern "C" __global__ void total(const int *bins, int *sums, unsigned *finished, int *result) {
  int sum = 0;
  for (int bin = 0; bin < BINS; ++bin) sum += bin * bins[blockIdx.x * BINS + bin];
  sums[blockIdx.x] = sum;
  __threadfence();
  if (atomicAdd(finished, 1) != gridDim.x - 1) return;
  __threadfence();
  sum = 0;
  for (unsigned block = 0; block < gridDim.x; ++block) sum += sums[block];
  *result = sum;
}

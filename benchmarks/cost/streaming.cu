// Reads and writes 64M floats, each once.
#include "../harness.cuh"
#include "one_fence.cuh"

__global__ void scale_and_shift(const float *in, float *out, size_t count) {
  size_t index = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (index < count) out[index] = 2 * in[index] + 1;
  one_fence();
}

int main(int argc, char **argv) {
  Benchmark benchmark(argc, argv);
  size_t count = benchmark.by_size_or_tenfold(1 << 20, 64 << 20);
  float *in = generate<float>(count, [] __device__(size_t index) { return index % 1021; });
  float *out = zeroed<float>(count);
  benchmark.time([&] { scale_and_shift<<<blocks_for(count, 256), 256>>>(in, out, count); });
  return benchmark.finish(
      holds_for_all(count, [=] __device__(size_t index) { return out[index] == 2 * (index % 1021) + 1; }));
}

// Reads 16M floats at random places in a table of as many.
#include "../harness.cuh"
#include "one_fence.cuh"

__global__ void gather(const float *table, const int *places, float *out, int count) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) out[index] = table[places[index]];
  one_fence();
}

int main(int argc, char **argv) {
  Benchmark benchmark(argc, argv);
  size_t count = benchmark.by_size_or_tenfold(1 << 19, 16 << 20);
  float *table = generate<float>(count, [] __device__(size_t index) { return index % 65521; });
  int *places = generate<int>(count, [=] __device__(size_t index) { return scramble(index) % count; });
  float *out = zeroed<float>(count);
  benchmark.time([&] { gather<<<blocks_for(count, 256), 256>>>(table, places, out, count); });
  return benchmark.finish(holds_for_all(
      count, [=] __device__(size_t index) { return out[index] == scramble(index) % count % 65521; }));
}

// CUB's radix sort of 16M keys. Its passes synchronize, so it needs no added fence.
#include "../harness.cuh"
#include <cub/device/device_radix_sort.cuh>

int main(int argc, char **argv) {
  Benchmark benchmark(argc, argv);
  int count = benchmark.by_size_or_tenfold(1 << 18, 16 << 20);
  // Evenly spaced keys, shuffled by a prime stride: every digit varies, and the sorted order is known.
  unsigned spacing = UINT32_MAX / count;
  unsigned *in = generate<unsigned>(
      count, [=] __device__(size_t index) { return index * 2654435761 % count * spacing; });
  unsigned *out = zeroed<unsigned>(count);
  size_t bytes = 0;
  CUDA(cub::DeviceRadixSort::SortKeys(nullptr, bytes, in, out, count));
  char *scratch = zeroed<char>(bytes);
  benchmark.time([&] { CUDA(cub::DeviceRadixSort::SortKeys(scratch, bytes, in, out, count)); });
  return benchmark.finish(
      holds_for_all(count, [=] __device__(size_t index) { return out[index] == index * spacing; }));
}

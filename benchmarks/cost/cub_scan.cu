// CUB's inclusive sum over 64M integers. Its look-back synchronizes, so it needs no added fence.
#include "../harness.cuh"
#include <cub/device/device_scan.cuh>

int main(int argc, char **argv) {
  Benchmark benchmark(argc, argv);
  int count = benchmark.by_size_or_tenfold(1 << 20, 64 << 20);
  unsigned *in = generate<unsigned>(count, [] __device__(size_t index) { return scramble(index); });
  unsigned *out = zeroed<unsigned>(count);
  size_t bytes = 0;
  CUDA(cub::DeviceScan::InclusiveSum(nullptr, bytes, in, out, count));
  char *scratch = zeroed<char>(bytes);
  benchmark.time([&] { CUDA(cub::DeviceScan::InclusiveSum(scratch, bytes, in, out, count)); });
  return benchmark.finish(holds_for_all(count, [=] __device__(size_t index) {
    return out[index] == (index ? out[index - 1] : 0) + in[index];
  }));
}

// CUB's scan and radix sort, whose blocks look back at each other's partial results.
#include "checks.cuh"
#include <algorithm>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#include <numeric>
#include <random>

constexpr int COUNT = 1 << 21;

using Values = std::vector<unsigned>;

template <class Algorithm> Values on_device(const Values &values, Algorithm algorithm) {
  unsigned *in = zeroed<unsigned>(COUNT), *out = zeroed<unsigned>(COUNT);
  CUDA(cudaMemcpy(in, values.data(), COUNT * sizeof(unsigned), cudaMemcpyHostToDevice));
  size_t bytes = 0;
  CUDA(algorithm(nullptr, bytes, in, out, COUNT));
  CUDA(algorithm(zeroed<char>(bytes), bytes, in, out, COUNT));
  Values result(COUNT);
  CUDA(cudaMemcpy(result.data(), out, COUNT * sizeof(unsigned), cudaMemcpyDeviceToHost));
  return result;
}

int main() {
  Values values(COUNT), sums(COUNT);
  std::generate(values.begin(), values.end(), std::mt19937());
  Values scanned = on_device(values, [](auto &&...all) { return cub::DeviceScan::InclusiveSum(all...); });
  Values sorted = on_device(values, [](auto &&...all) { return cub::DeviceRadixSort::SortKeys(all...); });
  std::partial_sum(values.begin(), values.end(), sums.begin());
  REQUIRE_EQUAL(scanned == sums, true);
  std::sort(values.begin(), values.end());
  return expect(sorted == values, true);
}

// Deeply inlined library code, with look-back flags and shared-memory atomics.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

void scan_and_sort(void *scratch, size_t bytes, const int *in, int *out, int count) {
  cub::DeviceScan::InclusiveSum(scratch, bytes, in, out, count);
  cub::DeviceRadixSort::SortKeys(scratch, bytes, in, out, count);
}

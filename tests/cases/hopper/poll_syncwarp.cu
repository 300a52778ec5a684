// The warp leaves its poll together. Lane 0 alone reads the flag, so its fence must come before the warp's barrier.
#include "case.cuh"
__global__ void swap(int *tiles, volatile int *ready, int *out) {
  tiles[blockIdx.x * 32 + threadIdx.x] = 1;
  __syncwarp();
  if (threadIdx.x == 0) {
    __threadfence(); //~ keep, releases
    ready[blockIdx.x] = 1;
  }
  for (long long start = clock64();;) {
    int seen = 1;
    if (threadIdx.x == 0) {
      seen = ready[blockIdx.x ^ 1];
      __threadfence(); //~ keep, acquires
    }
    if (seen) {
      __syncwarp();
      break;
    }
    if (clock64() - start > 4000000000LL) __trap();
  }
  out[blockIdx.x * 32 + threadIdx.x] = tiles[(blockIdx.x ^ 1) * 32 + threadIdx.x];
}
int main() {
  int *out = zeroed(BLOCKS * 32);
  swap<<<BLOCKS, 32>>>(zeroed(BLOCKS * 32), zeroed(BLOCKS), out);
  return expect(device_sum(out, BLOCKS * 32), BLOCKS * 32);
}

// Prefix sums over a warp and over a block. Every thread must take part.
#pragma once
#include "../harness.cuh"

__device__ inline unsigned warp_inclusive_sum(unsigned value) {
  for (unsigned distance = 1; distance < WARP; distance *= 2) {
    unsigned before = __shfl_up_sync(ALL_LANES, value, distance);
    if (threadIdx.x % WARP >= distance) value += before;
  }
  return value;
}

// A barrier must lie between two calls.
__device__ inline unsigned block_inclusive_sum(unsigned value) {
  __shared__ unsigned warp_totals[WARP];
  value = warp_inclusive_sum(value);
  if (threadIdx.x % WARP == WARP - 1) warp_totals[threadIdx.x / WARP] = value;
  __syncthreads();
  for (unsigned warp = 0; warp < threadIdx.x / WARP; ++warp) value += warp_totals[warp];
  return value;
}

// The form of lock that is safe for lanes in lockstep: the work is inside the loop that tries.
#include "case.cuh"

constexpr int BUCKETS = 256;

__global__ void count(int *locks, int *counts) {
  int bucket = (blockIdx.x * 37 + threadIdx.x) % BUCKETS;
  for (bool done = false; !done;) {
    if (atomicCAS(&locks[bucket], 0, 1) == 0) {
      __threadfence(); //~ keep, acquire
      counts[bucket] += 1;
      __threadfence(); //~ keep, release
      atomicExch(&locks[bucket], 0);
      done = true;
    }
  }
}

int main() {
  int *counts = zeroed(BUCKETS);
  count<<<BLOCKS, THREADS>>>(zeroed(BUCKETS), counts);
  return expect(device_sum(counts, BUCKETS), CELLS);
}

// Two neighbours each raise a ready flag and wait for the other's. At least one finds it raised at once, which only the
// order of `sc` fences gives. The count of tries goes to a helper in a struct.
#include "case.cuh"

struct Outcome {
  int misses;
  long long extra;
};

__device__ __noinline__ int total(Outcome outcome) { return outcome.misses + outcome.extra; }

__global__ void meet(volatile int *ready, int *data, int *late, int zero) {
  int me = blockIdx.x * THREADS + threadIdx.x, other = me ^ THREADS;
  data[me] = 1;
  __threadfence(); //~ not-narrowed, releases
  ready[me] = 1;
  __threadfence(); //~ not-narrowed, safe-sc
  int misses = -1;
  SPIN_UNTIL((++misses, ready[other] != 0));
  int waited = total({misses, zero});
  __threadfence(); //~ not-narrowed, acquires
  late[me] = data[other] + (waited ? 1 : 0);
}

__global__ void check(const int *late, int *bad) {
  int me = blockIdx.x * THREADS + threadIdx.x;
  bad[me] += late[me] == 0 || late[me] + late[me ^ THREADS] == 4;
}

int main() {
  int *late = zeroed(CELLS), *bad = zeroed(CELLS);
  for (int launch = 0; launch < 8; ++launch) {
    meet<<<BLOCKS, THREADS>>>(zeroed(CELLS), zeroed(CELLS), late, 0);
    check<<<BLOCKS, THREADS>>>(late, bad);
  }
  return expect(device_sum(bad, CELLS), 0);
}

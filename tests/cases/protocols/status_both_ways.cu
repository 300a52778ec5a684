// Neighbours publish status 1 and then 2, and each waits for the other's. At least one sees 2, by the order of `sc`
// fences.
#include "case.cuh"

__global__ void look(volatile int *status, volatile int *partial, volatile int *full, int *saw) {
  if (threadIdx.x != 0) return;
  int me = blockIdx.x, other = me ^ 1, state;
  partial[me] = 1;
  __threadfence(); //~ not-narrowed, releases
  status[me] = 1;
  full[me] = 2;
  __threadfence(); //~ not-narrowed, releases
  status[me] = 2;
  __threadfence(); //~ not-narrowed, safe-sc
  SPIN_UNTIL((state = status[other]) != 0);
  __threadfence(); //~ not-narrowed, acquires
  if (state == 2) saw[me] = full[other];
  else saw[me] = partial[other];
}

__global__ void check(const int *saw, int *bad) { bad[blockIdx.x] = saw[blockIdx.x] + saw[blockIdx.x ^ 1] < 3; }

int main() {
  int *saw = zeroed(BLOCKS), *bad = zeroed(BLOCKS);
  look<<<BLOCKS, THREADS>>>(zeroed(BLOCKS), zeroed(BLOCKS), zeroed(BLOCKS), saw);
  check<<<BLOCKS, 1>>>(saw, bad);
  return expect(device_sum(bad, BLOCKS), 0);
}

// A consumer polls a count of items, and takes the new ones on each turn.
// Verdict: the fence acquires on every turn, so it stays in the loop.
#include "case.cuh"

constexpr int ITEMS = 64;

__global__ void stream(int *items, volatile int *counts, int *out) {
  if (threadIdx.x != 0) return;
  int pair = blockIdx.x / 2, *own = items + pair * ITEMS, sum = 0;
  if (blockIdx.x % 2 == 0) {
    for (int item = 0; item < ITEMS; ++item) {
      own[item] = item + 1;
      __threadfence(); //~ keep, releases
      counts[pair] = item + 1;
    }
    return;
  }
  for (int taken = 0, tries = 0; taken < ITEMS && tries < TRIES; ++tries) {
    int count = counts[pair];
    __threadfence(); //~ keep, acquires
    while (taken < count) sum += own[taken++];
  }
  out[pair] = sum; //~ untouched
}

int main() {
  int *out = zeroed(BLOCKS / 2);
  stream<<<BLOCKS, 32>>>(zeroed(BLOCKS / 2 * ITEMS), zeroed(BLOCKS / 2), out);
  return expect(device_sum(out, BLOCKS / 2), BLOCKS / 2 * triangle(ITEMS));
}

// A look-back scan whose fence stands inside the loop that polls a window of tiles. The sums are
// volatile, and only the status publishes them.
#include "case.cuh"

enum Status { EMPTY, PARTIAL, FULL };
constexpr unsigned ALL_LANES = ~0u;

__global__ void scan(volatile int *status, volatile int *partial, volatile int *full, int *out) {
  int lane = threadIdx.x, tile = blockIdx.x, before = 0;
  if (lane == 0) {
    partial[tile] = 1;
    __threadfence(); //~ keep, releases
    status[tile] = PARTIAL;
  }
  for (int other = tile - 1 - lane, done = 0; !done; other -= 32) {
    int seen, polls = 0;
    do {
      if (++polls > TRIES) __trap();
      seen = other < 0 ? FULL : status[other];
      __threadfence(); //~ keep, likely-acquire
    } while (__any_sync(ALL_LANES, seen == EMPTY));
    int sum = other < 0 ? 0 : seen == FULL ? full[other] : partial[other];
    done = __ballot_sync(ALL_LANES, seen == FULL);
    before += __reduce_add_sync(ALL_LANES, !done || lane < __ffs(done) ? sum : 0);
  }
  if (lane == 0) {
    full[tile] = before + 1;
    __threadfence(); //~ keep, likely-release
    status[tile] = FULL;
    out[tile] = before + 1;
  }
}

int main() {
  int *out = zeroed(BLOCKS);
  scan<<<BLOCKS, 32>>>(zeroed(BLOCKS), zeroed(BLOCKS), zeroed(BLOCKS), out);
  return expect(device_sum(out, BLOCKS), triangle(BLOCKS));
}

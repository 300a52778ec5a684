// A one-pass prefix sum with decoupled look-back. Tiles publish their sums through volatile words. As
// in much code of this kind, a fence also follows each status, in the belief that it hurries the store.
#include "block_scan.cuh"

constexpr int THREADS = 256, ITEMS = 8, TILE = THREADS * ITEMS;

enum Status : unsigned { EMPTY, HAS_OWN_SUM, HAS_PREFIX };

struct TileState {
  unsigned status, own_sum, prefix;
};

// Returns the sum of all earlier tiles.
__device__ unsigned look_back(volatile TileState *states, int tile, unsigned own_sum) {
  states[tile].own_sum = own_sum;
  __threadfence(); //~ keep
  states[tile].status = HAS_OWN_SUM;
  __threadfence(); //~ safe block, variant 1

  unsigned before = 0;
  for (int other = tile - 1; other >= 0; --other) {
    unsigned status;
    while ((status = states[other].status) == EMPTY) {}
    __threadfence(); //~ safe acquire, variant 1
    if (status == HAS_PREFIX) {
      before += states[other].prefix;
      break;
    }
    before += states[other].own_sum;
  }

  states[tile].prefix = before + own_sum;
  __threadfence(); //~ keep
  states[tile].status = HAS_PREFIX;
  __threadfence(); //~ safe block, variant 2
  return before;
}

__global__ void scan(const unsigned *in, unsigned *out, TileState *states, unsigned *next_tile) {
  __shared__ unsigned tile, before_tile, staged[TILE];
  // Tiles go out in order, so a block only ever waits for one that is running.
  if (threadIdx.x == 0) tile = atomicAdd(next_tile, 1);
  __syncthreads();
  size_t start = size_t(tile) * TILE;
  for (int index = threadIdx.x; index < TILE; index += THREADS) staged[index] = in[start + index];
  __syncthreads();

  unsigned *own = staged + threadIdx.x * ITEMS, sum = 0;
  for (int item = 0; item < ITEMS; ++item) own[item] = sum += own[item];
  unsigned through_thread = block_inclusive_sum(sum);
  for (int item = 0; item < ITEMS; ++item) own[item] += through_thread - sum;
  if (threadIdx.x == THREADS - 1) before_tile = look_back(states, tile, through_thread);
  __syncthreads();
  for (int index = threadIdx.x; index < TILE; index += THREADS)
    out[start + index] = before_tile + staged[index];
}

int main(int argc, char **argv) {
  Benchmark benchmark(argc, argv);
  size_t tiles = benchmark.by_size(128, 32768), count = tiles * TILE;
  unsigned *in = generate<unsigned>(count, [] __device__(size_t index) { return scramble(index); });
  unsigned *out = zeroed<unsigned>(count), *next_tile = zeroed<unsigned>(1);
  TileState *states = zeroed<TileState>(tiles);
  benchmark.time([&] { clear(states, tiles), clear(next_tile, 1), clear(out, count); },
                 [&] { scan<<<tiles, THREADS>>>(in, out, states, next_tile); });
  return benchmark.finish(holds_for_all(count, [=] __device__(size_t index) {
    return out[index] == (index ? out[index - 1] : 0) + in[index];
  }));
}

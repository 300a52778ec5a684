// Operators on atomics whose scope is in their type. Each block has its own tally, and all share the total.
#include "case.cuh"
#include <cuda/atomic>

typedef cuda::atomic<int> Count; //~ edited
struct Tally {
  Count hits;
};
__device__ cuda::atomic<int, cuda::thread_scope_device> total; //~ untouched

__device__ void add(Count &count, int amount) {
  count += amount; //~ block-or-remove
}

__global__ void tally(Tally *tallies) {
  Tally &own = tallies[blockIdx.x];
  ++own.hits; //~ block-or-remove
  add(own.hits, 2);
}

__global__ void arrive(int *tickets) {
  tickets[blockIdx.x] = ++total; //~ any
}

int main() {
  Tally *tallies = zeroed<Tally>(BLOCKS);
  int *tickets = zeroed(BLOCKS);
  tally<<<BLOCKS, THREADS>>>(tallies);
  arrive<<<BLOCKS, 1>>>(tickets);
  return expect(device_sum((int *)tallies, BLOCKS) + device_sum(tickets, BLOCKS), 3 * CELLS + triangle(BLOCKS));
}

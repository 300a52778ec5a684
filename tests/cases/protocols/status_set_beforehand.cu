// It looks like a hand-off, but the host has set every status. So the fences are those of store buffering:
// of two neighbours, at least one sees the other's vote.
#include "case.cuh"

struct Slot {
  int status, vote;
};

__global__ void fill(Slot *slots) { slots[blockIdx.x].status = 1; }

__global__ void vote(volatile Slot *slots, int *saw) {
  if (threadIdx.x != 0) return;
  int other = blockIdx.x ^ 1;
  slots[blockIdx.x].vote = 1;
  __threadfence(); //~ not-narrowed, safe-sc
  slots[blockIdx.x].status = 1;
  while (slots[other].status == 0) {}
  __threadfence(); //~ not-narrowed, safe-sc
  if (slots[other].vote) saw[blockIdx.x] = 1;
}

int main() {
  Slot *slots = zeroed<Slot>(BLOCKS);
  int *saw = zeroed(BLOCKS);
  fill<<<BLOCKS, 1>>>(slots);
  vote<<<BLOCKS, THREADS>>>(slots, saw);
  return expect(device_sum(saw, BLOCKS) >= BLOCKS / 2, 1);
}

// Striped ticket locks, which one thread takes for its block.
#include "case.cuh"

constexpr int LOCKS = 8, ROUNDS = 10;

struct TicketLock {
  unsigned next;
  volatile unsigned serving;
};

__global__ void count(TicketLock *locks, int *rows) {
  for (int round = 0; round < ROUNDS; ++round) {
    int at = (blockIdx.x + round) % LOCKS;
    if (threadIdx.x == 0) {
      unsigned ticket = atomicAdd(&locks[at].next, 1);
      while (locks[at].serving != ticket) {}
      __threadfence(); //~ keep, acquire
    }
    __syncthreads();
    rows[at * THREADS + threadIdx.x] += 1;
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence(); //~ keep, release
      atomicAdd((unsigned *)&locks[at].serving, 1);
    }
  }
}

int main() {
  int *rows = zeroed(LOCKS * THREADS);
  count<<<BLOCKS, THREADS>>>(zeroed<TicketLock>(LOCKS), rows);
  return expect(device_sum(rows, LOCKS * THREADS), CELLS * ROUNDS);
}

// The lock word has a third value, which the host sets to switch locking off: the spin ends and nothing is taken. So the
// votes are store buffering: of two neighbours, at least one sees the other's.
#include "case.cuh"

__global__ void vote(int *locks, volatile int *votes, int *saw, int one) {
  if (threadIdx.x != 0) return;
  int me = blockIdx.x, other = me ^ 1;
  SPIN_UNTIL(atomicCAS(locks, 0, 1) != 1);
  __threadfence(); //~ any
  votes[me] = 1;
  __threadfence(); //~ not-narrowed, safe-sc
  int seen = votes[other];
  __threadfence(); //~ any
  atomicCAS(locks, 1, 0);
  saw[me] = seen;
}

__global__ void check(const int *saw, int *bad) { bad[blockIdx.x] = !saw[blockIdx.x] && !saw[blockIdx.x ^ 1]; }

int main() {
  int *locks = zeroed(BLOCKS), *saw = zeroed(BLOCKS), *bad = zeroed(BLOCKS);
  int off = 2;
  CUDA(cudaMemcpy(locks, &off, sizeof off, cudaMemcpyHostToDevice));
  vote<<<BLOCKS, THREADS>>>(locks, zeroed(BLOCKS), saw, 1);
  check<<<BLOCKS, 1>>>(saw, bad);
  return expect(device_sum(bad, BLOCKS), 0);
}

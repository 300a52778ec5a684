// The blocks of a cluster only keep in step, and each writes its own output.
// Verdict: the barrier hands nothing over between blocks, and can arrive relaxed.
#include "case.cuh"
#include <cooperative_groups.h>

constexpr int ROUNDS = 200;

__global__ void __cluster_dims__(2, 1, 1) in_step(int *out) {
  auto cluster = cooperative_groups::this_cluster();
  for (int round = 0; round < ROUNDS; ++round) {
    out[round * CELLS + blockIdx.x * THREADS + threadIdx.x] = 1;
#ifdef FIXED
    __cluster_barrier_arrive_relaxed(), cluster.barrier_wait();
#else
    cluster.sync(); //~ edited, keep, relaxed
#endif
  }
}

int main(int, char **argv) {
  int *out = zeroed(ROUNDS * CELLS);
  run(argv, [] {}, [&] { in_step<<<BLOCKS, THREADS>>>(out); });
  return expect(device_sum(out, ROUNDS * CELLS), ROUNDS * CELLS);
}

// Each thread writes into the other block's shared memory, and arrives at that block's mbarrier.
// Verdict: the arrival and the wait keep cluster scope and their orders.
#include "case.cuh"
#include <cooperative_groups.h>

__device__ bool passed(unsigned barrier, int parity) {
  int done;
  asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }" : "=r"(done) : "r"(barrier), "r"(parity) : "memory"); //~ untouched, keep, acquires
  return done;
}

__device__ void arrive_at(unsigned barrier, unsigned rank) {
  unsigned remote;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(barrier), "r"(rank));
  asm volatile("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" ::"r"(remote) : "memory"); //~ untouched, keep, releases
}

__global__ void __cluster_dims__(2, 1, 1) swap(int *out) {
  __shared__ unsigned long long filled;
  __shared__ int inbox[THREADS];
  auto cluster = cooperative_groups::this_cluster();
  unsigned barrier = shared_address(&filled), other = cluster.block_rank() ^ 1;
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "n"(THREADS) : "memory");
  cluster.sync(); //~ untouched, releases
  cluster.map_shared_rank(inbox, other)[threadIdx.x] = blockIdx.x + 1;
  arrive_at(barrier, other);
  SPIN_UNTIL(passed(barrier, 0));
  out[blockIdx.x * THREADS + threadIdx.x] = inbox[THREADS - 1 - threadIdx.x];
}

int main() {
  int *out = zeroed(CELLS);
  swap<<<BLOCKS, THREADS>>>(out);
  return expect(device_sum(out, CELLS), THREADS * triangle(BLOCKS));
}

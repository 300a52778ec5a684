// Two blocks of a cluster swap tiles in global memory, and one thread of each signals through the other's mbarrier.
// Verdict: the arrival releases the tile and the wait acquires it.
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

__global__ void __cluster_dims__(2, 1, 1) swap(int *tiles, int *out) {
  __shared__ unsigned long long gate;
  auto cluster = cooperative_groups::this_cluster();
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(&gate)) : "memory");
  cluster.sync(); //~ untouched, releases
  tiles[blockIdx.x * THREADS + threadIdx.x] = blockIdx.x + 1;
  __syncthreads();
  if (threadIdx.x == 0) {
    arrive_at(shared_address(&gate), cluster.block_rank() ^ 1);
    SPIN_UNTIL(passed(shared_address(&gate), 0));
  }
  __syncthreads();
  out[blockIdx.x * THREADS + threadIdx.x] = tiles[(blockIdx.x ^ 1) * THREADS + threadIdx.x];
}

int main() {
  int *out = zeroed(CELLS);
  swap<<<BLOCKS, THREADS>>>(zeroed(CELLS), out);
  return expect(device_sum(out, CELLS), THREADS * triangle(BLOCKS));
}

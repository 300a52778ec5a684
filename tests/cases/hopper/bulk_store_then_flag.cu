// A block stages a tile, stores it by a bulk copy, waits for the whole copy and signals. Its partner passes the tile on
// through the cluster barrier. Verdict: no race, and the proxy fence and the barrier's release stay.
#include "case.cuh"
#include <cooperative_groups.h>

__global__ void __cluster_dims__(2, 1, 1) pass_on(int *tiles, volatile int *ready, int *out) {
  __shared__ alignas(128) int tile[THREADS];
  __shared__ int received[THREADS];
  auto cluster = cooperative_groups::this_cluster();
  int source = blockIdx.x ^ 2;
  tile[threadIdx.x] = blockIdx.x + 1;
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); //~ untouched, keep
  __syncthreads();
  if (threadIdx.x == 0) {
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 512;" ::"l"(tiles + blockIdx.x * THREADS), "r"(shared_address(tile)) : "memory");
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
    __threadfence(); //~ keep, releases
    ready[blockIdx.x] = 1;
    SPIN_UNTIL(ready[source]);
    __threadfence(); //~ keep, acquires
  }
  __syncthreads();
  received[threadIdx.x] = tiles[source * THREADS + threadIdx.x];
  asm volatile("barrier.cluster.arrive.release;" ::: "memory"); //~ untouched, keep, releases
  asm volatile("barrier.cluster.wait;" ::: "memory");
  out[blockIdx.x * THREADS + threadIdx.x] = cluster.map_shared_rank(received, cluster.block_rank() ^ 1)[threadIdx.x];
  cluster.sync(); //~ untouched, keep, releases
}

int main() {
  int *out = zeroed(CELLS);
  pass_on<<<BLOCKS, THREADS>>>(zeroed(CELLS), zeroed(BLOCKS), out);
  return expect(device_sum(out, CELLS), THREADS * triangle(BLOCKS));
}

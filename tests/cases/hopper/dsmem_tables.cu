// Peers' shared memory is reached through a table of pointers, a kept distance, and a call.
#include "case.cuh"
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
__global__ void __cluster_dims__(4, 1, 1) by_table(int *out, int step) {
  __shared__ int tile[THREADS];
  auto cluster = cg::this_cluster();
  int *peers[4];
  for (int rank = 0; rank < 4; ++rank) peers[rank] = cluster.map_shared_rank(tile, rank);
  tile[threadIdx.x] = 1;
  cluster.sync(); //~ untouched
  out[blockIdx.x * THREADS + threadIdx.x] = peers[(cluster.block_rank() + step) % 4][threadIdx.x];
  cluster.sync(); //~ untouched
}
__global__ void __cluster_dims__(4, 1, 1) by_distance(int *out, int step) {
  __shared__ int tile[THREADS];
  __shared__ unsigned distance[4];
  auto cluster = cg::this_cluster();
  if (threadIdx.x < 4) {
    unsigned remote;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(shared_address(tile)), "r"(threadIdx.x));
    distance[threadIdx.x] = remote - shared_address(tile);
  }
  __syncthreads();
  tile[threadIdx.x] = 1;
  cluster.sync(); //~ untouched
  int value;
  asm volatile("ld.shared::cluster.u32 %0, [%1];" : "=r"(value) : "r"(shared_address(tile + threadIdx.x) + distance[(cluster.block_rank() + step) % 4]) : "memory");
  out[blockIdx.x * THREADS + threadIdx.x] = value;
  cluster.sync(); //~ untouched
}
__device__ __noinline__ int *next_block(int *own, int step) { return cg::cluster_group::map_shared_rank(own, (cg::cluster_group::block_rank() + step) % 4); }
__global__ void __cluster_dims__(4, 1, 1) by_call(int *out, int step) {
  __shared__ int tile[THREADS];
  tile[threadIdx.x] = 1;
  cg::this_cluster().sync(); //~ untouched
  out[blockIdx.x * THREADS + threadIdx.x] = next_block(tile, step)[threadIdx.x];
  cg::this_cluster().sync(); //~ untouched
}
int main() {
  int *out = zeroed(3 * CELLS), at = 0;
  for (auto kernel : {by_table, by_distance, by_call}) kernel<<<BLOCKS, THREADS>>>(out + at++ * CELLS, 1);
  return expect(device_sum(out, 3 * CELLS), 3 * CELLS);
}

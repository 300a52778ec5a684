// Two kernels share a cluster barrier's helper. Only the one that runs on request passes data through it.
#include "case.cuh"
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
__device__ inline void cluster_sync() {
  asm volatile("barrier.cluster.arrive.aligned;\n" //~ untouched
               "barrier.cluster.wait.aligned;\n" ::: "memory");
}
__global__ void __cluster_dims__(2, 1, 1) paced(int *out) {
  for (int round = 0; round < 8; ++round) {
    out[blockIdx.x * THREADS + threadIdx.x] += 1;
    cluster_sync();
  }
}
__global__ void __cluster_dims__(2, 1, 1) passing(int *out) {
  __shared__ int tile[THREADS];
  tile[threadIdx.x] = 8;
  cluster_sync();
  out[blockIdx.x * THREADS + threadIdx.x] = cg::this_cluster().map_shared_rank(tile, ~blockIdx.x & 1)[threadIdx.x];
  cluster_sync();
}
int main(int, char **argv) {
  int *out = zeroed(CELLS);
  (asked(argv, "pass") ? passing : paced)<<<BLOCKS, THREADS>>>(out);
  return expect(device_sum(out, CELLS), 8 * CELLS);
}

// Blocks of a cluster hand over global words: a cleared total, a slot that is read and then reused, a bulk store.
#include "case.cuh"
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
__device__ inline void bulk_store(void *to, const void *from, int bytes) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(to), "r"(shared_address(from)), "r"(bytes) : "memory");
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}
__global__ void __cluster_dims__(2, 1, 1) total(int *out, int *) {
  auto cluster = cg::this_cluster();
  if (cluster.thread_rank() == 0) out[blockIdx.x / 2] = 0;
  cluster.sync(); //~ untouched
  atomicAdd(out + blockIdx.x / 2, 1); //~ cluster
}
__global__ void __cluster_dims__(2, 1, 1) reuse(int *out, int *slots) {
  int old = __ldcg(slots + (blockIdx.x ^ 1) * THREADS + threadIdx.x);
  cg::this_cluster().sync(); //~ untouched
  slots[blockIdx.x * THREADS + threadIdx.x] = 7;
  out[blockIdx.x * THREADS + threadIdx.x] = old + 1;
}
__global__ void __cluster_dims__(2, 1, 1) stored(int *out, int *slots) {
  __shared__ alignas(128) int tile[THREADS];
  tile[threadIdx.x] = 1;
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); //~ untouched
  __syncthreads();
  if (threadIdx.x == 0) bulk_store(slots + blockIdx.x * THREADS, tile, sizeof tile);
  cg::this_cluster().sync();
  if (threadIdx.x == 0) asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
  cg::this_cluster().sync(); //~ untouched
  out[blockIdx.x * THREADS + threadIdx.x] = slots[(blockIdx.x ^ 1) * THREADS + threadIdx.x];
}
int main() {
  int *out = zeroed(3 * CELLS), at = 0;
  for (auto kernel : {total, reuse, stored}) kernel<<<BLOCKS, THREADS>>>(out + at++ * CELLS, zeroed(CELLS));
  return expect(device_sum(out, 3 * CELLS), 3 * CELLS);
}

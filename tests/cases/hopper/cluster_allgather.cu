// Each block writes its own slot, checks with a relaxed barrier that its peers have started, and writes its slot in theirs.
#include "case.cuh"
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
__global__ void __cluster_dims__(4, 1, 1) allgather(int *out) {
  __shared__ int slots[4];
  auto cluster = cg::this_cluster();
  unsigned rank = cluster.block_rank();
  if (threadIdx.x == 0) slots[rank] = 1;
  __cluster_barrier_arrive_relaxed();
  __cluster_barrier_wait();
  if (threadIdx.x < 4 && threadIdx.x != rank) cluster.map_shared_rank(slots, threadIdx.x)[rank] = 1;
  cluster.sync(); //~ untouched
  out[blockIdx.x * THREADS + threadIdx.x] = slots[0] + slots[1] + slots[2] + slots[3];
}
int main() {
  int *out = zeroed(CELLS);
  allgather<<<BLOCKS, THREADS>>>(out);
  return expect(device_sum(out, CELLS), 4 * CELLS);
}

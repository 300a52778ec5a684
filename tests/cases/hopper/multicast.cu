// Block 0 multicasts each stage to both blocks, whose consumers free it by a remote arrival.
#include "case.cuh"
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
__device__ inline void bar_init(void *bar, int count) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(bar)), "r"(count) : "memory");
}
__device__ inline bool bar_try(void *bar, int parity) {
  int done;
  asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
               : "=r"(done) : "r"(shared_address(bar)), "r"(parity) : "memory"); //~ keep, acquires
  return done;
}
int *ones(size_t count) {
  int *memory = zeroed(count);
  CUDA(cudaMemcpy(memory, std::vector<int>(count, 1).data(), count * sizeof(int), cudaMemcpyHostToDevice));
  return memory;
}
constexpr int ROUNDS = 6;
__global__ void __cluster_dims__(2, 1, 1) shared_tiles(const int *in, int *out, int rounds) {
  __shared__ alignas(128) int tile[2][THREADS];
  __shared__ unsigned long long full[2], empty[2];
  auto cluster = cg::this_cluster();
  if (threadIdx.x == 0) {
    for (int stage = 0; stage < 2; ++stage) bar_init(full + stage, 1), bar_init(empty + stage, 2);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  cluster.sync();
  int sum = 0;
  for (int round = 0; round < rounds; ++round) {
    int stage = round & 1, parity = round / 2 & 1;
    if (threadIdx.x == 0) {
      unsigned remote;
      asm volatile("mbarrier.arrive.expect_tx.release.cluster.shared::cta.b64 _, [%0], 512;" ::"r"(shared_address(full + stage)) : "memory");
      asm("mapa.shared::cluster.u32 %0, %1, 0;" : "=r"(remote) : "r"(shared_address(empty + stage)));
      asm volatile("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" ::"r"(remote) : "memory"); //~ keep, releases
      if (cluster.block_rank() == 0) {
        SPIN_UNTIL(bar_try(empty + stage, parity));
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], 512, [%2], %3;"
                     ::"r"(shared_address(tile[stage])), "l"(in + round * THREADS), "r"(shared_address(full + stage)), "h"((short)3) : "memory");
#endif
      }
    }
    SPIN_UNTIL(bar_try(full + stage, parity));
    sum += tile[stage][threadIdx.x];
    asm volatile("fence.proxy.async;" ::: "memory"); //~ keep
    __syncthreads();
  }
  out[blockIdx.x * THREADS + threadIdx.x] = sum;
  cluster.sync();
}
int main() {
  int *out = zeroed(CELLS);
  shared_tiles<<<BLOCKS, THREADS>>>(ones(ROUNDS * THREADS), out, ROUNDS);
  return expect(device_sum(out, CELLS), ROUNDS * CELLS);
}

// A producer warp and four consumer warps, with stages in a struct in aligned dynamic shared memory, and a two-buffer epilogue.
#include "case.cuh"
__device__ inline void bar_init(void *bar, int count) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(bar)), "r"(count) : "memory");
}
__device__ inline bool bar_try(void *bar, int parity) {
  int done;
  asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
               : "=r"(done) : "r"(shared_address(bar)), "r"(parity) : "memory");
  return done;
}
__device__ inline void bar_arrive(void *bar) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(bar)) : "memory");
}
__device__ inline void bulk_load(void *to, const void *from, int bytes, void *bar) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(bar)), "r"(bytes) : "memory");
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
               ::"r"(shared_address(to)), "l"(from), "r"(bytes), "r"(shared_address(bar)) : "memory");
}
__device__ inline void bulk_store(void *to, const void *from, int bytes) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(to), "r"(shared_address(from)), "r"(bytes) : "memory");
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}
int *ones(size_t count) {
  int *memory = zeroed(count);
  CUDA(cudaMemcpy(memory, std::vector<int>(count, 1).data(), count * sizeof(int), cudaMemcpyHostToDevice));
  return memory;
}
constexpr int ROUNDS = 10;
template <int Stages> struct Storage {
  alignas(128) int in[Stages][THREADS], staged[2][THREADS];
  unsigned long long full[Stages], empty[Stages];
};
template <int Stages> __global__ void pipeline(const int *in, int *out, int rounds) {
  extern __shared__ char raw[];
  auto &s = *(Storage<Stages> *)(((size_t)raw + 127) & ~size_t(127));
  if (threadIdx.x == 0) {
    for (int stage = 0; stage < Stages; ++stage) bar_init(s.full + stage, 1), bar_init(s.empty + stage, THREADS);
    asm volatile("fence.proxy.async;" ::: "memory"); //~ edited, keep
  }
  __syncthreads();
  if (threadIdx.x == THREADS) {
    for (int round = 0; round < rounds; ++round) {
      int stage = round % Stages;
      SPIN_UNTIL(bar_try(s.empty + stage, ~(round / Stages) & 1));
      bulk_load(s.in[stage], in + round * CELLS + blockIdx.x * THREADS, THREADS * 4, s.full + stage);
    }
  } else if (threadIdx.x < THREADS) {
    for (int round = 0; round < rounds; ++round) {
      int stage = round % Stages;
      SPIN_UNTIL(bar_try(s.full + stage, round / Stages & 1));
      int value = s.in[stage][THREADS - 1 - threadIdx.x];
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); //~ keep
      bar_arrive(s.empty + stage);
      if (threadIdx.x == 0) asm volatile("cp.async.bulk.wait_group.read 1;" ::: "memory");
      asm volatile("bar.sync 1, 128;" ::: "memory");
      s.staged[round & 1][threadIdx.x] = 2 * value;
      asm volatile("fence.proxy.async;" ::: "memory"); //~ edited, keep
      asm volatile("bar.sync 1, 128;" ::: "memory");
      if (threadIdx.x == 0) bulk_store(out + round * CELLS + blockIdx.x * THREADS, s.staged[round & 1], THREADS * 4);
    }
    if (threadIdx.x == 0) asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
  }
}
int main() {
  int *out = zeroed(ROUNDS * CELLS);
  pipeline<3><<<BLOCKS, THREADS + 32, sizeof(Storage<3>) + 128>>>(ones(ROUNDS * CELLS), out, ROUNDS);
  return expect(device_sum(out, ROUNDS * CELLS), 2 * ROUNDS * CELLS);
}

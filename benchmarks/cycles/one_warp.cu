// What each fence, atomic and strong load costs one warp, alone on the GPU. A round of its loop is a store,
// the operation, and a load that hits L1 unless the operation emptied it. Prints the cycles of a round for
// each operation, as one JSON object. Needs sm_90, for the fences that only acquire or only release.
#include "../harness.cuh"

constexpr int ROUNDS = 10000, RUNS = 5;

// Each lane has a word of its own in each array, and all words stay 0.
struct Arrays {
  int *stored, *flags, *loaded;
};

__shared__ unsigned long long gate;

template <class Operation>
__global__ void __cluster_dims__(1) loop(Arrays arrays, long long *cycles, Operation operation) {
  int lane = threadIdx.x, value = 0;
  unsigned address = __cvta_generic_to_shared(&gate);
  if (lane == 0) asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address), "n"(WARP) : "memory");
  __syncthreads();
  long long start = clock64();
#pragma unroll 1
  for (int round = 0; round < ROUNDS; ++round) {
    // The store waits for both results of the round before, so rounds do not overlap.
    arrays.stored[lane] = value;
    value = operation(arrays.flags + lane);
    value += arrays.loaded[lane];
  }
  cycles[lane] = clock64() - start + value;
}

// The median of the runs, which leaves out the first one's cold caches.
template <class Operation> double cycles_a_round(Operation operation) {
  Arrays arrays = {zeroed<int>(WARP), zeroed<int>(WARP), zeroed<int>(WARP)};
  long long *cycles = zeroed<long long>(WARP);
  std::vector<long long> runs;
  for (int run = 0; run < RUNS; ++run) {
    loop<<<1, WARP>>>(arrays, cycles, operation);
    CUDA(cudaGetLastError());
    runs.push_back(download(cycles, 1)[0]);
  }
  std::sort(runs.begin(), runs.end());
  return double(runs[RUNS / 2]) / ROUNDS;
}

// An instruction has to be a literal, hence the macros. In `ptx`, %0 is the result and %1 the address.
#define TIME(name, ptx)                                                                                      \
  printf(", \"%s\": %.1f", name, cycles_a_round([] __device__(int *flag) {                                   \
           int result = 0;                                                                                   \
           asm volatile(ptx : "+r"(result) : "l"(__cvta_generic_to_global(flag)) : "memory");                \
           return result;                                                                                    \
         }))
#define FENCE(name) TIME(name, name ";")
#define ATOMIC(name) TIME(name, name ".global.exch.b32 %0, [%1], 0;")
#define LOAD(name) TIME(name, name ".global.b32 %0, [%1];")
#define MBARRIER(arrival, wait)                                                                              \
  TIME("mbarrier " arrival ", " wait,                                                                        \
       "{ .reg .b64 state; .reg .pred done; mbarrier.arrive." arrival ".shared.b64 state, [gate]; "          \
       "mbarrier.test_wait." wait ".shared.b64 done, [gate], state; selp.b32 %0, 0, 1, done; }")
#define CLUSTER_BARRIER(order)                                                                               \
  TIME("barrier.cluster.arrive." order, "barrier.cluster.arrive." order "; barrier.cluster.wait;")

int main() {
  printf("{\"none\": %.1f", cycles_a_round([] __device__(int *) { return 0; }));
  FENCE("fence.sc.cta");
  FENCE("fence.acquire.gpu");
  FENCE("fence.acquire.sys");
  FENCE("fence.release.gpu");
  FENCE("fence.acq_rel.cluster");
  FENCE("fence.acq_rel.gpu");
  FENCE("fence.sc.gpu");
  FENCE("fence.release.sys");
  FENCE("fence.sc.sys");
  ATOMIC("atom.relaxed.cta");
  ATOMIC("atom.relaxed.gpu");
  ATOMIC("atom.relaxed.sys");
  ATOMIC("atom.acq_rel.cta");
  ATOMIC("atom.acq_rel.gpu");
  ATOMIC("atom.acq_rel.sys");
  LOAD("ld.relaxed.cta");
  LOAD("ld.relaxed.gpu");
  LOAD("ld.acquire.gpu");
  FENCE("fence.proxy.async.shared::cta");
  FENCE("fence.proxy.async.global");
  FENCE("fence.proxy.async.shared::cluster");
  FENCE("fence.proxy.async");
  MBARRIER("release.cta", "acquire.cta");
  MBARRIER("relaxed.cluster", "relaxed.cluster");
  MBARRIER("release.cluster", "relaxed.cluster");
  MBARRIER("relaxed.cluster", "acquire.cluster");
  CLUSTER_BARRIER("relaxed");
  CLUSTER_BARRIER("release");
  puts("}");
}

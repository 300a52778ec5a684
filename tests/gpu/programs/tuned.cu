// Usage: tuned once|loop|graph|cooperative. Locks that are faster at block scope, launched in that way. The
// counts show a launch that was lost, or a replay that was not undone.
#include "checks.cuh"
#include <string>

constexpr int ROUNDS = 50, LAUNCHES = 100;

__device__ int launches;

__global__ void count(int *locks, int *counters) {
  if (blockIdx.x == 0 && threadIdx.x == 0) ++launches;
  if (threadIdx.x % 32 != 0) return;
  for (int round = 0; round < ROUNDS; ++round) {
    while (atomicCAS(&locks[blockIdx.x], 0, 1) != 0) {}
    __threadfence();
    counters[blockIdx.x] += 1;
    __threadfence();
    atomicExch(&locks[blockIdx.x], 0);
  }
}

int main(int argc, char **argv) {
  std::string way = argc > 1 ? argv[1] : "once";
  int *locks = zeroed(BLOCKS), *counters = zeroed(BLOCKS), wanted = way == "once" ? 1 : LAUNCHES;
  cudaStream_t stream;
  CUDA(cudaStreamCreate(&stream));
  auto launch = [&] {
    void *arguments[] = {&locks, &counters};
    if (way == "cooperative")
      CUDA(cudaLaunchCooperativeKernel(count, BLOCKS, THREADS, arguments, 0, stream));
    else
      CUDA(cudaLaunchKernel(count, BLOCKS, THREADS, arguments, 0, stream));
  };
  if (way == "graph") {
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch(), launch();
    CUDA(cudaStreamEndCapture(stream, &graph));
    CUDA(cudaGraphInstantiate(&exec, graph));
    for (int turn = 0; turn < wanted; turn += 2) CUDA(cudaGraphLaunch(exec, stream));
  } else {
    for (int turn = 0; turn < wanted; ++turn) launch();
  }
  int seen;
  CUDA(cudaStreamSynchronize(stream));
  CUDA(cudaMemcpyFromSymbol(&seen, launches, sizeof seen));
  REQUIRE_EQUAL(seen, wanted);
  return expect(device_sum(counters, BLOCKS), CELLS / 32 * ROUNDS * wanted);
}

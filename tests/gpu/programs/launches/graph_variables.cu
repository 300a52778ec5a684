// Graph nodes that use their module's variables, which the program reads and changes between replays.
#include "patterns.cuh"

__device__ int locks[BLOCKS], sums[BLOCKS], amount = 1;
static __device__ int launches;
__managed__ int managed_total;
__constant__ int factor = 1;

template <class Work> __device__ void locked(Work work) {
  if (threadIdx.x != 0) return;
  while (atomicCAS(&locks[blockIdx.x], 0, 1) != 0) {}
  __threadfence();
  work();
  __threadfence();
  atomicExch(&locks[blockIdx.x], 0);
}

__global__ void on_variables() {
  locked([] {
    sums[blockIdx.x] += amount;
    if (blockIdx.x == 0) ++launches, ++managed_total;
  });
}

__global__ void on_constants() {
  locked([] { sums[blockIdx.x] += factor; });
}

int main() {
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  on_variables<<<BLOCKS, THREADS, 0, stream>>>();
  on_constants<<<BLOCKS, THREADS, 0, stream>>>();
  CUDA(cudaStreamEndCapture(stream, &graph));
  CUDA(cudaGraphInstantiate(&executable, graph));
  for (int turn = 1; turn <= 3; ++turn) {
    CUDA(cudaMemcpyToSymbol(amount, &turn, sizeof turn));
    CUDA(cudaMemcpyToSymbol(factor, &turn, sizeof turn));
    CUDA(cudaDeviceSynchronize());
    CUDA(cudaGraphLaunch(executable, stream));
    CUDA(cudaDeviceSynchronize());
  }
  int *all, count;
  CUDA(cudaGetSymbolAddress((void **)&all, sums));
  CUDA(cudaMemcpyFromSymbol(&count, launches, sizeof count));
  REQUIRE_EQUAL(count, 3);
  REQUIRE_EQUAL(managed_total, 3);
  return expect(device_sum(all, BLOCKS), 12 * BLOCKS);
}

// One event marks the end of whatever ran last. A graph records it again, so the wait for it no longer covers the first kernel.
#include "case.cuh"

__global__ void count(int *locks, int *sums) {
  if (threadIdx.x % 32) return;
  SPIN_UNTIL(atomicCAS(locks + blockIdx.x, 0, 1) == 0); //~ keep
  __threadfence(); //~ keep
  sums[blockIdx.x] += 1;
  __threadfence(); //~ keep
  atomicExch(locks + blockIdx.x, 0); //~ keep
}

template <class Work> cudaGraph_t capture(cudaStream_t stream, Work work) {
  cudaGraph_t graph;
  CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  work();
  CUDA(cudaStreamEndCapture(stream, &graph));
  return graph;
}

cudaGraphExec_t instantiate(cudaGraph_t graph) {
  cudaGraphExec_t executable;
  CUDA(cudaGraphInstantiate(&executable, graph));
  return executable;
}

__global__ void touch(int *cell) { *cell += 1; }

int main() {
  int *locks = zeroed(BLOCKS), *sums = zeroed(BLOCKS), *cell = zeroed(1);
  cudaStream_t first = new_stream(), second = new_stream(), third = new_stream();
  cudaEvent_t done;
  CUDA(cudaEventCreateWithFlags(&done, cudaEventDisableTiming));
  cudaGraphExec_t graph = instantiate(capture(second, [&] {
    touch<<<1, 1, 0, second>>>(cell);
    CUDA(cudaEventRecordWithFlags(done, second, cudaEventRecordExternal));
  }));
  CUDA(cudaDeviceSynchronize());
  count<<<BLOCKS, THREADS, 0, first>>>(locks, sums);
  CUDA(cudaEventRecord(done, first));
  CUDA(cudaGraphLaunch(graph, second));
  CUDA(cudaStreamWaitEvent(third, done));
  count<<<BLOCKS, THREADS, 0, third>>>(locks, sums);
  return expect(device_sum(sums, BLOCKS) + device_sum(cell, 1), 2 * CELLS / 32 + 1);
}

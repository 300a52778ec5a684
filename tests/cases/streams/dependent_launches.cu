// A chain of dependent launches, in a stream and in a graph. Each has locks of its own.
#include "case.cuh"

__global__ void count(int *locks, int *sums) {
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
  if (threadIdx.x % 32) return;
  while (atomicCAS(locks + blockIdx.x, 0, 1) != 0) {} //~ block
  __threadfence(); //~ block
  sums[blockIdx.x] += 1;
  __threadfence(); //~ block
  atomicExch(locks + blockIdx.x, 0); //~ block
}

constexpr int LINKS = 3;

void chain(int *locks, int *sums, cudaStream_t stream) {
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{BLOCKS, THREADS, 0, stream, &early, 1};
  for (int link = 0; link < LINKS; ++link) CUDA(cudaLaunchKernelEx(&config, count, locks + link * BLOCKS, sums));
}

int main() {
  int *locks = zeroed(LINKS * BLOCKS), *sums = zeroed(BLOCKS);
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CUDA(cudaDeviceSynchronize());
  chain(locks, sums, stream);
  CUDA(cudaStreamSynchronize(stream));
  CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  chain(locks, sums, stream);
  CUDA(cudaStreamEndCapture(stream, &graph));
  CUDA(cudaGraphInstantiate(&executable, graph));
  for (int turn = 0; turn < 2; ++turn) CUDA(cudaGraphLaunch(executable, stream));
  return expect(device_sum(sums, BLOCKS), 3 * LINKS * CELLS / 32);
}

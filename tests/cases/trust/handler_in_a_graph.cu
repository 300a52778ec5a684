// A lock's header serves a block here. Another unit shares it between blocks, from a handler that only a graph runs.
// build: nvcc -gencode arch=compute_90,code=sm_90 -Icommon -c parts/handlers.cu -o $BIN.o && nvcc $FLAGS -Icommon $CASE $BIN.o -o $BIN
#include "case.cuh"
#include "lock.cuh"

void enqueue(cudaStream_t, int *lock, int *sum, int *done);

__global__ void block_sums(int *locks, int *sums) {
  if (threadIdx.x % 32 == 0) add_under_lock(locks + blockIdx.x, sums + blockIdx.x, 1);
}

int main() {
  int *sums = zeroed(BLOCKS), *sum = zeroed(1), *lock = zeroed(1), *done = zeroed(1);
  block_sums<<<BLOCKS, THREADS>>>(zeroed(BLOCKS), sums);
  CUDA(cudaDeviceSynchronize());
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  enqueue(stream, lock, sum, done);
  CUDA(cudaStreamEndCapture(stream, &graph));
  CUDA(cudaGraphInstantiate(&executable, graph));
  CUDA(cudaGraphLaunch(executable, stream));
  return expect(device_sum(sums, BLOCKS) + device_sum(sum, 1), BLOCKS * THREADS / 32 + 1024);
}

// A graph with a loop node cannot be recorded. That costs the kernel in the loop its advice, and no other.
#include "case.cuh"

__global__ void outside(int *locks, int *sums) {
  if (threadIdx.x % 32) return;
  while (atomicCAS(locks + blockIdx.x, 0, 1) != 0) {} //~ block
  __threadfence(); //~ block
  sums[blockIdx.x] += 1;
  __threadfence(); //~ block
  atomicExch(locks + blockIdx.x, 0); //~ block
}

__global__ void inside(int *locks, int *sums) {
  if (threadIdx.x % 32) return;
  while (atomicCAS(locks + blockIdx.x, 0, 1) != 0) {} //~ any
  __threadfence(); //~ any
  sums[blockIdx.x] += 1;
  __threadfence(); //~ any
  atomicExch(locks + blockIdx.x, 0); //~ any
}

__global__ void again(cudaGraphConditionalHandle handle, int *turns) { cudaGraphSetConditional(handle, ++*turns < 3); }

int main() {
  int *locks = zeroed(BLOCKS), *sums = zeroed(BLOCKS), *turns = zeroed(1);
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphNode_t node;
  cudaGraphExec_t executable;
  cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
  CUDA(cudaGraphCreate(&graph, 0));
  CUDA(cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1, cudaGraphCondAssignDefault));
  loop.conditional.type = cudaGraphCondTypeWhile, loop.conditional.size = 1;
  CUDA(cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop));
  cudaGraph_t body = loop.conditional.phGraph_out[0];
  CUDA(cudaStreamBeginCaptureToGraph(stream, body, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
  inside<<<BLOCKS, THREADS, 0, stream>>>(locks, sums);
  again<<<1, 1, 0, stream>>>(loop.conditional.handle, turns);
  CUDA(cudaStreamEndCapture(stream, &body));
  CUDA(cudaGraphInstantiate(&executable, graph));
  CUDA(cudaDeviceSynchronize());
  CUDA(cudaGraphLaunch(executable, stream));
  outside<<<BLOCKS, THREADS, 0, stream>>>(locks, sums);
  return expect(device_sum(sums, BLOCKS), 4 * CELLS / 32);
}

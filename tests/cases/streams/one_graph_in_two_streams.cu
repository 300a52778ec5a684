// Control: launches of one executable run in turn, whatever their streams. Its node is pointed at other locks on the way.
#include "case.cuh"

__global__ void count(int *locks, int *sums) {
  if (threadIdx.x % 32) return;
  SPIN_UNTIL(atomicCAS(locks + blockIdx.x, 0, 1) == 0); //~ block
  __threadfence(); //~ block
  sums[blockIdx.x] += 1;
  __threadfence(); //~ block
  atomicExch(locks + blockIdx.x, 0); //~ block
}

cudaGraphNode_t add_count(cudaGraph_t graph, int *locks, int *sums) {
  void *arguments[] = {&locks, &sums};
  cudaKernelNodeParams parameters{(void *)count, BLOCKS, THREADS, 0, arguments};
  cudaGraphNode_t node;
  CUDA(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &parameters));
  return node;
}

int main() {
  int *locks = zeroed(2 * BLOCKS), *sums = zeroed(2 * BLOCKS);
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CUDA(cudaGraphCreate(&graph, 0));
  cudaGraphNode_t node = add_count(graph, locks, sums);
  CUDA(cudaGraphInstantiate(&executable, graph));
  cudaStream_t streams[] = {new_stream(), new_stream()};
  CUDA(cudaDeviceSynchronize());
  for (int turn = 0; turn < 8; ++turn) {
    int *own_locks = locks + turn / 4 * BLOCKS, *own_sums = sums + turn / 4 * BLOCKS;
    void *arguments[] = {&own_locks, &own_sums};
    cudaKernelNodeParams parameters{(void *)count, BLOCKS, THREADS, 0, arguments};
    if (turn == 4) CUDA(cudaGraphExecKernelNodeSetParams(executable, node, &parameters));
    CUDA(cudaGraphLaunch(executable, streams[turn % 2]));
  }
  return expect(device_sum(sums, 2 * BLOCKS), 8 * CELLS / 32);
}

// A graph's only node waits for kernels in forty streams.
#include "case.cuh"

__global__ void gather(int *parts, int *done, int wanted, int *out) {
  SPIN_UNTIL(*(volatile int *)done >= wanted);
  __threadfence(); //~ keep, acquires
  int sum = 0;
  for (int part = 0; part < wanted; ++part) sum += parts[part];
  *out = sum;
}

__global__ void deliver(int *parts, int part, int *done) {
  parts[part] = part + 1;
  __threadfence(); //~ keep, releases
  atomicAdd(done, 1); //~ keep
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

int main() {
  int *parts = zeroed(64), *done = zeroed(1), *out = zeroed(1);
  deliver<<<1, 1>>>(parts, 0, done);
  gather<<<1, 1>>>(parts, done, 1, out);
  clear(done, 1);
  CUDA(cudaDeviceSynchronize());
  cudaStream_t own = new_stream(), workers[40];
  for (cudaStream_t &it : workers) it = new_stream();
  cudaGraphExec_t graph = instantiate(capture(own, [&] { gather<<<1, 1, 0, own>>>(parts, done, 40, out); }));
  CUDA(cudaGraphLaunch(graph, own));
  for (int part = 0; part < 40; ++part) deliver<<<1, 1, 0, workers[part]>>>(parts, part, done);
  return expect(device_sum(out, 1), triangle(40));
}

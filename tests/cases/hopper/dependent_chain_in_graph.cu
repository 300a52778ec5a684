// The last of three kernels gathers the first one's output before its wait. The second lets it start before
// its own wait, so the first may still run.
#include "dependent.cuh"

__global__ void first(int *table) {
  cudaTriggerProgrammaticLaunchCompletion();
  table[own_cell()] = 1; //~ race
}

__global__ void second(const int *table, int *middle) {
#ifdef FIXED
  cudaGridDependencySynchronize();
#endif
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
  middle[own_cell()] = table[own_cell()];
}

__global__ void third(const int *table, const int *keys, const int *middle, int *out) {
  int entry = table[keys[own_cell()]]; //~ race
  cudaGridDependencySynchronize();
  out[own_cell()] = middle[own_cell()] + (entry < 0);
}

int main() {
  int *table = zeroed(CELLS), *keys = zeroed(CELLS), *middle = zeroed(CELLS), *out = zeroed(CELLS);
  cudaStream_t stream = new_stream();
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CUDA(cudaDeviceSynchronize());
  CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  first<<<BLOCKS, THREADS, 0, stream>>>(table);
  launch_early(stream, second, table, middle);
  launch_early(stream, third, table, keys, middle, out);
  CUDA(cudaStreamEndCapture(stream, &graph));
  CUDA(cudaGraphInstantiate(&executable, graph));
  for (int turn = 0; turn < 2; ++turn) CUDA(cudaGraphLaunch(executable, stream));
  return expect(device_sum(out, CELLS), CELLS);
}

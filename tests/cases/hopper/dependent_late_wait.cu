// A prologue loads its weights before the wait, which is right, and its input too, which is not.
// All arrays are parts of one allocation.
#include "dependent.cuh"

__device__ int scale;

__global__ void produce(int *input) {
  cudaTriggerProgrammaticLaunchCompletion();
  stall_if(true);
  input[own_cell()] = 1; //~ race
  if (own_cell() == 0) scale = 1; //~ race
}

__global__ void consume(const int *weights, const int *input, int *out) {
  __shared__ int tile[THREADS];
  tile[threadIdx.x] = weights[own_cell()];
  __syncthreads();
#ifdef FIXED
  cudaGridDependencySynchronize();
#endif
  int value = input[own_cell()]; //~ race
  value *= scale; //~ race
  cudaGridDependencySynchronize();
  __syncthreads();
  out[own_cell()] = value + tile[THREADS - 1 - threadIdx.x] >= 0;
}

int main() {
  int *weights = zeroed(3 * CELLS), *input = weights + CELLS, *out = input + CELLS;
  cudaStream_t stream = new_stream();
  CUDA(cudaDeviceSynchronize());
  for (int turn = 0; turn < 3; ++turn) {
    produce<<<BLOCKS, THREADS, 0, stream>>>(input);
    launch_early(stream, consume, weights, input, out);
  }
  return expect(device_sum(out, CELLS), CELLS);
}

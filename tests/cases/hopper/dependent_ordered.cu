// Dependent launches that read before a wait of their own, and have no race.
#include "dependent.cuh"

__global__ void write_even(int *data) {
  cudaTriggerProgrammaticLaunchCompletion();
  data[2 * own_cell()] = 1;
}

__global__ void odd_before_even(const int *data, int *out) {
  int odd = data[2 * own_cell() + 1];
  cudaGridDependencySynchronize();
  out[own_cell()] = odd + data[2 * own_cell()];
}

__global__ void one_thread_waits(const int *data, int *out) {
  if (threadIdx.x == 0) cudaGridDependencySynchronize();
  __syncthreads();
  out[own_cell()] = data[2 * own_cell()];
}

__global__ void waits_if_asked(const int *data, int *out, bool is_dependent) {
  if (is_dependent) cudaGridDependencySynchronize();
  out[own_cell()] = data[2 * own_cell()];
}

__global__ void never_waits(const int *data, int *out) { out[own_cell()] = data[2 * own_cell()]; }

__global__ void waits_then_triggers() {
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
}

__global__ void release_to_start(int *data) {
  data[2 * own_cell()] = 1;
  __threadfence(); //~ keep, releases
  __syncthreads();
  cudaTriggerProgrammaticLaunchCompletion();
}

__global__ void write_then_flag(int *data, int *ready) {
  cudaTriggerProgrammaticLaunchCompletion();
  data[2 * own_cell()] = 1;
  __syncthreads();
  if (threadIdx.x) return;
  __threadfence(); //~ keep
  atomicExch(ready + blockIdx.x, 1);
}

__global__ void wait_for_flag(const int *data, int *ready, int *out) {
  if (threadIdx.x == 0) {
    SPIN_UNTIL(atomicAdd(ready + blockIdx.x, 0));
    __threadfence(); //~ keep
  }
  __syncthreads();
  out[own_cell()] = data[2 * own_cell()];
}

int main() {
  constexpr int PARTS = 8;
  int *data = zeroed(PARTS * 2 * CELLS), *out = zeroed(PARTS * CELLS), *ready = zeroed(BLOCKS);
  int *const all = out;
  auto next = [&] {
    CUDA(cudaDeviceSynchronize());
    data += 2 * CELLS, out += CELLS;
  };
  write_even<<<BLOCKS, THREADS>>>(data), launch_early(0, odd_before_even, data, out), next();
  write_even<<<BLOCKS, THREADS>>>(data), launch_early(0, one_thread_waits, data, out), next();
  write_even<<<BLOCKS, THREADS>>>(data), launch_early(0, waits_if_asked, data, out, true), next();
  write_even<<<BLOCKS, THREADS>>>(data), never_waits<<<BLOCKS, THREADS>>>(data, out), next();
  write_even<<<BLOCKS, THREADS>>>(data);
  CUDA(cudaStreamSynchronize(0));
  launch_early(0, never_waits, data, out), next();
  write_even<<<BLOCKS, THREADS>>>(data), launch_early(0, waits_then_triggers);
  launch_early(0, never_waits, data, out), next();
  release_to_start<<<BLOCKS, THREADS>>>(data), launch_early(0, never_waits, data, out), next();
  write_then_flag<<<BLOCKS, THREADS>>>(data, ready), launch_early(0, wait_for_flag, data, ready, out);
  return expect(device_sum(all, PARTS * CELLS), PARTS * CELLS);
}

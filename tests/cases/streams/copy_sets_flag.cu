// A kernel waits for a word that a copy sets after its payload, and answers a stream that waits for it.
#include "case.cuh"
#include <cuda.h>

__global__ void answer(volatile int *ready, int *question, int *reply, volatile int *answered) {
  if (threadIdx.x != 0 || blockIdx.x != 0) return;
  SPIN_UNTIL(*ready != 0);
  __threadfence_system(); //~ keep, acquires
  *reply = *question + 1;
  __threadfence_system(); //~ keep, releases
  *answered = 1;
}

int main() {
  int *ready = zeroed(1), *question = zeroed(1), *reply = zeroed(1), *answered = zeroed(1), *host = pinned(3);
  host[0] = 41, host[1] = 1;
  cudaStream_t kernels = new_stream(), copies = new_stream();
  CUDA(cudaDeviceSynchronize());
  answer<<<BLOCKS, THREADS, 0, kernels>>>(ready, question, reply, answered);
  CUDA(cudaMemcpyAsync(question, host, sizeof(int), cudaMemcpyHostToDevice, copies));
  CUDA(cudaMemcpyAsync(ready, host + 1, sizeof(int), cudaMemcpyHostToDevice, copies));
  if (cuStreamWaitValue32(copies, (CUdeviceptr)answered, 1, CU_STREAM_WAIT_VALUE_EQ)) return 2;
  CUDA(cudaMemcpyAsync(host + 2, reply, sizeof(int), cudaMemcpyDeviceToHost, copies));
  CUDA(cudaDeviceSynchronize());
  return expect(host[2], 42);
}

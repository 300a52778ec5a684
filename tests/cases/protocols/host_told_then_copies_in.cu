// The kernel only writes host memory: a request. The host answers by copies into device memory, first the data and then
// a flag, so the kernel's wait must acquire.
#include "case.cuh"

__global__ void ask(volatile int *request, volatile int *answered, const int *data, int *got) {
  *request = 1;
  SPIN_UNTIL(*answered != 0);
  __threadfence_system(); //~ not-narrowed, acquires
  *got = *(volatile int *)data;
}

int main() {
  int *request = pinned(1), *ones = pinned(1), *answered = zeroed(1), *data = zeroed(1), *got = zeroed(1);
  *ones = 1;
  cudaStream_t work = new_stream(), copies = new_stream();
  CUDA(cudaDeviceSynchronize());
  ask<<<1, 1, 0, work>>>(request, answered, data, got);
  while (!*(volatile int *)request && cudaStreamQuery(work) == cudaErrorNotReady) {}
  CUDA(cudaMemcpyAsync(data, ones, sizeof(int), cudaMemcpyHostToDevice, copies));
  CUDA(cudaMemcpyAsync(answered, ones, sizeof(int), cudaMemcpyHostToDevice, copies));
  return expect(device_sum(got, 1), 1);
}

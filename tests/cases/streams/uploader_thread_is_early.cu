// One host thread uploads a payload and then a flag. Another launches the kernel that waits for it, and happens to be late.
#include "case.cuh"
#include <thread>
#include <chrono>

__global__ void consume(int *ready, int *payload, int *out) {
  SPIN_UNTIL(*(volatile int *)ready != 0);
  __threadfence(); //~ not-narrowed
  *out = *payload;
}

int main() {
  int *ready = zeroed(1), *payload = zeroed(1), *out = zeroed(1), *host = pinned(2);
  host[0] = 42, host[1] = 1;
  cudaStream_t kernels = new_stream(), copies = new_stream();
  cudaFuncAttributes attributes;
  CUDA(cudaFuncGetAttributes(&attributes, consume));
  CUDA(cudaDeviceSynchronize());
  std::thread uploader([&] {
    CUDA(cudaMemcpyAsync(payload, host, sizeof(int), cudaMemcpyHostToDevice, copies));
    CUDA(cudaMemcpyAsync(ready, host + 1, sizeof(int), cudaMemcpyHostToDevice, copies));
    CUDA(cudaStreamSynchronize(copies));
  });
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  consume<<<1, 1, 0, kernels>>>(ready, payload, out);
  uploader.join();
  return expect(device_sum(out, 1), 42);
}

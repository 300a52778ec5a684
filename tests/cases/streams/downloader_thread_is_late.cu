// A kernel publishes a result. Another host thread has a stream wait for the flag and fetch the result, and happens to be late.
#include "case.cuh"
#include <thread>
#include <chrono>
#include <cuda.h>

__global__ void produce(int *ready, int *payload) {
  *payload = 42;
  __threadfence(); //~ not-narrowed
  atomicExch(ready, 1); //~ not-narrowed
}

int main() {
  int *ready = zeroed(1), *payload = zeroed(1), *host = pinned(1), *other = zeroed(2);
  cudaStream_t kernels = new_stream(), copies = new_stream();
  produce<<<1, 1>>>(other, other + 1);
  CUDA(cudaDeviceSynchronize());
  std::thread downloader([&] {
    CUDA(cudaSetDevice(0));
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
    if (cuStreamWaitValue32(copies, (CUdeviceptr)ready, 1, CU_STREAM_WAIT_VALUE_EQ)) exit(2);
    CUDA(cudaMemcpyAsync(host, payload, sizeof(int), cudaMemcpyDeviceToHost, copies));
    CUDA(cudaStreamSynchronize(copies));
  });
  produce<<<1, 1, 0, kernels>>>(ready, payload);
  CUDA(cudaStreamSynchronize(kernels));
  downloader.join();
  return expect(*host, 42);
}

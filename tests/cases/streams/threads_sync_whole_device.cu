// Two host threads take the same locks, and nothing orders them. Each first waits for its own fill with cudaDeviceSynchronize.
#include "case.cuh"
#include <thread>
#include <chrono>

__global__ void count(int *locks, int *sums) {
  if (threadIdx.x % 32) return;
  SPIN_UNTIL(atomicCAS(locks + blockIdx.x, 0, 1) == 0); //~ not-narrowed
  __threadfence(); //~ not-narrowed
  sums[blockIdx.x] += 1;
  __threadfence(); //~ not-narrowed
  atomicExch(locks + blockIdx.x, 0); //~ not-narrowed
}

int main() {
  int *locks = zeroed(BLOCKS), *sums = zeroed(BLOCKS), *scratch = zeroed(2 * BLOCKS);
  count<<<BLOCKS, THREADS>>>(locks, sums);
  CUDA(cudaDeviceSynchronize());
  auto work = [&](int number) {
    cudaStream_t stream = new_stream();
    std::this_thread::sleep_for(std::chrono::milliseconds(300 * number));
    CUDA(cudaMemsetAsync(scratch + number * BLOCKS, 0, BLOCKS * sizeof(int), stream));
    CUDA(cudaDeviceSynchronize());
    count<<<BLOCKS, THREADS, 0, stream>>>(locks, sums);
    CUDA(cudaStreamSynchronize(stream));
  };
  std::thread first(work, 0), second(work, 1);
  first.join(), second.join();
  return expect(device_sum(sums, BLOCKS), 3 * CELLS / 32);
}

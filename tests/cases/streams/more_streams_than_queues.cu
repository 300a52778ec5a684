// Forty streams share the GPU's eight queues. A lock is recorded all the same, and a consumer is not cut off
// from a producer whose stream has the same queue.
#include "case.cuh"

__global__ void count(int *locks, int *sums) {
  if (threadIdx.x % 32) return;
  while (atomicCAS(locks + blockIdx.x, 0, 1) != 0) {} //~ block
  __threadfence(); //~ block
  sums[blockIdx.x] += 1;
  __threadfence(); //~ block
  atomicExch(locks + blockIdx.x, 0); //~ block
}

__global__ void consume(int *payload, int *ready, int *out) {
  SPIN_UNTIL(atomicAdd(ready, 0) != 0); //~ keep
  __threadfence(); //~ keep, acquires
  *out += *payload;
}

__global__ void produce(int *payload, int *ready) {
  *payload = 42;
  __threadfence(); //~ keep, releases
  atomicExch(ready, 1); //~ keep
}

int main() {
  constexpr int STREAMS = 40;
  int *locks = zeroed(BLOCKS), *sums = zeroed(BLOCKS), *payload = zeroed(1), *ready = zeroed(STREAMS), *out = zeroed(1);
  cudaFuncAttributes attributes; // asking for them loads both kernels before either runs
  CUDA(cudaFuncGetAttributes(&attributes, consume));
  CUDA(cudaFuncGetAttributes(&attributes, produce));
  std::vector<cudaStream_t> streams(STREAMS);
  for (cudaStream_t &stream : streams) stream = new_stream();
  CUDA(cudaDeviceSynchronize());
  for (int turn = 0; turn < 3; ++turn) count<<<BLOCKS, THREADS, 0, streams[0]>>>(locks, sums);
  for (int other = 1; other < STREAMS; ++other) {
    CUDA(cudaDeviceSynchronize());
    consume<<<1, 1, 0, streams[0]>>>(payload, ready + other, out);
    produce<<<1, 1, 0, streams[other]>>>(payload, ready + other);
  }
  return expect(device_sum(sums, BLOCKS) + device_sum(out, 1), 3 * CELLS / 32 + 42 * (STREAMS - 1));
}

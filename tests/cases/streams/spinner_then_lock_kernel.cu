// A consumer with a watchdog of about 0.3 s has a kernel with locks queued behind it. The producer comes last.
#include "case.cuh"

__global__ void count(int *locks, int *sums) {
  if (threadIdx.x % 32) return;
  SPIN_UNTIL(atomicCAS(locks + blockIdx.x, 0, 1) == 0); //~ any
  __threadfence(); //~ any
  sums[blockIdx.x] += 1;
  __threadfence(); //~ any
  atomicExch(locks + blockIdx.x, 0); //~ any
}

__global__ void consume(int *ready, int *payload, int *out) {
  for (long long start = clock64(); *(volatile int *)ready == 0;)
    if (clock64() - start > 600000000LL) return;
  __threadfence(); //~ keep, acquires
  *out = *payload;
}

__global__ void produce(int *ready, int *payload) {
  *payload = 42;
  __threadfence(); //~ keep, releases
  atomicExch(ready, 1); //~ keep
}

int main() {
  int *ready = zeroed(1), *payload = zeroed(1), *out = zeroed(1), *locks = zeroed(BLOCKS), *sums = zeroed(BLOCKS);
  cudaStream_t first = new_stream(), second = new_stream();
  produce<<<1, 1>>>(ready, payload);
  consume<<<1, 1>>>(ready, payload, out);
  count<<<BLOCKS, THREADS>>>(locks, sums);
  clear(ready, 1), clear(out, 1);
  CUDA(cudaDeviceSynchronize());
  consume<<<1, 1, 0, first>>>(ready, payload, out);
  count<<<BLOCKS, THREADS, 0, first>>>(locks, sums);
  produce<<<1, 1, 0, second>>>(ready, payload);
  return expect(device_sum(out, 1) + device_sum(sums, BLOCKS), 42 + 2 * CELLS / 32);
}

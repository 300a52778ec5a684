// Polling loops in odd layouts. Each fence may go behind its loop.
#include "case.cuh"
#include <cuda/atomic>
#define PUBLISH() data[blockIdx.x] = value + 1; __threadfence(); ready[blockIdx.x] = 1
#define BOUND() if (clock64() - start > 4000000000LL) __trap()
__global__ void unbraced(int *data, volatile int *ready) {
  if (threadIdx.x) return;
  int seen, value = 0; long long start = clock64();
  if (blockIdx.x) do { seen = ready[blockIdx.x - 1]; __threadfence(); BOUND(); } while (!seen); else seen = 0; // first block
  if (seen) value = data[blockIdx.x - 1];
  PUBLISH();
}
__global__ void aliased(int *data, volatile int *ready) {
  if (threadIdx.x) return;
  int value = 0; long long start = clock64();
  if (blockIdx.x) {
    for (;;) {
      using namespace cuda;
      int seen = ready[blockIdx.x - 1];
      atomic_thread_fence(memory_order_acquire, thread_scope_device);
      if (seen) break;
      BOUND();
    }
    value = data[blockIdx.x - 1];
  }
  PUBLISH();
}
__global__ void counted(int *data, volatile int *ready) {
  if (threadIdx.x) return;
  int value = 0;
  if (blockIdx.x) {
    for (int tries = 0; tries < TRIES; ++tries) {
      int seen = ready[blockIdx.x - 1];
      __threadfence();
      if (seen) break;
      __nanosleep(20);
    }
    value = data[blockIdx.x - 1];
  }
  PUBLISH();
}
__global__ void in_switch(int *data, volatile int *ready) {
  if (threadIdx.x) return;
  int value = 0, seen = 0; long long start = clock64();
  switch (min(blockIdx.x, 1)) {
  case 1:
    while (!seen) {
      BOUND();
      seen = atomicAdd((int *)ready + blockIdx.x - 1, 0);
      asm volatile("fence.acq_rel.sys;" ::: "memory"); //~ gpu
    } value = data[blockIdx.x - 1];
  }
  PUBLISH();
}
int main() {
  int *data = zeroed(4 * BLOCKS), at = 0;
  for (auto kernel : {unbraced, aliased, counted, in_switch}) kernel<<<BLOCKS, 32>>>(data + at++ * BLOCKS, zeroed(BLOCKS));
  return expect(device_sum(data, 4 * BLOCKS), 4 * triangle(BLOCKS));
}

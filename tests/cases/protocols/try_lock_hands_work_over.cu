// A thread posts its request and tries the lock once. If that fails, the holder sees the request after it has
// freed the lock. Both rely on the order of `sc` fences.
#include "case.cuh"

__global__ void combine(int *lock, int *requests, int *total) {
  if (threadIdx.x != 0) return;
  atomicAdd(requests, 1);
  do {
    __threadfence(); //~ not-narrowed, safe-sc
    if (atomicCAS(lock, 0, 1) != 0) return;
    __threadfence(); //~ not-narrowed
    *total += atomicExch(requests, 0);
    __threadfence(); //~ not-narrowed
    atomicExch(lock, 0);
    __threadfence(); //~ not-narrowed, safe-sc
  } while (*(volatile int *)requests != 0);
}

int main() {
  int *total = zeroed(1);
  combine<<<BLOCKS, THREADS>>>(zeroed(1), zeroed(1), total);
  return expect(device_sum(total, 1), BLOCKS);
}

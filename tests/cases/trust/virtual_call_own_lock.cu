// A virtual call takes its block's own lock. Another object could lead the same call anywhere, so no advice is safe.
#include "case.cuh"

struct Task {
  __device__ virtual void run(int *, int *) {}
};
struct Add : Task {
  __device__ void run(int *lock, int *sum) override {
    while (atomicCAS(lock, 0, 1) != 0) {} //~ review-block
    __threadfence(); //~ review-block
    *sum += 1;
    __threadfence(); //~ review-block
    atomicExch(lock, 0); //~ review-block
  }
};

__global__ void make(Task **task, bool adds) { *task = adds ? new Add : new Task; }

__global__ void dispatch(Task **task, int *locks, int *sums) {
  if (threadIdx.x % 32 == 0) (*task)->run(locks + blockIdx.x, sums + blockIdx.x);
}

int main() {
  Task **task = zeroed<Task *>(1);
  int *sums = zeroed(BLOCKS);
  make<<<1, 1>>>(task, true);
  dispatch<<<BLOCKS, THREADS>>>(task, zeroed(BLOCKS), sums);
  return expect(device_sum(sums, BLOCKS), BLOCKS * THREADS / 32);
}

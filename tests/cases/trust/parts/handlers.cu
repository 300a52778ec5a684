// Built as machine code alone, with no lines.
#include "lock.cuh"

__device__ void skip(int *, int *) {}
__device__ void add(int *lock, int *sum) { add_under_lock(lock, sum, 1); }
__device__ void (*handlers[])(int *, int *) = {skip, add};

__global__ void dispatch(int which, int *lock, int *sum, int *done) {
  handlers[which](lock, sum);
  atomicAdd(done, 1);
}

void enqueue(cudaStream_t stream, int *lock, int *sum, int *done) { dispatch<<<1024, 1, 0, stream>>>(1, lock, sum, done); }

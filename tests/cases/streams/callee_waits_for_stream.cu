// A function that is called through a pointer waits for a kernel in another stream.
#include "case.cuh"

__device__ void idle(int *, int *) {}

__device__ void take(int *data, int *flag) {
  while (atomicAdd(flag, 0) == 0) {} //~ keep
  __threadfence(); //~ keep
  data[1] = *data;
}

__device__ void (*handlers[])(int *, int *) = {idle, take};

__global__ void dispatch(int which, int *data, int *flag) { handlers[which](data, flag); }

__global__ void give(int *data, int *flag) {
  *data = 42;
  __threadfence(); //~ keep
  atomicExch(flag, 1); //~ keep
}

int main() {
  int *data = zeroed(2), *flag = zeroed(1);
  CUDA(cudaDeviceSynchronize());
  give<<<1, 1, 0, new_stream()>>>(data, flag);
  dispatch<<<1, 1, 0, new_stream()>>>(1, data, flag);
  return expect(device_sum(data, 2), 84);
}

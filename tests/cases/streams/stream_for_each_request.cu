// A collector runs while each request makes a stream, uses it and destroys it. Few streams live at once.
#include "case.cuh"

__global__ void gather(int *parts, int *done, int wanted, int *out) {
  SPIN_UNTIL(*(volatile int *)done >= wanted);
  __threadfence(); //~ keep, acquires
  int sum = 0;
  for (int part = 0; part < wanted; ++part) sum += parts[part];
  *out = sum;
}

__global__ void deliver(int *parts, int part, int *done) {
  parts[part] = part + 1;
  __threadfence(); //~ keep, releases
  atomicAdd(done, 1); //~ keep
}

int main() {
  int *parts = zeroed(64), *done = zeroed(1), *out = zeroed(1);
  deliver<<<1, 1>>>(parts, 0, done);
  gather<<<1, 1>>>(parts, done, 1, out);
  clear(done, 1);
  CUDA(cudaDeviceSynchronize());
  gather<<<1, 1, 0, new_stream()>>>(parts, done, 40, out);
  for (int part = 0; part < 40; ++part) {
    cudaStream_t stream = new_stream();
    deliver<<<1, 1, 0, stream>>>(parts, part, done);
    CUDA(cudaStreamDestroy(stream));
  }
  return expect(device_sum(out, 1), triangle(40));
}

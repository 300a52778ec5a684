// Each block takes its role from a table of functions, in a linked program. The first launch calls only one of them.
// build: nvcc $FLAGS -rdc=true $CASE -o $BIN
#include "case.cuh"

__device__ void produce(int *data, int *flag) {
  *data = 42;
  __threadfence(); //~ keep
  atomicExch(flag, 1); //~ keep
}

__device__ void consume(int *data, int *flag) {
  while (atomicAdd(flag, 0) == 0) {} //~ keep
  __threadfence(); //~ keep
  data[1] = *data;
}

__device__ void only_fence(int *, int *) {
  __threadfence(); //~ not-narrowed
}

__device__ void (*roles[])(int *, int *) = {produce, consume, only_fence};

__global__ void play(int *data, int *flag) { roles[blockIdx.x](data, flag); }

int main() {
  int *data = zeroed(2);
  play<<<1, 1>>>(data, zeroed(1));
  play<<<3, 1>>>(data, zeroed(1));
  return expect(device_sum(data, 2), 84);
}

// A consumer waits for a tile only if its row needs it, and with this input none does.
#include "case.cuh"

__global__ void produce(int *tiles, int *ready) {
  if (threadIdx.x != 0) return;
  tiles[blockIdx.x] = 7;
  __threadfence(); //~ not-narrowed
  atomicExch(ready + blockIdx.x, 1); //~ not-narrowed
}

__global__ void consume(const int *needs, int *tiles, int *ready, int *out) {
  if (threadIdx.x != 0) return;
  int value = 1;
  if (needs[blockIdx.x]) {
    SPIN_UNTIL(*(volatile int *)(ready + blockIdx.x) != 0);
    __threadfence();
    value = tiles[blockIdx.x];
  }
  out[blockIdx.x] = value;
}

int main() {
  int *tiles = zeroed(BLOCKS), *ready = zeroed(BLOCKS), *needs = zeroed(BLOCKS), *out = zeroed(BLOCKS);
  cudaStream_t first = new_stream(), second = new_stream();
  CUDA(cudaDeviceSynchronize());
  produce<<<BLOCKS, 32, 0, first>>>(tiles, ready);
  consume<<<BLOCKS, 32, 0, second>>>(needs, tiles, ready, out);
  return expect(device_sum(out, BLOCKS), BLOCKS);
}

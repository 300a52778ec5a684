// Each block draws two slots from cursors that the host sets, and publishes a value in each. With the argument
// `overlap`, which changes only data, neighbours get the same slots in opposite order. Both first values cannot then be
// left, by the order of `sc` fences.
#include "case.cuh"

__global__ void publish(int *cursors, volatile int *values, volatile int *status, int *got, int slots) {
  if (threadIdx.x != 0) return;
  int me = blockIdx.x;
  int first = atomicAdd(&cursors[2 * me], 1); //~ any
  int second = atomicAdd(&cursors[2 * me + 1], 1); //~ any
  values[first] = 1;
  __threadfence(); //~ not-narrowed, safe-sc
  status[first] = 1;
  values[second] = 2;
  __threadfence(); //~ not-narrowed, releases
  status[second] = 1;
#pragma unroll 1
  for (int slot = me / 2 * 4; slot < me / 2 * 4 + slots; ++slot) {
    while (status[slot] == 0) {}
    __threadfence(); //~ not-narrowed, acquires
    got[me] += values[slot];
  }
}

__global__ void check(const int *values, int *bad) { bad[blockIdx.x] = values[4 * blockIdx.x] + values[4 * blockIdx.x + 1] < 3; }

int main(int, char **argv) {
  int *cursors = zeroed(2 * BLOCKS), *values = zeroed(2 * BLOCKS), *status = zeroed(2 * BLOCKS), *bad = zeroed(BLOCKS);
  int starts[2 * BLOCKS];
  for (int at = 0; at < 2 * BLOCKS; ++at) starts[at] = asked(argv, "overlap") && at & 2 ? at ^ 3 : at;
  CUDA(cudaMemcpy(cursors, starts, sizeof starts, cudaMemcpyHostToDevice));
  publish<<<BLOCKS, THREADS>>>(cursors, values, status, zeroed(BLOCKS), 2);
  check<<<BLOCKS / 2, 1>>>(values, bad);
  return expect(device_sum(bad, BLOCKS), 0);
}

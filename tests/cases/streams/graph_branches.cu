// A captured graph forks. Two branches lock their own arrays beside a fill, and two more hand a value over.
#include "case.cuh"

__global__ void count(int *locks, int *sums) {
  if (threadIdx.x % 32) return;
  while (atomicCAS(locks + blockIdx.x, 0, 1) != 0) {} //~ block
  __threadfence(); //~ block
  sums[blockIdx.x] += 1;
  __threadfence(); //~ block
  atomicExch(locks + blockIdx.x, 0); //~ block
}

__global__ void last_block(int *parts, unsigned *done, int *out) {
  if (threadIdx.x != 0) return;
  parts[blockIdx.x] = 1;
  __threadfence(); //~ keep, release
  if (atomicInc(done, gridDim.x - 1) != gridDim.x - 1) return; //~ keep
  __threadfence(); //~ keep, acquire
  for (int block = 0; block < gridDim.x; ++block) *out += parts[block];
}

__global__ void consume(int *payload, int *ready, int *out) {
  SPIN_UNTIL(atomicAdd(ready, 0) != 0); //~ keep
  __threadfence(); //~ keep, acquires
  *out += *payload;
}

__global__ void produce(int *payload, int *ready) {
  *payload = 42;
  __threadfence(); //~ keep, releases
  atomicExch(ready, 1); //~ keep
}

template <class Left, class Right> void replay(Left left, Right right) {
  cudaStream_t first = new_stream(), second = new_stream();
  cudaEvent_t fork, join;
  cudaGraph_t graph;
  cudaGraphExec_t executable;
  CUDA(cudaEventCreate(&fork));
  CUDA(cudaEventCreate(&join));
  CUDA(cudaDeviceSynchronize());
  CUDA(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
  CUDA(cudaEventRecord(fork, first));
  CUDA(cudaStreamWaitEvent(second, fork));
  left(first), right(second);
  CUDA(cudaEventRecord(join, second));
  CUDA(cudaStreamWaitEvent(first, join));
  CUDA(cudaStreamEndCapture(first, &graph));
  CUDA(cudaGraphInstantiate(&executable, graph));
  for (int turn = 0; turn < 3; ++turn) CUDA(cudaGraphLaunch(executable, first));
  CUDA(cudaDeviceSynchronize());
}

int main() {
  int *all = zeroed(7 * BLOCKS), *out = zeroed(3), *payload = zeroed(1), *ready = zeroed(1);
  unsigned *done = zeroed<unsigned>(2);
  replay([&](cudaStream_t it) { count<<<BLOCKS, THREADS, 0, it>>>(all, all + BLOCKS); },
         [&](cudaStream_t it) {
           CUDA(cudaMemsetAsync(all + 2 * BLOCKS, 0, BLOCKS * sizeof(int), it));
           count<<<BLOCKS, THREADS, 0, it>>>(all + 3 * BLOCKS, all + 4 * BLOCKS);
         });
  replay([&](cudaStream_t it) { last_block<<<BLOCKS, THREADS, 0, it>>>(all + 5 * BLOCKS, done, out); },
         [&](cudaStream_t it) { last_block<<<BLOCKS, THREADS, 0, it>>>(all + 6 * BLOCKS, done + 1, out + 1); });
  replay([&](cudaStream_t it) { consume<<<1, 1, 0, it>>>(payload, ready, out + 2); },
         [&](cudaStream_t it) { produce<<<1, 1, 0, it>>>(payload, ready); });
  return expect(device_sum(all, 5 * BLOCKS) + device_sum(out, 3), 6 * CELLS / 32 + 6 * BLOCKS + 3 * 42);
}

// A persistent kernel takes half of each multiprocessor's threads. It takes a token by compare-and-swap, and
// answers in the same mailbox.
#include "case.cuh"

struct Mailbox {
  int token, payload, answer;
};

__global__ void __launch_bounds__(1024) serve(Mailbox *box, int *go, int *out) {
  if (threadIdx.x == 0 && blockIdx.x == 0) {
    SPIN_UNTIL(atomicCAS(&box->token, 1, 0) == 1); //~ keep
    __threadfence();                               //~ keep, acquires
    box->answer = box->payload + 1;
    __threadfence();   //~ keep, releases
    atomicExch(go, 1); //~ keep
  }
  if (threadIdx.x == 0) {
    SPIN_UNTIL(atomicCAS(go, 1, 1) == 1); //~ keep
    __threadfence();                      //~ keep, acquires
  }
  __syncthreads();
  out[blockIdx.x * blockDim.x + threadIdx.x] = box->answer;
}

__global__ void __launch_bounds__(1024) post(Mailbox *box) {
  if (threadIdx.x != 0) return;
  box->payload = 1;
  __threadfence();            //~ keep, releases
  atomicExch(&box->token, 1); //~ keep
}

int main() {
  int blocks;
  CUDA(cudaDeviceGetAttribute(&blocks, cudaDevAttrMultiProcessorCount, 0));
  Mailbox *box = zeroed<Mailbox>(1);
  int *go = zeroed(1), *out = zeroed(blocks * 1024);
  cudaStream_t first = new_stream(), second = new_stream();
  post<<<1, 1024>>>(box);
  serve<<<blocks, 1024>>>(box, go, out);
  clear(go, 1), clear(out, blocks * 1024);
  CUDA(cudaDeviceSynchronize());
  serve<<<blocks, 1024, 0, first>>>(box, go, out);
  post<<<1, 1024, 0, second>>>(box);
  return expect(device_sum(out, blocks * 1024), 2LL * blocks * 1024);
}

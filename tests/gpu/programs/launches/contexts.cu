// The same kernel before and after a device reset, and in two more contexts by turns.
#include "patterns.cuh"

__global__ void count(Locks locks) {
  locks.add([] { __threadfence(); }); //~ block
}

void launch() {
  Locks locks;
  count<<<BLOCKS, THREADS>>>(locks);
  REQUIRE_EQUAL(locks.total(), WARPS);
}

int main() {
  launch();
  CUDA(cudaDeviceReset());
  launch();
  CUcontext contexts[2];
  for (CUcontext &context : contexts) DRIVER(cuCtxCreate(&context, nullptr, 0, 0));
  for (int turn = 0; turn < 4; ++turn) {
    DRIVER(cuCtxSetCurrent(contexts[turn % 2]));
    launch();
  }
  for (CUcontext context : contexts) DRIVER(cuCtxDestroy(context));
  puts("ok");
}

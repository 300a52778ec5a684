// One kernel runs only before cudaProfilerStart, one only in the range, and one in and after it.
#include "patterns.cuh"

extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();

__global__ void warm_up(Locks locks) {
  locks.add([] { __threadfence(); });
}

__global__ void in_range(Locks locks) {
  locks.add([] { __threadfence(); }); //~ block
}

__global__ void also_after(Locks locks) {
  locks.add([] { __threadfence(); }); //~ review-block
}

int main() {
  Locks locks;
  warm_up<<<BLOCKS, THREADS>>>(locks);
  CUDA(cudaProfilerStart());
  in_range<<<BLOCKS, THREADS>>>(locks);
  also_after<<<BLOCKS, THREADS>>>(locks);
  CUDA(cudaProfilerStop());
  also_after<<<BLOCKS, THREADS>>>(locks);
  return expect(locks.total(), 4 * WARPS);
}

// Inlined calls with no instruction between them, whose innermost lines are the same.
#include <cuda/atomic>

__global__ void adjacent(int *data) {
  data[0] = 1;
  cuda::atomic_thread_fence(cuda::memory_order_seq_cst, cuda::thread_scope_device);
  cuda::atomic_thread_fence(cuda::memory_order_seq_cst, cuda::thread_scope_device);
  __threadfence();
  __threadfence();
  asm volatile("fence.acquire.cta;" ::: "memory");
  data[1] = 1;
}

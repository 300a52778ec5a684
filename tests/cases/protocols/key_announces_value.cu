// A slot that only looks like a hash set's: it names its owner's value, which the losers then read.
#include "case.cuh"
#include <cuda/atomic>

__global__ void claim(int *slots, int *values, int *out) {
  int me = blockIdx.x * THREADS + threadIdx.x, owner = 0;
  values[me] = 1;
  cuda::atomic_ref<int, cuda::thread_scope_device> slot(slots[threadIdx.x]);
  slot.compare_exchange_strong(owner, me + 1, cuda::memory_order_acq_rel); //~ keep, acquires, releases
  out[me] = owner == 0 ? 1 : values[owner - 1];
}

int main() {
  int *out = zeroed(CELLS);
  claim<<<BLOCKS, THREADS>>>(zeroed(THREADS), zeroed(CELLS), out);
  return expect(device_sum(out, CELLS), CELLS);
}

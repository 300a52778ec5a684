// Fences that the published rules judge by which lanes run them. The control flow puts a shared access
// beside each, and only for some does one thread run both.
#include "checks.cuh"

constexpr int ODD = 1, EVEN = 0;

// The parities are arguments, so the compiler cannot tell which branches one lane takes.
__global__ void exchange(int *slots, int *arrived, int *sums, int workers, int idlers) {
  int parity = threadIdx.x % 2, cell = blockIdx.x * THREADS + threadIdx.x;
  if (parity == workers) slots[cell] = 1;
  __syncthreads();
  if (parity == idlers) __threadfence(); // idle, after the store
  __syncthreads();
  // An idle lane leads the warp here, so the workers keep the fence only if each lane is followed.
  if (threadIdx.x % 32 == 0 || parity == workers) __threadfence(); // working, after the store
  __syncthreads();
  if (threadIdx.x == 0) {
    atomicAdd(arrived, 1);
    SPIN_UNTIL(*(volatile int *)arrived == gridDim.x);
  }
  __syncthreads();
  if (threadIdx.x % 32 == 0 || parity == workers) __threadfence(); // working, before the load
  __syncthreads();
  if (parity == idlers) __threadfence(); // idle, before the load
  __syncthreads();
  if (parity == workers) sums[cell] = slots[(cell + THREADS) % CELLS];
}

int main() {
  int *sums = zeroed(CELLS);
  exchange<<<BLOCKS, THREADS>>>(zeroed(CELLS), zeroed(1), sums, ODD, EVEN);
  return expect(device_sum(sums, CELLS), CELLS / 2);
}

// One lock for each block. It includes nothing, so that the driver and NVRTC can take it as it is.
extern "C" __global__ void count_under_locks(int *locks, int *counters) {
  if (threadIdx.x % 32 != 0) return;
  while (atomicCAS(&locks[blockIdx.x], 0, 1) != 0) {} //~ block
  __threadfence();                                    //~ block
  counters[blockIdx.x] += 1;
  __threadfence();                   //~ block
  atomicExch(&locks[blockIdx.x], 0); //~ block
}

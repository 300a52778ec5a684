// Compiled as two units, each of which gets a function of its own for the 64-bit division.
extern "C" {
static __device__ __noinline__ void publish(long *flag) {
#ifdef FIRST
  __threadfence_block();
#else
  __threadfence_system();
#endif
  flag[0] = flag[1] / flag[2];
}

#ifdef FIRST
__device__ void first(long *flag) { publish(flag); }
#else
__device__ void first(long *flag);
__global__ void both(long *flag) { first(flag), publish(flag + 3); }
__global__ void second(long *flag) { publish(flag); }
#endif
}

// See linked_main.cu.
__device__ __noinline__ void publish(int *flag) {
  __threadfence(); // the fence
  *static_cast<volatile int *>(flag) = 1;
}

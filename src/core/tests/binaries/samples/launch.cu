// Prints the return addresses that a launch sees, as linked in this program, and needs no driver.
#include <cstdio>
#include <dlfcn.h>
#include <execinfo.h>

#line 1 "/usr/include/runtime.h"
static cudaError_t print_stack() {
  void *stack[32];
  Dl_info own, found;
  dladdr(reinterpret_cast<void *>(print_stack), &own);
  for (int frame = 0, count = backtrace(stack, 32); frame < count; ++frame)
    if (dladdr(stack[frame], &found) && found.dli_fbase == own.dli_fbase)
      printf("%td ", static_cast<char *>(stack[frame]) - static_cast<char *>(own.dli_fbase));
  puts("");
  return cudaSuccess;
}

extern "C" __attribute__((noinline)) cudaError_t __wrap___cudaLaunchKernel() { return print_stack(); }
extern "C" cudaError_t __wrap___cudaPopCallConfiguration() { return cudaSuccess; }
extern "C" unsigned __wrap___cudaPushCallConfiguration() { return 0; }
#line 100 "/project/launch.cu"

__global__ void plain(int *data) { *data = 1; }
template <class T> __global__ void generic(T *data) { *data = 1; }

int main() {
  plain<<<1, 1>>>(nullptr);
  generic<float><<<1, 1>>>(nullptr);
}

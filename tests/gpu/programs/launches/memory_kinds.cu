// A system-scope lock in each kind of allocation. It may be narrowed only in the device's own memory.
#include "patterns.cuh"

constexpr size_t BYTES = 2 * sizeof(int);

template <class Fence> __device__ void add_under_lock(int *words, Fence fence) {
  while (atomicCAS_system(&words[0], 0, 1) != 0) {}
  fence();
  words[1] += 1;
  fence();
  atomicExch_system(&words[0], 0);
}

__global__ void in_pool(int *words) {
  add_under_lock(words, [] { __threadfence_system(); }); //~ gpu
}

__global__ void in_mapped_range(int *words) {
  add_under_lock(words, [] { __threadfence_system(); }); //~ gpu
}

__global__ void in_exported(int *words) {
  add_under_lock(words, [] { __threadfence_system(); }); //~ keep
}

__global__ void in_registered(int *words) {
  add_under_lock(words, [] { __threadfence_system(); }); //~ keep
}

void run(void (*kernel)(int *), void *words) {
  CUDA(cudaMemset(words, 0, BYTES));
  kernel<<<8, 1>>>((int *)words);
  int result[2];
  CUDA(cudaMemcpy(result, words, BYTES, cudaMemcpyDefault));
  REQUIRE_EQUAL(result[1], 8);
}

void *mapped_range() {
  CUmemAllocationProp properties{CU_MEM_ALLOCATION_TYPE_PINNED};
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
  CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  size_t bytes;
  CUmemGenericAllocationHandle handle;
  CUdeviceptr range;
  DRIVER(cuMemGetAllocationGranularity(&bytes, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
  DRIVER(cuMemCreate(&handle, bytes, &properties, 0));
  DRIVER(cuMemAddressReserve(&range, bytes, 0, 0, 0));
  DRIVER(cuMemMap(range, bytes, 0, handle, 0));
  DRIVER(cuMemSetAccess(range, bytes, &access, 1));
  return (void *)range;
}

int main() {
  void *words;
  CUDA(cudaMallocAsync(&words, BYTES, 0));
  run(in_pool, words);
  run(in_mapped_range, mapped_range());

  cudaIpcMemHandle_t handle;
  words = zeroed(2);
  CUDA(cudaIpcGetMemHandle(&handle, words));
  run(in_exported, words);

  alignas(4096) static char page[4096];
  CUDA(cudaHostRegister(page, sizeof page, cudaHostRegisterMapped));
  CUDA(cudaHostGetDevicePointer(&words, page, 0));
  run(in_registered, words);
  puts("ok");
}

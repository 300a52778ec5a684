// Blocks hand values on through a surface, whose addresses no recorder sees.
#include "checks.cuh"

__global__ void shift(cudaSurfaceObject_t surface, unsigned *arrived, int *out) {
  surf1Dwrite(int(blockIdx.x + 1), surface, blockIdx.x * sizeof(int));
  __threadfence();
  atomicAdd(arrived, 1);
  while (atomicAdd(arrived, 0) < gridDim.x) {}
  __threadfence();
  out[blockIdx.x] = surf1Dread<int>(surface, (blockIdx.x + 1) % BLOCKS * sizeof(int));
}

int main() {
  cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
  cudaResourceDesc resource{};
  resource.resType = cudaResourceTypeArray;
  CUDA(cudaMallocArray(&resource.res.array.array, &format, BLOCKS, 0, cudaArraySurfaceLoadStore));
  cudaSurfaceObject_t surface;
  CUDA(cudaCreateSurfaceObject(&surface, &resource));
  int *out = zeroed(BLOCKS);
  shift<<<BLOCKS, 1>>>(surface, zeroed<unsigned>(1), out);
  return expect(device_sum(out, BLOCKS), triangle(BLOCKS));
}

// For the cases with dependent launches.
#pragma once
#include "case.cuh"

// Launches a kernel that may start before the one ahead of it has ended.
template <class... Parameters, class... Arguments>
void launch_early(cudaStream_t stream, void (*kernel)(Parameters...), Arguments... arguments) {
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{BLOCKS, THREADS, 0, stream, &early, 1};
  CUDA(cudaLaunchKernelEx(&config, kernel, arguments...));
}

__device__ inline int own_cell() { return blockIdx.x * blockDim.x + threadIdx.x; }

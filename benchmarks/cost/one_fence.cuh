// Makes a kernel one that scope-advice records. Only the grid's first thread runs the fence, so the native
// time, by which the recorder's cost is divided, is that of the kernel without it.
#pragma once

__device__ inline void one_fence() {
  if ((blockIdx.x | blockIdx.y | threadIdx.x | threadIdx.y) == 0) __threadfence();
}

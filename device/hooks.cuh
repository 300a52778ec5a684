// The functions that an instrumented kernel has spliced in. `Recorder` is where their events go.
#pragma once
#include "shadow.cuh"

#define SA_HOOK(name, ...)                                                                                   \
  extern "C" __device__ void name(uint64_t arena, uint64_t geometry, uint32_t owner, uint32_t site,          \
                                  uint32_t slot, ##__VA_ARGS__)
#define SA_RECORDER Recorder({arena, {geometry}, owner, slot}, site)

extern "C" __device__ uint32_t sa_owner(uint32_t cluster_shape) { return own_code(cluster_shape); }

SA_HOOK(sa_access, uint64_t address, uint32_t width, uint32_t look_first) {
  SA_RECORDER.access(address, width, look_first);
}

SA_HOOK(sa_range, uint64_t address, uint32_t bytes) {
  uint32_t active = __activemask();
  SA_RECORDER.range(address, bytes);
  rejoin(active);
}

// Every lane of the warp calls this, and they share the rows.
SA_HOOK(sa_rows, uint64_t address, uint32_t row_bytes, uint32_t rows, uint64_t stride) {
  uint32_t active = __activemask();
#pragma unroll 1
  for (uint32_t row = lane_id(); row < rows; row += 32) SA_RECORDER.range(address + row * stride, row_bytes);
  rejoin(active);
}

SA_HOOK(sa_tensor, uint64_t map, int32_t x, int32_t y, int32_t z, int32_t w, int32_t v, uint32_t flags) {
  uint32_t active = __activemask();
  SA_RECORDER.tensor({reinterpret_cast<const uint32_t *>(map)}, {x, y, z, w, v}, flags);
  rejoin(active);
}

SA_HOOK(sa_count, uint32_t is_gpu_fence) {
  SA_RECORDER.count();
  if (is_gpu_fence) SA_RECORDER.fence();
}

// Once for each lane.
SA_HOOK(sa_add, uint64_t amount) { add_to_counter(arena, Geometry{geometry}.counter_shift(), slot, amount); }

SA_HOOK(sa_quiet) { SA_RECORDER.quiet(); }

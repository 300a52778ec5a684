// The hooks that record into the shadow.
#include "shadow.cuh"

struct Recorder : Shadow {
  SA_INLINE Recorder(Shadow shadow, uint32_t) : Shadow(shadow) {}

  SA_INLINE void tensor(TensorMap map, Coordinates corner, bool whole) const {
    resolve(map, corner, whole,
            [&](uint64_t address, uint64_t bytes, uint32_t by) { as(by).range(address, bytes); });
  }
};

#include "hooks.cuh"

// The hooks that record into the shadow.
#include "shadow.cuh"

struct Recorder : Shadow {
  SA_INLINE Recorder(Shadow shadow, uint32_t) : Shadow(shadow) {}

  SA_INLINE void fence() const {}
};

#include "hooks.cuh"

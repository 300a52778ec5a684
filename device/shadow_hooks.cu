// The hooks that record into the shadow.
#include "shadow.cuh"

struct Recorder : Shadow {
  SA_INLINE Recorder(Shadow shadow, uint32_t) : Shadow(shadow) {}

  // A box has many rows, and the thread that starts a copy is one that the others wait for. So the copy
  // goes into a log while there is room.
  SA_INLINE void tensor(TensorMap map, Coordinates at, uint32_t flags) const {
    SaArena *head = (SaArena *)__cvta_global_to_generic(arena);
    uint64_t capacity = head->setup.log_capacity,
             index = atomicAdd((unsigned long long *)&head->logged_copies, 1);
    if (index >= capacity) return mark_copy(map, at, flags, {0, 1});
    uint4 *entry = (uint4 *)(copy_log(arena, geometry) + index);
    for (uint32_t part = 0; part < 4; ++part) entry[part] = ((const uint4 *)map.words)[part];
    entry[4] = {uint32_t(at.x), uint32_t(at.y), uint32_t(at.z), uint32_t(at.w)};
    entry[5] = {uint32_t(at.v), slot, owner, flags};
  }

  SA_INLINE void fence() const {}
};

#include "hooks.cuh"

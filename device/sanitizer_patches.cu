// Callbacks that the Compute Sanitizer API patches into SASS. They feed the same shadow as a twin's hooks.
// Their data is the launch's arena, or null in a launch that is not recorded.
#include "shadow.cuh"

// Counts the instruction, and calls mark(shadow) if it has a class.
template <class Mark> SA_INLINE int observe(void *data, uint64_t pc, bool global, Mark mark) {
  if (!data) return 0;
  const SaSetup &setup = ((const SaArena *)data)->setup;
  Shadow shadow = {uint64_t(data), {setup.geometry}, 0, 0};
  uint64_t offset = pc - setup.code_address;
  SaInstruction instruction = {SA_NONE, SA_NONE};
  if (offset < setup.code_bytes)
    instruction = ((const SaInstruction *)setup.instructions)[offset / SA_INSTRUCTION_BYTES];
  shadow.slot = instruction.counter;
  if (shadow.slot != SA_NONE) shadow.count();
  shadow.slot = instruction.class_id;
  if (shadow.slot == SA_NONE) {
    if (global) or_into32(SA_FIELD(shadow.arena, trouble), SA_UNKNOWN_CODE);
  } else if (global) {
    mark(shadow.as(own_code(setup.cluster_shape)));
  } else {
    shadow.quiet();
  }
  return 0;
}

SA_INLINE int observe_elsewhere(void *data, uint64_t pc) {
  return observe(data, pc, false, [](Shadow) {});
}

SA_INLINE int observe_range(void *data, uint64_t pc, uint64_t address, uint32_t bytes) {
  return observe(data, pc, true, [&](Shadow shadow) { shadow.range(address, bytes); });
}

#define SA_PATCH extern "C" __device__ __noinline__ int

SA_PATCH sa_enter(void *data, uint64_t) {
  uint64_t trouble = SA_FIELD(uint64_t(data), trouble);
  if (data && threadIdx.x == 0 && !(load_cached32(trouble) & SA_PATCHES_RAN))
    or_into32(trouble, SA_PATCHES_RAN);
  return 0;
}

// One callback serves all spaces. With several on one generic instruction, the patched kernel faults.
SA_PATCH sa_memory(void *data, uint64_t pc, void *pointer, uint32_t width, uint32_t flags, const void *) {
  constexpr uint32_t READS = 1, PREFETCH = 8;
  if (flags & PREFETCH) return 0;
  // Shared memory comes as a generic address, or as a block's rank above an offset.
  constexpr uint64_t SHARED_BITS = 0xff03ffff;
  uint64_t address = uint64_t(pointer);
  bool global = (address & ~SHARED_BITS) != 0 && __isGlobal(pointer);
  return observe(data, pc, global, [&](Shadow shadow) { shadow.access(address, width, flags & READS); });
}

SA_PATCH sa_barrier(void *data, uint64_t pc, uint32_t, uint32_t, uint32_t) {
  return observe_elsewhere(data, pc);
}

SA_PATCH sa_async_copy(void *data, uint64_t pc, void *source, uint32_t, uint32_t bytes) {
  return observe_range(data, pc, uint64_t(source), source ? bytes : 0);
}

SA_PATCH sa_bulk_load(void *data, uint64_t pc, uint64_t source, uint32_t, uint32_t, uint32_t size, uint32_t) {
  return observe_range(data, pc, source, (size & 0xffff) * 16);
}

SA_PATCH sa_bulk_store(void *data, uint64_t pc, uint64_t target, uint32_t, uint32_t blocks) {
  return observe_range(data, pc, target, blocks * 16);
}

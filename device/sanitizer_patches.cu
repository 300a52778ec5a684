// Callbacks that the Compute Sanitizer API patches into SASS. They feed the same shadow as a twin's hooks.
// Their data is the launch's arena, or null in a launch that is not recorded.
#include "shadow.cuh"

// Counts the instruction. For one that touches global memory, calls mark(shadow).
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
  if (!global) return 0;
  shadow.slot = instruction.class_id;
  if (shadow.slot == SA_NONE)
    or_into32(SA_FIELD(shadow.arena, trouble), SA_UNKNOWN_CODE);
  else
    mark(shadow.as(own_code(setup.cluster_shape)));
  return 0;
}

SA_INLINE int observe_range(void *data, uint64_t pc, uint64_t address, uint32_t bytes) {
  return observe(data, pc, true, [&](Shadow shadow) { shadow.range(address, bytes); });
}

#define SA_PATCH extern "C" __device__ __noinline__ int

SA_PATCH sa_global(void *data, uint64_t pc, void *address, uint32_t width, uint32_t flags, const void *) {
  constexpr uint32_t READS = 1, PREFETCH = 8;
  if (flags & PREFETCH) return 0;
  return observe(data, pc, true,
                 [&](Shadow shadow) { shadow.access(uint64_t(address), width, flags & READS); });
}

SA_PATCH sa_barrier(void *data, uint64_t pc, uint32_t, uint32_t, uint32_t) {
  return observe(data, pc, false, [](Shadow) {});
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

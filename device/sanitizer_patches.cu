// Callbacks that the Compute Sanitizer API patches into SASS. They feed the same shadow as a twin's hooks.
// Their data is the launch's arena, or null in a launch that is not recorded. The host gives SASS strips
// in the first plane alone.
#include "thrifty.cuh"

// SA_NONE twice, for code outside the kernel's own.
SA_INLINE SaInstruction instruction_at(uint64_t arena, uint64_t pc) {
  uint64_t offset = pc - load_cached(SA_SETUP(arena, code_address));
  uint64_t both = ~uint64_t(0);
  if (offset < load_cached32(SA_SETUP(arena, code_bytes)))
    both = load_cached(load_cached(SA_SETUP(arena, instructions)) +
                       uint32_t(offset) / SA_INSTRUCTION_BYTES * sizeof(SaInstruction));
  return {uint32_t(both), uint32_t(both >> 32)};
}

// Counts the instruction, and returns its class.
SA_INLINE uint32_t count(uint64_t arena, uint64_t pc) {
  SaInstruction instruction = instruction_at(arena, pc);
  if (instruction.counter != SA_NONE) Shadow{arena, geometry_of(arena), 0, instruction.counter}.count();
  return instruction.class_id;
}

// An instruction that touches global memory must have a class.
SA_INLINE bool is_known(uint64_t arena, uint32_t class_id) {
  if (class_id == SA_NONE) or_into32(SA_FIELD(arena, trouble), SA_UNKNOWN_CODE);
  return class_id != SA_NONE;
}

SA_INLINE int observe(uint64_t arena, uint64_t pc, uint64_t address, uint32_t size) {
  if (!arena) return 0;
  SaInstruction instruction = instruction_at(arena, pc);
  if (is_known(arena, instruction.class_id)) mark_thriftily(arena, address, Access::of(instruction, size));
  return 0;
}

SA_INLINE int observe_range(uint64_t arena, uint64_t pc, uint64_t address, uint32_t bytes) {
  if (!arena) return 0;
  uint32_t class_id = count(arena, pc);
  if (is_known(arena, class_id))
    Shadow{arena, geometry_of(arena), owner_in(arena), class_id}.range(address, bytes);
  return 0;
}

#define SA_PATCH extern "C" __device__ __noinline__ int

SA_PATCH sa_global(uint64_t arena, uint64_t pc, uint64_t address, uint32_t width, uint32_t flags,
                   const void *) {
  constexpr uint32_t READ = 1, PREFETCH = 8;
  if (flags & PREFETCH) return 0;
  return observe(arena, pc, address,
                 width == 4 && !(flags & READ) ? Access::STORED_WORD : Access::size_of(width));
}

SA_PATCH sa_barrier(uint64_t arena, uint64_t pc, uint32_t, uint32_t, uint32_t) {
  if (arena) count(arena, pc);
  return 0;
}

SA_PATCH sa_async_copy(uint64_t arena, uint64_t pc, uint64_t source, uint32_t, uint32_t bytes) {
  return observe(arena, pc, source, source ? Access::size_of(bytes) : Access::NOTHING);
}

SA_PATCH sa_bulk_load(uint64_t arena, uint64_t pc, uint64_t source, uint32_t, uint32_t, uint32_t size,
                      uint32_t) {
  return observe_range(arena, pc, source, (size & 0xffff) * 16);
}

SA_PATCH sa_bulk_store(uint64_t arena, uint64_t pc, uint64_t target, uint32_t, uint32_t blocks) {
  return observe_range(arena, pc, target, blocks * 16);
}

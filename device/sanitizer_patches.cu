// Callbacks that the Compute Sanitizer API patches into SASS. They feed the same shadow as an instrumented
// kernel's hooks. Their data is the launch's arena, or null in a launch that is not recorded. The host gives
// SASS direct ranges in the first bank alone.
#include "thrifty.cuh"

// Code outside the kernel's own has neither a class nor a counter.
SA_INLINE Instruction instruction_at(uint64_t arena, uint64_t pc) {
  uint64_t offset = pc - load_cached(SA_SETUP(arena, code_address));
  // The first direct range has no effect here. Loading it now brings it into the L1 cache along with the
  // rest.
  uint32_t no_limit = load_cached32(SA_SETUP(arena, direct_ranges[0].line_chunks)) | 1u << 31;
  uint32_t bytes = min(load_cached32(SA_SETUP(arena, code_bytes)), no_limit);
  uint64_t table = load_cached(SA_SETUP(arena, instructions));
  uint64_t entry = table + uint32_t(offset) / SA_INSTRUCTION_BYTES * sizeof(SaInstruction);
  return {offset < bytes ? load_cached32(entry) : ~0u};
}

SA_INLINE Instruction count(uint64_t arena, uint64_t pc) {
  Instruction instruction = instruction_at(arena, pc);
  if (instruction.counter() != SA_ABSENT) Shadow{arena, geometry_of(arena), 0, instruction.counter()}.count();
  return instruction;
}

SA_INLINE int observe(uint64_t arena, uint64_t pc, uint64_t address, Size size) {
  if (arena) mark_thriftily(arena, pc, address, size, instruction_at(arena, pc));
  return 0;
}

SA_INLINE int observe_range(uint64_t arena, uint64_t pc, uint64_t address, uint32_t bytes) {
  if (!arena) return 0;
  Instruction instruction = count(arena, pc);
  if (is_known(arena, instruction))
    Shadow{arena, geometry_of(arena), owner_in(arena), instruction.class_id()}.range(address, bytes);
  return 0;
}

// The low half counts 16-byte pieces. The high half is a mask of blocks or of bytes.
SA_INLINE uint32_t bulk_bytes(uint32_t mask_and_size) { return (mask_and_size & 0xffff) * 16; }

#define SA_PATCH extern "C" __device__ __noinline__ int

SA_PATCH sa_block_enter(uint64_t arena, uint64_t) {
  if (arena && !(blockIdx.x | blockIdx.y | blockIdx.z | threadIdx.x))
    or_into32(SA_FIELD(arena, trouble), SA_PATCHES_RAN);
  return 0;
}

SA_PATCH sa_global(uint64_t arena, uint64_t pc, uint64_t address, uint32_t width, uint32_t flags,
                   const void *) {
  constexpr uint32_t READ = 1, PREFETCH = 8;
  if (flags & PREFETCH) return 0;
  return observe(arena, pc, address, width == 4 && !(flags & READ) ? STORED_WORD : size_of(width));
}

SA_PATCH sa_barrier(uint64_t arena, uint64_t pc, uint32_t, uint32_t, uint32_t) {
  if (arena) count(arena, pc);
  return 0;
}

// Only a call through a pointer has a class, and only the start of a function or a subroutine is a target.
SA_PATCH sa_call(uint64_t arena, uint64_t pc, uint64_t target, uint32_t) {
  if (arena && instruction_at(arena, pc).class_id() != SA_ABSENT &&
      count(arena, target).counter() == SA_ABSENT)
    or_into32(SA_FIELD(arena, trouble), SA_UNKNOWN_CODE);
  return 0;
}

SA_PATCH sa_async_copy(uint64_t arena, uint64_t pc, uint64_t source, uint32_t, uint32_t bytes) {
  // A copy that fills up with zeros keeps their number in the address's low bits.
  uint32_t whole = bytes > 8 ? 16 : bytes > 4 ? 8 : 4;
  return observe(arena, pc, source & ~uint64_t(whole - 1), source ? size_of(whole) : NOTHING);
}

SA_PATCH sa_bulk_load(uint64_t arena, uint64_t pc, uint64_t source, uint32_t, uint32_t, uint32_t size,
                      uint32_t) {
  return observe_range(arena, pc, source, bulk_bytes(size));
}

SA_PATCH sa_bulk_store(uint64_t arena, uint64_t pc, uint64_t target, uint32_t, uint32_t size) {
  return observe_range(arena, pc, target, bulk_bytes(size));
}

// Only newer libraries call this. `mode` is 0 for a plain box.
SA_PATCH sa_tensor_load(uint64_t arena, uint64_t pc, const uint32_t *map, uint32_t, uint32_t, int32_t x,
                        int32_t y, int32_t z, int32_t w, int32_t v, uint32_t, uint32_t, uint32_t,
                        uint32_t mode) {
  if (!arena) return 0;
  Instruction instruction = count(arena, pc);
  if (is_known(arena, instruction))
    Shadow{arena, geometry_of(arena), owner_in(arena), instruction.class_id()}.tensor(
        {map}, {x, y, z, w, v}, mode ? SA_TENSOR_WHOLE : 0);
  return 0;
}

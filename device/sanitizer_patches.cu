// Callbacks that the Compute Sanitizer API patches into SASS. They feed the same shadow as a twin's hooks.
// Their data is the launch's arena, or null in a launch that is not recorded.
#include "shadow.cuh"

SA_INLINE const SaSetup &setup_of(void *data) { return ((const SaArena *)data)->setup; }

// Counts the instruction, and returns its class.
SA_INLINE uint32_t count(void *data, uint64_t pc) {
  const SaSetup &setup = setup_of(data);
  uint64_t offset = pc - setup.code_address;
  if (offset >= setup.code_bytes) return SA_NONE;
  SaInstruction instruction = ((const SaInstruction *)setup.instructions)[offset / SA_INSTRUCTION_BYTES];
  if (instruction.counter != SA_NONE)
    Shadow{uint64_t(data), {setup.geometry}, 0, instruction.counter}.count();
  return instruction.class_id;
}

// As `count`, for an instruction that touches global memory and so must have a class.
SA_INLINE uint32_t count_access(void *data, uint64_t pc) {
  uint32_t class_id = count(data, pc);
  if (class_id == SA_NONE) or_into32(SA_FIELD(uint64_t(data), trouble), SA_UNKNOWN_CODE);
  return class_id;
}

SA_INLINE Shadow shadow_for(void *data, uint32_t class_id) {
  return {uint64_t(data), {setup_of(data).geometry}, own_code(setup_of(data).cluster_shape), class_id};
}

SA_INLINE int observe_range(void *data, uint64_t pc, uint64_t address, uint32_t bytes) {
  uint32_t class_id = data ? count_access(data, pc) : SA_NONE;
  if (class_id != SA_NONE) shadow_for(data, class_id).range(address, bytes);
  return 0;
}

#define SA_PATCH extern "C" __device__ __noinline__ int

// A patch has few registers, and saving more is much of its cost. So this is `Shadow::access` with less
// held at a time, and it looks for lines only in a whole warp.
SA_PATCH sa_global(void *data, uint64_t pc, void *pointer, uint32_t width, uint32_t flags, const void *) {
  constexpr uint32_t PREFETCH = 8, WHOLE_WARP = 0xffffffff;
  if (!data || flags & PREFETCH) return 0;
  uint64_t address = uint64_t(pointer);
  uint32_t class_id = count_access(data, pc), chunk;
  if (class_id == SA_NONE) return 0;
  // None stands for a line.
  uint32_t words = (width + 3) / 4;
  if (width >= 4 && __activemask() == WHOLE_WARP) {
    uint64_t start = (address - lane_id() * width) ^ uint64_t(class_id) << 51;
    int agree;
    __match_all_sync(WHOLE_WARP, start, &agree);
    if (agree && start % 128 == 0) words = 0;
  }
  if (words == 0 && address % 128 != 0) return 0;
#pragma unroll 1
  for (;; words = 0) {
    Shadow shadow = {uint64_t(data), {setup_of(data).geometry}, 0, class_id};
    chunk = take_chunk(shadow.arena, shadow.probe(address, words == 0),
                       words == 0 ? SA_LINES_FULL : SA_WORDS_FULL);
    if (chunk != SA_NONE) break;
    if (words == 0) return 0;
  }
  Shadow shadow = shadow_for(data, class_id);
  if (words == 0)
    or_into(shadow.cell(chunk, address, true), shadow.bits());
  else
    shadow.mark_words(chunk, address, words, true);
  return 0;
}

SA_PATCH sa_barrier(void *data, uint64_t pc, uint32_t, uint32_t, uint32_t) {
  if (data) count(data, pc);
  return 0;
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

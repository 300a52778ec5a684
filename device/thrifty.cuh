// Marks an access with as few registers as can be, for the Compute Sanitizer's callbacks. A callback has 14,
// and each that it saves beyond them adds to the cost of every call. So this code holds little at a time, and
// loads again what it could have kept. Its loads are strong ones, which `ptxas` leaves where they are.
#pragma once
#include "shadow.cuh"

// An SaInstruction in one register. Loading it often misses the L1 cache, so it is used as late as can be.
struct Instruction {
  uint32_t packed;

  static_assert(SA_MAX_BANKS * SA_CLASSES_PER_BANK < SA_ABSENT && SA_COUNTER_CELLS < SA_ABSENT);

  SA_INLINE uint32_t class_id() const { return packed & 0xffff; }
  SA_INLINE uint32_t bank() const { return class_id() / SA_CLASSES_PER_BANK; }
  SA_INLINE uint32_t counter() const { return packed >> 16; }
  SA_INLINE Instruction uncounted() const { return {packed | uint32_t(SA_ABSENT) << 16}; }
};

// What a lane marks. Any value without a name is the log2 of its words.
enum Size : uint32_t {
  STORED_WORD = 4,
  PART_OF_WORD,
  NOTHING,
  // On behalf of all the lanes that cover it.
  WHOLE_LINE,
  // In place of the lane's own words.
  LINE_AROUND,
};

// `bytes` is a power of two up to 32.
SA_INLINE Size size_of(uint32_t bytes) { return bytes < 4 ? PART_OF_WORD : Size(bytes / 8 - bytes / 32); }

SA_INLINE uint32_t log_words(Size size) { return size < STORED_WORD ? size : 0; }

SA_INLINE bool is_line(Size size) { return size >= WHOLE_LINE; }

SA_INLINE Geometry geometry_of(uint64_t arena) { return {load_cached(SA_SETUP(arena, geometry))}; }

// The same as `own_code`, with no division.
SA_INLINE uint32_t owner_in(uint64_t arena) {
  if (!load_cached16(SA_SETUP(arena, has_clusters))) return own_code(0);
  uint32_t number = 0;
  auto add = [&](uint32_t axis, uint32_t block) {
    // The top bit is zero. It makes each axis wait for the last.
    uint64_t factors = SA_SETUP(arena, axes) + (axis + (number >> 31)) * sizeof(SaAxis);
    uint32_t cluster = __umulhi(2 * block, load_cached32(factors + offsetof(SaAxis, reciprocal)));
    number += block * load_cached32(factors + offsetof(SaAxis, per_block)) +
              cluster * load_cached32(factors + offsetof(SaAxis, per_cluster));
  };
  add(0, blockIdx.x), add(1, blockIdx.y), add(2, blockIdx.z);
  return cluster_owner(number >> SA_RANK_BITS, number % (1 << SA_RANK_BITS));
}

// Leaves the count to the first of the `active` lanes, and a line that lanes cover together to the first of
// them.
SA_INLINE void join_lanes(uint32_t active, uint32_t pc, uint64_t address, Size &size,
                          Instruction &instruction) {
  // Lanes that met here by different instructions act alone.
  int together;
  __match_all_sync(active, address >> 32 << 32 | pc | size, &together);
  uint32_t first = lane_id() & ~(31 >> log_words(size));
  uint32_t start = uint32_t(address) - ((lane_id() - first) << SA_WORD_SHIFT << log_words(size));
  uint32_t agree = __ballot_sync(active, together & (start == (__shfl_sync(active, start, first) & ~127u)));
  if (size <= STORED_WORD && ~agree >> first << (32 - (32 >> log_words(size))) == 0)
    size = address % 128 == 0 ? WHOLE_LINE : NOTHING;
  if (together && lane_id() != __ffs(active) - 1) instruction = instruction.uncounted();
}

// An arena starts on a multiple of a chunk's bytes, so its own address serves to step through the direct
// ranges.
SA_INLINE uint32_t chunk_in_direct_ranges(uint64_t &arena, uint64_t address, Size size) {
  uint32_t bias = SA_NONE;
#pragma unroll 1
  do {
    uint32_t pages = load_cached32(SA_SETUP(arena, direct_ranges[0].line_chunks));
    if ((address - load_cached(SA_SETUP(arena, direct_ranges[0].base))) >> page_shift(true) < pages) {
      bias = is_line(size) ? load_cached32(SA_SETUP(arena, direct_ranges[0].line_bias))
                           : load_cached32(SA_SETUP(arena, direct_ranges[0].word_bias));
      break;
    }
    if (pages == 0) break;
    arena += sizeof(SaDirectRange);
  } while (arena % SA_CHUNK_BYTES < sizeof(SaSetup::direct_ranges));
  arena -= arena % SA_CHUNK_BYTES;
  if (bias == SA_NONE) return SA_NONE;
  uint32_t word = uint32_t(address >> SA_WORD_SHIFT) + bias;
  return load_cached32(SA_SETUP(arena, first_direct_chunk)) +
         (word >> (is_line(size) ? SPAN_SHIFT + SA_CHUNK_SHIFT : SA_CHUNK_SHIFT));
}

// As in `Shadow::mark`. The arguments wait in local memory, which costs only the accesses that come here.
SA_INLINE uint32_t chunk_in_tables(uint64_t arena, uint64_t &address, Size &size, Instruction &instruction) {
  enum { LOW, HIGH, SIZE, INSTRUCTION, HASH, TRIES, CHUNK, TAG_LOW, TAG_HIGH, COUNT };
  // With a known index, `ptxas` would move them back into registers.
  volatile uint32_t stash[2 * COUNT], *kept = stash + address % 2 * COUNT;
  kept[LOW] = address, kept[HIGH] = address >> 32, kept[TRIES] = 0;
  kept[SIZE] = size, kept[INSTRUCTION] = instruction.packed;
#pragma unroll 1
  for (;;) {
    size = Size(kept[SIZE]);
    uint64_t page = (uint64_t(kept[HIGH]) << 32 | kept[LOW]) >> page_shift(is_line(size));
    Probe probe(geometry_of(arena), is_line(size), page, Instruction{kept[INSTRUCTION]}.bank());
    kept[TAG_LOW] = probe.tag, kept[TAG_HIGH] = probe.tag >> 32;
    if (kept[TRIES] != 0) probe.hash = kept[HASH];
    uint32_t chunk = kept[CHUNK] = probe.next();
    kept[HASH] = probe.hash;
    if (try_chunk(arena, chunk, uint64_t(kept[TAG_HIGH]) << 32 | kept[TAG_LOW])) break;
    size = Size(kept[SIZE]);
    uint32_t tries = kept[TRIES] = kept[TRIES] + 1;
    if (!is_full(arena, tries, is_line(size) ? SA_LINES_FULL : SA_WORDS_FULL)) continue;
    kept[CHUNK] = SA_NONE;
    if (is_line(size)) break;
    kept[SIZE] = LINE_AROUND, kept[TRIES] = 0;
  }
  address = kept[LOW], size = Size(kept[SIZE]), instruction = {kept[INSTRUCTION]};
  return kept[CHUNK];
}

SA_INLINE uint64_t own_cell(uint64_t arena, uint32_t chunk, uint32_t address, Size size) {
  return cell_in(arena, chunk, address, is_line(size));
}

// Some of the bits of the first cell. The first lanes of whole lines are few, and need no look.
SA_INLINE uint64_t look(uint64_t arena, uint32_t chunk, uint32_t address, Size size) {
  bool is_blind = size == STORED_WORD || size == WHOLE_LINE;
  return is_blind ? 0 : load_cached(own_cell(arena, chunk, address, size));
}

// Returns whether it had to.
SA_INLINE bool or_into_cells(uint64_t cell, Size size, uint64_t seen, uint64_t bits) {
  uint32_t cells = 1 << log_words(size);
#pragma unroll 1
  for (; (seen & bits) == bits; seen = load_cached(cell += 8))
    if (--cells == 0) return false;
  or_into_words(cell, cells, bits);
  return true;
}

// Returns false if the direct ranges have no cell for it.
SA_INLINE bool mark_in_direct_ranges(uint64_t &arena, uint64_t address, Size size, Instruction instruction) {
  uint32_t chunk = chunk_in_direct_ranges(arena, address, size);
  if (chunk == SA_NONE) return false;
  uint64_t seen = look(arena, chunk, address, size);
  uint64_t bits = cell_bits(instruction.class_id(), owner_in(arena));
  if (instruction.bank() != 0) return false;
  if (or_into_cells(own_cell(arena, chunk, address, size), size, seen, bits) && !is_line(size))
    mark_touched(arena, chunk);
  return true;
}

// An instruction that touches global memory must have a class.
SA_INLINE bool is_known(uint64_t arena, Instruction instruction) {
  if (instruction.class_id() == SA_ABSENT) or_into32(SA_FIELD(arena, trouble), SA_UNKNOWN_CODE);
  return instruction.class_id() != SA_ABSENT;
}

// One lane's access, which is aligned to its size.
SA_INLINE void mark_thriftily(uint64_t arena, uint32_t pc, uint64_t address, Size size,
                              Instruction instruction) {
  // A lone lane often holds a lock or passes a flag on, so its time is the kernel's.
  if (uint32_t active = __activemask(); active & (active - 1)) {
    join_lanes(active, pc, address, size, instruction);
    uint32_t line_classes = load_cached32(SA_SETUP(arena, line_classes));
    if (size < NOTHING && __funnelshift_rc(line_classes, 0, instruction.class_id()) & 1) size = LINE_AROUND;
  }
  if (size != NOTHING && !mark_in_direct_ranges(arena, address, size, instruction) &&
      is_known(arena, instruction)) {
    uint32_t chunk = chunk_in_tables(arena, address, size, instruction);
    if (chunk != SA_NONE) {
      uint64_t bits = cell_bits(instruction.class_id(), owner_in(arena));
      uint64_t seen = look(arena, chunk, address, size);
      or_into_cells(own_cell(arena, chunk, address, size), size, seen, bits);
    }
  }
  if (instruction.counter() != SA_ABSENT)
    add_to_counter(arena, load_cached16(SA_SETUP(arena, counter_shift)), instruction.counter());
}

// Marks an access with as few registers as can be, for the Compute Sanitizer's callbacks. A callback has 14,
// and each that it saves beyond them adds to the cost of every call. So this code holds little at a time, and
// loads again what it could have kept. Its loads are strong ones, which `ptxas` leaves where they are.
#pragma once
#include "shadow.cuh"
#include "strips.cuh"

#define SA_SETUP(arena, field) SA_FIELD(arena, setup.field)

// All but the address of one access, in one register: its counter, its class and its size.
struct Access {
  uint32_t packed;

  static constexpr uint32_t SIZE_BITS = 3, CLASS_BITS = 13, NO_COUNTER = 0xffff;
  // Any other size is the log2 of its words. A stored word gets no look at its cell.
  static constexpr uint32_t STORED_WORD = 4, LINE = 5, PART_OF_WORD = 6, NOTHING = 7;
  static_assert(SA_MAX_PLANES * SA_CLASSES_PER_PLANE <= 1 << CLASS_BITS && SA_COUNTER_CELLS < NO_COUNTER);

  // `bytes` is a power of two up to 32.
  static SA_INLINE uint32_t size_of(uint32_t bytes) {
    return bytes < 4 ? PART_OF_WORD : __ffs(bytes) - 1 - SA_WORD_SHIFT;
  }

  static SA_INLINE Access of(SaInstruction instruction, uint32_t size) {
    return {(instruction.counter << CLASS_BITS | instruction.class_id) << SIZE_BITS | size};
  }

  SA_INLINE uint32_t log_words() const { return size() < STORED_WORD ? size() : 0; }
  SA_INLINE uint32_t size() const { return packed % (1 << SIZE_BITS); }
  SA_INLINE uint32_t class_id() const { return (packed >> SIZE_BITS) % (1 << CLASS_BITS); }
  SA_INLINE uint32_t plane() const { return class_id() / SA_CLASSES_PER_PLANE; }
  SA_INLINE uint32_t counter() const { return packed >> (SIZE_BITS + CLASS_BITS); }
  SA_INLINE bool is_line() const { return size() == LINE; }
  SA_INLINE Access resized(uint32_t size) const { return {packed >> SIZE_BITS << SIZE_BITS | size}; }
};

SA_INLINE Geometry geometry_of(uint64_t arena) { return {load_cached(SA_SETUP(arena, geometry))}; }

// The same as `own_code`, with no division.
SA_INLINE uint32_t owner_in(uint64_t arena) {
  if (load_cached32(SA_SETUP(arena, cluster_shape)) == 0) return own_code(0);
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

// Counts the access once for its warp, and leaves a line that lanes cover together to the first of them.
SA_INLINE Access join_lanes(uint64_t arena, uint64_t address, Access access) {
  // Lanes that met here by different instructions act alone.
  uint32_t active = __activemask();
  int together;
  __match_all_sync(active, address >> 32 << 32 | access.packed, &together);
  uint32_t first = lane_id() & ~(31 >> access.log_words());
  uint32_t start = uint32_t(address) - ((lane_id() - first) << SA_WORD_SHIFT << access.log_words());
  uint32_t agree = __ballot_sync(active, together && start == (__shfl_sync(active, start, first) & ~127u));
  if (access.size() < Access::LINE && ~agree >> first << (32 - (32 >> access.log_words())) == 0)
    access = access.resized(address % 128 == 0 ? Access::LINE : Access::NOTHING);
  if (access.counter() != Access::NO_COUNTER && (!together || lane_id() == __ffs(active) - 1))
    add_to_counter(arena, load_cached32(SA_SETUP(arena, counter_shift)), access.counter());
  return access;
}

// An arena starts on a multiple of a chunk's bytes, so its own address serves to step through the strips.
SA_INLINE uint32_t chunk_in_strips(uint64_t &arena, uint64_t address, Access access) {
  uint32_t bias = SA_NONE;
#pragma unroll 1
  do {
    uint32_t pages = load_cached32(SA_SETUP(arena, strips[0].line_chunks));
    if ((address - load_cached(SA_SETUP(arena, strips[0].base))) >> page_shift(true) < pages) {
      bias = access.is_line() ? load_cached32(SA_SETUP(arena, strips[0].line_bias))
                              : load_cached32(SA_SETUP(arena, strips[0].word_bias));
      break;
    }
    if (pages == 0) break;
    arena += sizeof(SaStrip);
  } while (arena % SA_CHUNK_BYTES < sizeof(SaSetup::strips));
  arena -= arena % SA_CHUNK_BYTES;
  if (bias == SA_NONE) return SA_NONE;
  uint32_t word = uint32_t(address >> SA_WORD_SHIFT) + bias;
  return load_cached32(SA_SETUP(arena, first_strip_chunk)) +
         (word >> (access.is_line() ? SPAN_SHIFT + SA_CHUNK_SHIFT : SA_CHUNK_SHIFT));
}

// As in `Shadow::mark`. The arguments wait in local memory, which costs only the accesses that come here.
SA_INLINE uint32_t chunk_in_tables(uint64_t arena, uint64_t &address, Access &access) {
  enum { LOW, HIGH, ACCESS, HASH, TRIES, CHUNK, COUNT };
  // With a known index, `ptxas` would move them back into registers.
  volatile uint32_t stash[2 * COUNT], *kept = stash + address % 2 * COUNT;
  kept[LOW] = address, kept[HIGH] = address >> 32, kept[ACCESS] = access.packed, kept[TRIES] = 0;
#pragma unroll 1
  for (;;) {
    access = {kept[ACCESS]};
    uint64_t page = (uint64_t(kept[HIGH]) << 32 | kept[LOW]) >> page_shift(access.is_line());
    Probe probe(geometry_of(arena), access.is_line(), page, access.plane());
    if (kept[TRIES] != 0) probe.hash = kept[HASH];
    uint32_t chunk = kept[CHUNK] = probe.next();
    kept[HASH] = probe.hash;
    if (try_chunk(arena, chunk, probe.tag)) break;
    access = {kept[ACCESS]};
    uint32_t tries = kept[TRIES] = kept[TRIES] + 1;
    if (!is_full(arena, tries, access.is_line() ? SA_LINES_FULL : SA_WORDS_FULL)) continue;
    if (access.is_line()) return SA_NONE;
    kept[ACCESS] = access.resized(Access::LINE).packed, kept[TRIES] = 0;
  }
  address = kept[LOW], access = {kept[ACCESS]};
  return kept[CHUNK];
}

// Only the address's low half counts.
SA_INLINE void mark_in_chunk(uint64_t arena, uint32_t chunk, uint32_t address, Access access) {
  uint64_t bits = cell_bits(access.class_id(), owner_in(arena)), cell = chunk_address(arena, chunk);
  if (access.is_line()) return or_into(cell + (address >> SA_LINE_SHIFT) % SA_CHUNK_CELLS * 8, bits);
  cell += (address >> SA_WORD_SHIFT) % SA_CHUNK_CELLS * 8;
  uint32_t words = 1 << access.log_words();
#pragma unroll 1
  for (; access.size() != Access::STORED_WORD && (load_cached(cell) & bits) == bits; cell += 8)
    if (--words == 0) return;
  or_into_words(cell, words, bits, false);
  if (chunk >= load_cached32(SA_SETUP(arena, first_strip_chunk))) mark_touched(arena, chunk);
}

// One lane's access, which is aligned to its size.
SA_INLINE void mark_thriftily(uint64_t arena, uint64_t address, Access access) {
  access = join_lanes(arena, address, access);
  if (access.size() == Access::NOTHING) return;
  uint32_t chunk = access.plane() == 0 ? chunk_in_strips(arena, address, access) : SA_NONE;
  if (chunk == SA_NONE) chunk = chunk_in_tables(arena, address, access);
  if (chunk != SA_NONE) mark_in_chunk(arena, chunk, address, access);
}

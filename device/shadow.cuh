// Marks accesses in the shadow. An access only ever ORs into a cell. When memory runs out a word falls
// back on its line's cell and looks more shared; nothing is dropped without raising `trouble`.
#pragma once
#include "direct.cuh"
#include "tensor.h"

SA_INLINE uint64_t cell_bits(uint32_t class_id, uint32_t owner) {
  return uint64_t(1u << class_id % SA_CLASSES_PER_BANK) << 32 | owner;
}

// Whether this lane and its neighbours together cover the line of its address. All `active` lanes call it.
SA_INLINE bool covers_line(uint32_t active, uint64_t address, uint32_t width, uint32_t class_id) {
  uint32_t lanes = width <= 4 ? 32 : width == 8 ? 16 : width == 16 ? 8 : 4;
  uint32_t place = lanes == 32 ? lane_id() : lane_id() & (lanes - 1), first = lane_id() - place;
  uint32_t start = uint32_t(address) - place * width;
  // Lanes that met in a callee by different calls have different classes.
  uint32_t high = uint32_t(address >> 32) ^ class_id << 19;
  bool agrees = (width >= 4) & (start % 128 == 0) & (start == __shfl_sync(active, start, first)) &
                (high == __shfl_sync(active, high, first));
  return (~__ballot_sync(active, agrees) >> first & 0xffffffffu >> (32 - lanes)) == 0;
}

SA_INLINE void or_into_words(uint64_t cell, uint32_t words, uint64_t bits) {
#pragma unroll 1
  do or_into(cell, bits), cell += 8;
  while (--words);
}

SA_INLINE bool have_bits(uint64_t cell, uint32_t words, uint64_t bits) {
  uint64_t seen = load_weak(cell);
#pragma unroll 1
  for (uint32_t word = 1; word < words; ++word) seen &= load_weak(cell + word * 8);
  return (seen & bits) == bits;
}

struct Shadow {
  uint64_t arena;
  Geometry geometry;
  uint32_t owner;
  // A class, or a counter.
  uint32_t slot;

  SA_INLINE uint64_t bits() const { return cell_bits(slot, owner); }

  // Marks a whole line, or `words` words within one. The program's kernel must spare the registers that this
  // takes, and at full occupancy spills its own values for them.
  SA_INLINE void mark(uint64_t address, bool line, uint32_t words, bool look_first) const {
    uint32_t chunk = search_direct_ranges(arena, address, line, slot / SA_CLASSES_PER_BANK);
    bool needs_tag = chunk != SA_NONE && !line;
    if (chunk == SA_NONE) chunk = take_chunk_in_step(arena, address, line, slot);
    if (chunk == SA_NONE) return;
    uint64_t cell = cell_in(arena, chunk, address, line);
    // One OR for a line costs less than waiting for a look.
    if (look_first && !line && have_bits(cell, words, bits())) return;
    or_into_words(cell, line ? 1 : words, bits());
    if (needs_tag) mark_touched(arena, chunk);
  }

  // One lane's access. Neighbouring lanes that together cover a line mark it once.
  SA_INLINE void access(uint64_t address, uint32_t width, bool look_first) const {
    uint32_t active = __activemask();
    bool line = width >= 4 && covers_line(active, address, width, slot);
    if (!line || uint32_t(address) % 128 == 0) mark(address, line, (width + 3) / 4, look_first);
    rejoin(active);
  }

  SA_INLINE void range(uint64_t address, uint64_t bytes) const {
    if (bytes == 0) return;
    uint64_t end = (address + bytes + 3) & ~uint64_t(3);
    address &= ~uint64_t(3);
#pragma unroll 1
    while (address < end) {
      uint64_t line_end = (address | 127) + 1;
      uint32_t words = uint32_t((line_end < end ? line_end : end) - address) / 4;
      mark(address, words == 32, words, false);
      address = line_end;
    }
  }

  // Once for each warp.
  SA_INLINE void count() const {
    uint32_t active = __activemask(), leader = __ffs(active) - 1;
    bool follows = slot == __shfl_sync(active, slot, leader) && lane_id() != leader;
    if (!follows) add_to_counter(arena, geometry.counter_shift(), slot);
  }

  SA_INLINE void quiet() const {
    uint64_t word = SA_FIELD(arena, quiet) + slot / SA_CLASSES_PER_BANK * 4;
    uint32_t bit = 1u << slot % SA_CLASSES_PER_BANK;
    if (!(load_weak32(word) & bit)) or_into32(word, bit);
  }

  // Calls visit(address, bytes, owner) for this thread's share of one TMA copy's memory. A copy that is
  // not a plain box covers its whole tensor, on behalf of every block, so only the first such need do it.
  template <class Visit>
  SA_INLINE void resolve(TensorMap map, Coordinates corner, uint32_t flags, Share share, Visit visit) const {
    if (map.element_bytes() == 0 || map.rank() > 5)
      return or_into32(SA_FIELD(arena, trouble), SA_UNKNOWN_TENSOR);
    if (!(flags & SA_TENSOR_WHOLE) && !map.interleaved())
      return for_each_box_row(map, corner, flags & SA_TENSOR_WRITES, share,
                              [&](uint64_t address, uint32_t bytes) { visit(address, bytes, owner); });
    uint64_t key = scramble(scramble(map.base() + slot) + map.extent()) | 1;
    bool is_first = share.first == 0 &&
                    claim(SA_FIELD(arena, tensor_claims) + (key >> 1) % SA_TENSOR_CLAIMS * 8, key) != key;
    if (!(share.parties == 1 ? is_first : __any_sync(0xffffffff, is_first))) return;
    or_into32(SA_FIELD(arena, trouble), SA_WHOLE_TENSOR);
    constexpr uint64_t PIECE = 1 << page_shift(true);
    uint64_t base = map.base(), end = base + map.extent();
#pragma unroll 1
    for (uint64_t at = base / PIECE * PIECE + share.first * PIECE; at < end; at += share.parties * PIECE)
      visit(max(at, base), uint32_t(min(at + PIECE, end) - max(at, base)), SA_EVERY_OWNER);
  }

  SA_INLINE void mark_copy(TensorMap map, Coordinates corner, uint32_t flags, Share share) const {
    resolve(map, corner, flags, share,
            [&](uint64_t address, uint32_t bytes, uint32_t by) { as(by).range(address, bytes); });
  }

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

  SA_INLINE Shadow as(uint32_t other_owner) const { return {arena, geometry, other_owner, slot}; }
};

// Marks accesses in the shadow. An access only ever ORs into a cell. When memory runs out a word falls
// back on its line's cell and looks more shared; nothing is dropped without raising `trouble`.
#pragma once
#include "chunks.cuh"
#include "tensor.h"

struct Shadow {
  uint64_t arena;
  Geometry geometry;
  uint32_t owner;
  // A class, or a counter.
  uint32_t slot;

  // Marks a whole line, or `words` words within one.
  SA_INLINE void mark(uint64_t address, bool line, uint32_t words, bool look_first) const {
    uint64_t bits = uint64_t(1u << slot % SA_CLASSES_PER_PLANE) << 32 | owner;
    uint64_t index;
    uint32_t chunk;
#pragma unroll 1
    for (;; line = true) {
      index = address >> (line ? SA_LINE_SHIFT : SA_WORD_SHIFT);
      Probe probe(geometry, line, index >> SA_CHUNK_SHIFT, slot / SA_CLASSES_PER_PLANE);
      chunk = take_chunk(arena, probe, line ? SA_LINES_FULL : SA_WORDS_FULL);
      if (chunk != SA_NONE) break;
      if (line) return;
    }
    uint64_t cell = chunk_address(arena, chunk) + uint32_t(index) % SA_CHUNK_CELLS * 8;
    // One OR for a line costs less than waiting for a look.
    if (line) return or_into(cell, bits);
#pragma unroll 1
    do {
      if (!look_first || (load_cached(cell) & bits) != bits) or_into(cell, bits);
      cell += 8;
    } while (--words);
  }

  // One lane's access. Neighbouring lanes that together cover a line mark it once.
  SA_INLINE void access(uint64_t address, uint32_t width, bool look_first) const {
    uint32_t active = __activemask();
    bool line = false, marks = true;
    if (width >= 4) {
      uint32_t lanes = width == 4 ? 32 : width == 8 ? 16 : width == 16 ? 8 : 4;
      uint32_t place = lane_id() & (lanes - 1), first = lane_id() - place;
      // Lanes that met in a callee by different calls have different classes.
      uint64_t start = (address - place * width) ^ uint64_t(slot) << 51;
      bool agrees = start == __shfl_sync(active, start, first);
      uint32_t missing = ~__ballot_sync(active, agrees && (start & 127) == 0);
      line = (missing >> first & 0xffffffffu >> (32 - lanes)) == 0;
      marks = !line || place == 0;
    }
    if (marks) mark(address, line, (width + 3) / 4, look_first);
    __syncwarp(active);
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
    if (!follows) add_to(counter_address(arena, geometry, multiprocessor_id() % SA_COUNTER_STRIPES, slot), 1);
  }

  SA_INLINE void quiet() const {
    uint64_t word = SA_FIELD(arena, quiet) + slot / SA_CLASSES_PER_PLANE * 4;
    uint32_t bit = 1u << slot % SA_CLASSES_PER_PLANE;
    if (!(load_cached32(word) & bit)) or_into32(word, bit);
  }

  // Calls visit(address, bytes, owner) for the memory of one TMA copy. A copy that is not a plain box
  // covers its whole tensor, on behalf of every block, so that only the first such copy need do it.
  template <class Visit>
  SA_INLINE void resolve(TensorMap map, Coordinates corner, bool whole, Visit visit) const {
    if (map.element_bytes() == 0 || map.rank() > 5)
      return or_into32(SA_FIELD(arena, trouble), SA_UNKNOWN_TENSOR);
    if (!whole && !map.interleaved())
      return for_each_box_row(map, corner,
                              [&](uint64_t address, uint32_t bytes) { visit(address, bytes, owner); });
    uint64_t key = scramble(scramble(map.base() + slot) + map.extent()) | 1;
    if (claim(SA_FIELD(arena, tensor_claims) + (key >> 1) % SA_TENSOR_CLAIMS * 8, key) == key) return;
    or_into32(SA_FIELD(arena, trouble), SA_WHOLE_TENSOR);
    visit(map.base(), map.extent(), SA_EVERY_OWNER);
  }

  SA_INLINE Shadow as(uint32_t other_owner) const { return {arena, geometry, other_owner, slot}; }
};

// Where an address's cells are. Besides its direct ranges, an arena has two open-addressed tables of chunks,
// one for lines and one for words. A chunk is taken by one compare-and-swap on its tag, so no thread ever
// waits for another.
#pragma once
#include "gpu.cuh"

struct Geometry {
  uint64_t bits;

  SA_INLINE uint32_t line_chunks() const { return uint32_t(bits) & ((1u << SA_LINE_CHUNK_BITS) - 1); }
  SA_INLINE uint32_t word_chunks() const { return bits >> 32; }
  SA_INLINE uint32_t chunks() const { return line_chunks() + word_chunks(); }
  SA_INLINE uint32_t counter_shift() const { return uint32_t(bits) >> SA_LINE_CHUNK_BITS; }
};

constexpr uint32_t TAG_PAGE_SHIFT = 9;
static_assert(SA_MAX_BANKS << 1 <= 1 << TAG_PAGE_SHIFT, "a tag holds the bank");
static_assert(sizeof(SaArena) <= SA_CHUNKS_OFFSET, "the chunks follow the head");
static_assert(offsetof(SaArena, trouble) == SA_TROUBLE_OFFSET, "instrumented kernels write there");

// A page is the memory that one chunk covers.
SA_INLINE constexpr uint32_t page_shift(bool lines) {
  return (lines ? SA_LINE_SHIFT : SA_WORD_SHIFT) + SA_CHUNK_SHIFT;
}

SA_INLINE uint64_t tag_of(uint64_t page, uint32_t bank) { return page << TAG_PAGE_SHIFT | bank << 1 | 1; }

SA_INLINE uint32_t bank_of(uint64_t tag) { return uint32_t(tag >> 1) % SA_MAX_BANKS; }

// The places where one chunk may be, in the order in which they are tried.
struct Probe {
  uint64_t tag;
  uint32_t hash, first, count;

  // `page` is an address divided by the bytes that a chunk covers.
  SA_INLINE Probe(Geometry geometry, bool lines, uint64_t page, uint32_t bank)
      : tag(tag_of(page, bank)), hash(uint32_t(page) + bank * 0x3c6ef35f),
        first(lines ? 0 : geometry.line_chunks()),
        count(lines ? geometry.line_chunks() : geometry.word_chunks()) {}

  // Multiplying by the golden ratio spreads consecutive pages evenly, so most need one try.
  SA_INLINE uint32_t next() {
    hash = hash * 0x9e3779b1 + 0x7f4a7c15;
    return first + __umulhi(hash, count);
  }
};

SA_INLINE uint64_t tag_address(uint64_t arena, uint32_t chunk) {
  return arena + int64_t(~int32_t(chunk)) * 8;
}

SA_INLINE uint64_t chunk_address(uint64_t arena, uint32_t chunk) {
  return arena + SA_CHUNKS_OFFSET + uint64_t(chunk) * SA_CHUNK_BYTES;
}

// Only the address's low half counts.
SA_INLINE uint64_t cell_in(uint64_t arena, uint32_t chunk, uint32_t address, bool line) {
  uint32_t index = address >> (line ? SA_LINE_SHIFT : SA_WORD_SHIFT);
  return chunk_address(arena, chunk) + index % SA_CHUNK_CELLS * 8;
}

SA_INLINE SaCopy *copy_log(uint64_t arena, Geometry geometry) {
  return (SaCopy *)__cvta_global_to_generic(chunk_address(arena, geometry.chunks()));
}

// Whether the chunk has this tag, if need be by taking it.
SA_INLINE bool try_chunk(uint64_t arena, uint32_t chunk, uint64_t tag) {
  uint64_t found = load_cached(tag_address(arena, chunk));
  if (found == 0) found = claim(tag_address(arena, chunk), tag);
  return found == tag || found == 0;
}

// Whether to give up after this many tries. If so, `full` is raised.
SA_INLINE bool is_full(uint64_t arena, uint32_t tries, uint32_t full) {
  if (tries == SA_MAX_PROBES) return or_into32(SA_FIELD(arena, trouble), full), true;
  return tries == 4 && load_fresh32(SA_FIELD(arena, trouble)) & full;
}

// Finds the chunk or takes a free one. If the table is full, raises `full` and returns SA_NONE.
SA_INLINE uint32_t take_chunk(uint64_t arena, Probe probe, uint32_t full) {
#pragma unroll 1
  for (uint32_t tries = 1;; ++tries) {
    uint32_t chunk = probe.next();
    if (try_chunk(arena, chunk, probe.tag)) return chunk;
    if (is_full(arena, tries, full)) return SA_NONE;
  }
}

// As `take_chunk`, for a program's own warps. Where a strong read decides a branch, `ptxas` suspects a spin
// and adds a yield, which splits a warp that the program had together. So only weak reads decide here.
// If the words' table is full, it sets `line` and tries the other.
SA_INLINE uint32_t take_chunk_in_step(uint64_t arena, uint64_t &address, bool &line, uint32_t class_id) {
  constexpr uint32_t FEW_TRIES = 12;
  uint32_t hash = 0, tries = 0;
  // With no count of its own the loop would yield.
#pragma unroll 1
  for (uint32_t left = 2 * SA_MAX_PROBES; left != 0; --left) {
    address += hidden_zero(tries);
    Probe probe({load_weak(SA_SETUP(arena, geometry) + hidden_zero(tries))}, line,
                address >> page_shift(line), (class_id + hidden_zero(tries)) / SA_CLASSES_PER_BANK);
    if (tries != 0) probe.hash = hash;
    uint32_t chunk = probe.next();
    uint64_t found = load_weak(tag_address(arena, chunk));
    if (found == 0) found = claim_and_reload(tag_address(arena, chunk), probe.tag);
    if (found == probe.tag) return chunk;
    // Moving on from a chunk that may have this tag would give the page two.
    if (found == 0) continue;
    hash = probe.hash;
    uint32_t full = line ? SA_LINES_FULL : SA_WORDS_FULL;
    if (++tries < SA_MAX_PROBES && (tries != FEW_TRIES || !(load_weak32(SA_FIELD(arena, trouble)) & full)))
      continue;
    or_into32(SA_FIELD(arena, trouble), full);
    if (line) break;
    line = true, tries = 0;
  }
  or_into32(SA_FIELD(arena, trouble), SA_LINES_FULL);
  return SA_NONE;
}

// For the sweep, when no tag changes.
SA_INLINE uint32_t find_chunk(uint64_t arena, Probe probe) {
#pragma unroll 1
  for (uint32_t tries = 0; tries < SA_MAX_PROBES; ++tries) {
    uint32_t chunk = probe.next();
    uint64_t found = load_cached(tag_address(arena, chunk));
    if (found == probe.tag) return chunk;
    if (found == 0) break;
  }
  return SA_NONE;
}

SA_INLINE uint64_t counter_address(uint64_t arena, uint32_t shift, uint32_t stripe, uint32_t counter) {
  return SA_FIELD(arena, counters) + ((stripe << shift | counter) % SA_COUNTER_CELLS) * 8;
}

SA_INLINE void add_to_counter(uint64_t arena, uint32_t shift, uint32_t counter, uint64_t amount = 1) {
  add_to(counter_address(arena, shift, multiprocessor_id() % SA_COUNTER_STRIPES, counter), amount);
}

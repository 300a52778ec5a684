// Between a strip's memory and its cells. Twins do the same in PTX of their own.
#pragma once
#include "chunks.cuh"

// A line's words, and the word chunks under a line chunk.
constexpr uint32_t SPAN_SHIFT = SA_LINE_SHIFT - SA_WORD_SHIFT;

SA_INLINE bool has_cells(const SaStrip &strip, bool lines) { return lines || strip.word_bias != SA_NONE; }

// Counted from the first cell of all strips.
SA_INLINE uint32_t strip_cell(const SaStrip &strip, bool lines, uint64_t address) {
  uint32_t word = uint32_t(address >> SA_WORD_SHIFT);
  return lines ? (word + strip.line_bias) >> SPAN_SHIFT : word + strip.word_bias;
}

SA_INLINE void mark_touched(uint64_t arena, uint32_t chunk) {
  asm volatile("st.global.u32 [%0], 1;" ::"l"(tag_address(arena, chunk)));
}

// For the sweep: the chunk that a strip has for this page, if it may have been touched.
SA_INLINE uint32_t find_strip_chunk(uint64_t arena, const SaSetup &setup, bool lines, uint64_t page,
                                    uint32_t plane) {
  uint64_t address = page << page_shift(lines);
#pragma unroll 1
  for (uint32_t index = 0; index < SA_MAX_STRIPS && setup.strips[index].bytes; ++index) {
    const SaStrip &strip = setup.strips[index];
    if (strip.plane != plane || address - strip.base >= strip.bytes || !has_cells(strip, lines)) continue;
    uint32_t chunk = setup.first_strip_chunk + (strip_cell(strip, lines, address) >> SA_CHUNK_SHIFT);
    return lines || load_cached(tag_address(arena, chunk)) ? chunk : SA_NONE;
  }
  return SA_NONE;
}

// Between a direct range's memory and its cells. Instrumented kernels do the same in PTX of their own.
#pragma once
#include "chunks.cuh"

// A line's words, and the word chunks under a line chunk.
constexpr uint32_t SPAN_SHIFT = SA_LINE_SHIFT - SA_WORD_SHIFT;

SA_INLINE bool has_cells(const SaDirectRange &direct_range, bool lines) {
  return lines || direct_range.word_bias != SA_NONE;
}

// Counted from the first cell of all direct ranges.
SA_INLINE uint32_t direct_cell(const SaDirectRange &direct_range, bool lines, uint64_t address) {
  uint32_t word = uint32_t(address >> SA_WORD_SHIFT);
  return lines ? (word + direct_range.line_bias) >> SPAN_SHIFT : word + direct_range.word_bias;
}

SA_INLINE void mark_touched(uint64_t arena, uint32_t chunk) {
  asm volatile("st.global.u32 [%0], 1;" ::"l"(tag_address(arena, chunk)));
}

// For a program's own warps: the chunk that a direct range has for this address, or SA_NONE.
SA_INLINE uint32_t search_direct_ranges(uint64_t arena, uint64_t address, bool line, uint32_t bank) {
#pragma unroll 1
  for (uint32_t index = 0; index < SA_MAX_DIRECT_RANGES; ++index) {
    uint64_t entry = arena + index * sizeof(SaDirectRange);
    uint64_t bytes = load_weak(SA_SETUP(entry, direct_ranges[0].bytes));
    bool is_inside = address - load_weak(SA_SETUP(entry, direct_ranges[0].base)) < bytes;
    if (is_inside & (load_weak32(SA_SETUP(entry, direct_ranges[0].bank)) == bank)) {
      uint32_t bias = load_weak32(line ? SA_SETUP(entry, direct_ranges[0].line_bias)
                                       : SA_SETUP(entry, direct_ranges[0].word_bias));
      uint32_t cell = (uint32_t(address >> SA_WORD_SHIFT) + bias) >> (line ? SPAN_SHIFT : 0);
      uint32_t chunk = load_weak32(SA_SETUP(arena, first_direct_chunk)) + (cell >> SA_CHUNK_SHIFT);
      return line || bias != SA_NONE ? chunk : SA_NONE;
    }
    if (bytes == 0) break;
  }
  return SA_NONE;
}

// For the sweep: the chunk that a direct range has for this page, if it may have been touched.
SA_INLINE uint32_t find_direct_chunk(uint64_t arena, const SaSetup &setup, bool lines, uint64_t page,
                                     uint32_t bank) {
  uint64_t address = page << page_shift(lines);
#pragma unroll 1
  for (uint32_t index = 0; index < SA_MAX_DIRECT_RANGES && setup.direct_ranges[index].bytes; ++index) {
    const SaDirectRange &direct_range = setup.direct_ranges[index];
    if (direct_range.bank != bank || address - direct_range.base >= direct_range.bytes ||
        !has_cells(direct_range, lines))
      continue;
    uint32_t chunk = setup.first_direct_chunk + (direct_cell(direct_range, lines, address) >> SA_CHUNK_SHIFT);
    return lines || load_cached(tag_address(arena, chunk)) ? chunk : SA_NONE;
  }
  return SA_NONE;
}

// How one warp folds the cells of a chunk into groups, and clears them.
#pragma once
#include "direct.cuh"
#include "groups.cuh"

constexpr uint32_t ALL_LANES = 0xffffffff;
constexpr uint32_t BATCH = 4;
// In place of a cell's level.
constexpr uint32_t UNTOUCHED = 0xff;
// A word chunk covers a span: 16 of the 512 lines of a line chunk.
constexpr uint32_t LINES_PER_SPAN = SA_CHUNK_CELLS >> SPAN_SHIFT;

// A sheet is a bank of the tables or, after those, of the direct ranges. A word may have a cell in each.
SA_INLINE uint32_t sheets(const SaSetup &setup) { return setup.banks + setup.direct_banks; }

SA_INLINE uint32_t all_chunks(const SaSetup &setup) { return setup.first_direct_chunk + setup.direct_chunks; }

// The memory that a chunk stands for.
struct Place {
  uint64_t page;
  uint32_t sheet;
  bool lines;

  SA_INLINE uint32_t cell_words() const { return lines ? 1 << SPAN_SHIFT : 1; }

  SA_INLINE uint64_t address(uint32_t cell) const {
    return (page << page_shift(lines)) + (cell * cell_words() << SA_WORD_SHIFT);
  }

  SA_INLINE Place of_lane(uint32_t lane) const {
    return {__shfl_sync(ALL_LANES, page, lane), __shfl_sync(ALL_LANES, sheet, lane),
            bool(__shfl_sync(ALL_LANES, lines, lane))};
  }
};
#define NOWHERE (Place{0, SA_NONE, false})

// NOWHERE for a chunk that is known to be untouched.
SA_INLINE Place place_of(uint64_t arena, const SaSetup &setup, uint32_t chunk) {
  uint64_t tag = load_cached(tag_address(arena, chunk));
  if (chunk < setup.first_direct_chunk) {
    bool lines = chunk < Geometry{setup.geometry}.line_chunks();
    return tag ? Place{tag >> TAG_PAGE_SHIFT, bank_of(tag), lines} : NOWHERE;
  }
  bool lines = tag == 0;
#pragma unroll 1
  for (uint32_t index = 0; index < SA_MAX_DIRECT_RANGES && setup.direct_ranges[index].bytes; ++index) {
    const SaDirectRange &direct_range = setup.direct_ranges[index];
    uint32_t along = chunk - setup.first_direct_chunk -
                     (direct_cell(direct_range, lines, direct_range.base) >> SA_CHUNK_SHIFT);
    if (has_cells(direct_range, lines) && along < direct_range.bytes >> page_shift(lines))
      return {(direct_range.base >> page_shift(lines)) + along, setup.banks + direct_range.bank, lines};
  }
  return NOWHERE;
}

// One sheet's cells for the memory of the chunk in hand.
struct Layer {
  // Stands for the sheet in the hash of a word's classes. It is odd, and ends as a tag does, in the bank.
  uint64_t factor;
  // Of the same kind as the chunk in hand.
  uint32_t chunk;
  // Under a word chunk.
  uint32_t line_chunk;
};
static_assert(sizeof(Layer) == SA_LAYER_BYTES);

// Remembers the last region, as a lane's next address is nearly always in it.
struct RegionFinder {
  uint64_t base = 0, bytes = 0, id = 0;

  SA_INLINE bool holds(uint64_t address) const { return address - base < bytes; }

  SA_INLINE uint64_t find(const SaRegions &all, uint64_t address) {
    if (holds(address)) return id;
#pragma unroll 1
    for (id = 0; id < SA_MAX_REGIONS && all.regions[id].bytes; ++id) {
      base = all.regions[id].base, bytes = all.regions[id].bytes;
      if (holds(address)) return id;
    }
    bytes = 0;
    return SA_MAX_REGIONS + (address >> SA_PAGE_SHIFT);
  }
};

// A word chunk's warp also takes the line cells of its span, and the lowest sheet's warp takes all sheets,
// so no cell has two readers.
struct Sweeper {
  SaArena *arena;
  const SaSetup &setup;
  const SaRegions &regions;
  BlockTally &tally;
  Layer *layers;
  Run run;
  RegionFinder finder;

  SA_INLINE uint64_t *cells(uint32_t chunk) const {
    return (uint64_t *)__cvta_global_to_generic(chunk_address(uint64_t(arena), chunk));
  }

  SA_INLINE uint32_t find(bool lines, uint64_t page, uint32_t sheet) const {
    return sheet < setup.banks ? find_chunk(uint64_t(arena), Probe({setup.geometry}, lines, page, sheet))
                               : find_direct_chunk(uint64_t(arena), setup, lines, page, sheet - setup.banks);
  }

  // Fills `layers` and returns their count, or 0 if a lower sheet's warp has this memory.
  SA_INLINE uint32_t gather(Place place) {
    uint32_t count = 0;
#pragma unroll 1
    for (uint32_t first = 0; first < sheets(setup); first += 32) {
      uint32_t sheet = first + lane_id(), chunk = SA_NONE, line_chunk = SA_NONE;
      if (sheet < sheets(setup)) {
        chunk = find(place.lines, place.page, sheet);
        if (!place.lines) line_chunk = find(true, place.page >> SPAN_SHIFT, sheet);
        if (line_chunk != SA_NONE && is_blank(span_lines(line_chunk, place.page))) line_chunk = SA_NONE;
      }
      if (__any_sync(ALL_LANES, chunk != SA_NONE && sheet < place.sheet)) return 0;
      uint32_t present = __ballot_sync(ALL_LANES, chunk != SA_NONE || line_chunk != SA_NONE);
      uint64_t factor = tag_of(scramble(sheet + 1), sheet < setup.banks ? sheet : sheet - setup.banks);
      if (present >> lane_id() & 1)
        layers[count + __popc(present & ((1u << lane_id()) - 1))] = {factor, chunk, line_chunk};
      count += __popc(present);
    }
    __syncwarp();
    return count;
  }

  // The spans of a line chunk that have word chunks, a bit each.
  SA_INLINE uint32_t spans_with_words(uint64_t page) const {
    bool found = false;
#pragma unroll 1
    for (uint32_t sheet = 0; sheet < sheets(setup) && !found; ++sheet)
      found = find(false, page << SPAN_SHIFT | lane_id(), sheet) != SA_NONE;
    return __ballot_sync(ALL_LANES, found);
  }

  SA_INLINE uint64_t *span_lines(uint32_t line_chunk, uint64_t page) const {
    return cells(line_chunk) + page % (1 << SPAN_SHIFT) * LINES_PER_SPAN;
  }

  // A touched cell has an owner.
  SA_INLINE static bool is_blank(const uint64_t *span) {
    uint32_t owners = 0;
#pragma unroll
    for (uint32_t pair = 0; pair < LINES_PER_SPAN / 2; ++pair) {
      uint4 two = ((const uint4 *)span)[pair];
      owners |= two.x | two.z;
    }
    return owners == 0;
  }

  SA_INLINE uint64_t cell(const Layer &layer, uint64_t page, uint32_t index) const {
    uint64_t own = layer.chunk == SA_NONE ? 0 : cells(layer.chunk)[index];
    return own | (layer.line_chunk == SA_NONE ? 0 : span_lines(layer.line_chunk, page)[index >> SPAN_SHIFT]);
  }

  SA_INLINE void sweep(Place place) {
    uint32_t taken_spans = place.lines ? spans_with_words(place.page) : 0;
    if (taken_spans == ALL_LANES) return;
    uint32_t count = gather(place);
    if (count == 0) return;
#pragma unroll 1
    for (uint32_t first = lane_id() * BATCH; first < SA_CHUNK_CELLS; first += 32 * BATCH) {
      if (!(taken_spans >> first / LINES_PER_SPAN & 1)) sweep_batch(place, first, count);
      // Lanes that part at a fold would otherwise stay apart, and run each later batch twice or more.
      __syncwarp();
    }
#pragma unroll 1
    for (uint32_t layer = 0; layer < count; ++layer)
      if (layers[layer].line_chunk != SA_NONE && lane_id() < LINES_PER_SPAN)
        span_lines(layers[layer].line_chunk, place.page)[lane_id()] = 0;
    __syncwarp();
  }

  // A lane takes neighbouring cells, as those are mostly of one group.
  SA_INLINE void sweep_batch(Place place, uint32_t first, uint32_t count) {
    static_assert(LINES_PER_SPAN % BATCH == 0 && BATCH == 4, "a batch lies in one span, and is two vectors");
    // A hash of each cell's classes in all sheets.
    uint64_t classes[BATCH] = {};
    uint32_t owners[BATCH] = {};
#pragma unroll 1
    for (uint32_t index = 0; index < count; ++index) {
      Layer layer = layers[index];
      ulonglong2 low = {}, high = {};
      if (layer.chunk != SA_NONE) low = pairs(layer.chunk, first)[0], high = pairs(layer.chunk, first)[1];
      uint64_t line =
          layer.line_chunk == SA_NONE ? 0 : span_lines(layer.line_chunk, place.page)[first >> SPAN_SHIFT];
      uint64_t own[BATCH] = {low.x, low.y, high.x, high.y};
#pragma unroll
      for (uint32_t step = 0; step < BATCH; ++step) {
        classes[step] += ((own[step] | line) >> 32) * layer.factor;
        owners[step] |= uint32_t(own[step] | line);
      }
    }
    if ((owners[0] | owners[1] | owners[2] | owners[3]) == 0) return;
    uint32_t levels = 0;
#pragma unroll
    for (uint32_t step = 0; step < BATCH; ++step)
      levels |= (owners[step] ? sharing_level(owners[step], setup.has_clusters) : UNTOUCHED) << 8 * step;
    finder.find(regions, place.address(first));
    bool are_alike = finder.holds(place.address(first + BATCH - 1)) & (levels >> 8 == (levels & 0xffffff));
#pragma unroll
    for (uint32_t step = 1; step < BATCH; ++step) are_alike &= classes[step] == classes[0];
    uint32_t together = are_alike ? BATCH : 1;
#pragma unroll 1
    for (uint32_t step = 0; step < BATCH; step += together, levels >>= 8) {
      if (uint8_t level = levels; level != UNTOUCHED)
        fold(place, first + step, together, count, classes[0], level);
#pragma unroll
      for (uint32_t later = 1; later < BATCH; ++later) classes[later - 1] = classes[later];
    }
#pragma unroll 1
    for (uint32_t index = 0; index < count; ++index)
      if (uint32_t chunk = layers[index].chunk; chunk != SA_NONE)
        pairs(chunk, first)[0] = pairs(chunk, first)[1] = {};
  }

  SA_INLINE ulonglong2 *pairs(uint32_t chunk, uint32_t first) const {
    return (ulonglong2 *)(cells(chunk) + first);
  }

  // Adds `length` cells that are alike to their group.
  SA_INLINE void fold(Place place, uint32_t index, uint32_t length, uint32_t count, uint64_t classes,
                      uint32_t level) {
    uint64_t key = group_key(classes, finder.find(regions, place.address(index)), level);
    if (key != run.key) {
      run.close(arena, tally);
      run.open(arena, tally, key, level, [&](uint32_t *words) {
#pragma unroll 1
        for (uint32_t layer = 0; layer < count; ++layer)
          words[bank_of(layers[layer].factor)] |= cell(layers[layer], place.page, index) >> 32;
      });
    }
    run.add(place.address(index), place.address(index + length), length * place.cell_words());
  }
};

// The kernels that stand round a recorded launch, in its stream: `sa_begin`, the launch, `sa_resolve` if it
// has TMA copies, `sa_sweep`, `sa_publish`. The sweep folds the touched cells into groups and clears them;
// `sa_publish` hands the groups to the host and clears the rest.
#include "chunks.cuh"
#include "events.cuh"
#include "groups.cuh"
#include "shadow.cuh"

constexpr uint32_t THREADS = 256, WARPS = THREADS / 32, ALL_LANES = 0xffffffff;
constexpr uint32_t BATCH = 4;
// A word chunk covers a span: 16 of the 512 lines of a line chunk.
constexpr uint32_t SPAN_SHIFT = SA_LINE_SHIFT - SA_WORD_SHIFT, LINES_PER_SPAN = SA_CHUNK_CELLS >> SPAN_SHIFT;

// One plane's cells for the memory of the chunk in hand.
struct Layer {
  uint32_t plane;
  // In the same table as the chunk in hand.
  uint32_t chunk;
  // Under a word chunk.
  uint32_t line_chunk;
};

// Remembers the last region, as a lane's next address is nearly always in it.
struct RegionFinder {
  uint64_t base = 0, bytes = 0, id = 0;

  SA_INLINE uint64_t find(const SaRegions &all, uint64_t address) {
    if (address - base < bytes) return id;
    for (id = 0; id < SA_MAX_REGIONS && all.regions[id].bytes; ++id) {
      base = all.regions[id].base, bytes = all.regions[id].bytes;
      if (address - base < bytes) return id;
    }
    bytes = 0;
    return SA_MAX_REGIONS + (address >> SA_PAGE_SHIFT);
  }
};

// One warp's sweep. A word chunk's warp also takes the line cells of its span, and the lowest plane's
// warp takes all planes, so no cell has two readers.
struct Sweeper {
  SaArena *arena;
  const SaRegions &regions;
  BlockTally &tally;
  Layer *layers;
  Geometry geometry;
  uint32_t planes;
  bool clustered;
  Run run;
  RegionFinder finder;

  SA_INLINE uint64_t *cells(uint32_t chunk) const {
    return (uint64_t *)chunk_address(uint64_t(arena), chunk);
  }

  SA_INLINE uint32_t find(bool lines, uint64_t page, uint32_t plane) const {
    return find_chunk(uint64_t(arena), Probe(geometry, lines, page, plane));
  }

  // Fills `layers` and returns their count, or 0 if a lower plane's warp has this memory.
  SA_INLINE uint32_t gather(bool lines, uint64_t page, uint32_t own_plane) {
    uint32_t count = 0;
    for (uint32_t first = 0; first < planes; first += 32) {
      Layer layer = {first + lane_id(), SA_NONE, SA_NONE};
      if (layer.plane < planes) {
        layer.chunk = find(lines, page, layer.plane);
        if (!lines) layer.line_chunk = find(true, page >> SPAN_SHIFT, layer.plane);
      }
      if (__any_sync(ALL_LANES, layer.chunk != SA_NONE && layer.plane < own_plane)) return 0;
      uint32_t present = __ballot_sync(ALL_LANES, layer.chunk != SA_NONE || layer.line_chunk != SA_NONE);
      if (present >> lane_id() & 1) layers[count + __popc(present & ((1u << lane_id()) - 1))] = layer;
      count += __popc(present);
    }
    __syncwarp();
    return count;
  }

  // The spans of a line chunk that have word chunks, a bit each.
  SA_INLINE uint32_t spans_with_words(uint64_t page) const {
    bool found = false;
    for (uint32_t plane = 0; plane < planes && !found; ++plane)
      found = find(false, page << SPAN_SHIFT | lane_id(), plane) != SA_NONE;
    return __ballot_sync(ALL_LANES, found);
  }

  SA_INLINE uint64_t *span_lines(Layer layer, uint64_t page) const {
    return cells(layer.line_chunk) + page % (1 << SPAN_SHIFT) * LINES_PER_SPAN;
  }

  SA_INLINE uint64_t cell(Layer layer, uint64_t page, uint32_t index) const {
    uint64_t own = layer.chunk == SA_NONE ? 0 : cells(layer.chunk)[index];
    return own | (layer.line_chunk == SA_NONE ? 0 : span_lines(layer, page)[index >> SPAN_SHIFT]);
  }

  SA_INLINE void sweep(bool lines, uint64_t page, uint32_t own_plane) {
    uint32_t count = gather(lines, page, own_plane);
    if (count == 0) return;
    uint32_t taken_spans = lines ? spans_with_words(page) : 0;
#pragma unroll 1
    for (uint32_t first = lane_id(); first < SA_CHUNK_CELLS; first += 32 * BATCH) {
      uint64_t classes[BATCH] = {};
      uint32_t owners[BATCH] = {};
      for (uint32_t layer = 0; layer < count; ++layer) {
        uint64_t values[BATCH];
#pragma unroll
        for (uint32_t step = 0; step < BATCH; ++step) {
          uint32_t index = first + 32 * step;
          values[step] = taken_spans >> index / LINES_PER_SPAN & 1 ? 0 : cell(layers[layer], page, index);
        }
#pragma unroll
        for (uint32_t step = 0; step < BATCH; ++step) {
          if (values[step]) classes[step] += scramble(values[step] >> 32 << 32 | layers[layer].plane);
          owners[step] |= uint32_t(values[step]);
        }
      }
#pragma unroll
      for (uint32_t step = 0; step < BATCH; ++step)
        if (owners[step]) fold(lines, page, first + 32 * step, count, classes[step], owners[step]);
    }
    __syncwarp();
    for (uint32_t layer = 0; layer < count; ++layer)
      if (layers[layer].line_chunk != SA_NONE && lane_id() < LINES_PER_SPAN)
        span_lines(layers[layer], page)[lane_id()] = 0;
    __syncwarp();
  }

  // Adds one touched cell to its group, and clears it. `classes` is a hash of its classes.
  SA_INLINE void fold(bool lines, uint64_t page, uint32_t index, uint32_t count, uint64_t classes,
                      uint32_t owners) {
    uint64_t address = (page << SA_CHUNK_SHIFT | index) << (lines ? SA_LINE_SHIFT : SA_WORD_SHIFT);
    uint32_t level = sharing_level(owners, clustered);
    uint64_t key = (classes + (finder.find(regions, address) << 2 | level) * 0x9e3779b97f4a7c16) | 1;
    if (key != run.key) {
      run.close(arena, tally);
      run.open(arena, tally, key, level, [&](uint32_t *words) {
        for (uint32_t layer = 0; layer < count; ++layer)
          words[layers[layer].plane] = cell(layers[layer], page, index) >> 32;
      });
    }
    run.words += lines ? 1 << SPAN_SHIFT : 1;
    run.inverted_address = max(run.inverted_address, ~address);
    for (uint32_t layer = 0; layer < count; ++layer)
      if (layers[layer].chunk != SA_NONE) cells(layers[layer].chunk)[index] = 0;
  }
};

SA_INLINE void send_marker(SaArena *arena, uint16_t kind) {
  if (arena->setup.events) send(arena, {0, kind, 0, 0, 0, now_ns(), arena->setup.ticket, 0, 0, 0, {}}, false);
}

// Takes the line chunks of the `expected` regions ahead of time. Otherwise all the warps that reach a new
// chunk together would queue to take it.
extern "C" __global__ void sa_begin(SaArena *arena, SaSetup setup,
                                    const __grid_constant__ SaRegions expected) {
  constexpr uint32_t PAGE_SHIFT = SA_LINE_SHIFT + SA_CHUNK_SHIFT;
  uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  for (uint32_t index = 0; index < SA_MAX_REGIONS && expected.regions[index].bytes; ++index) {
    SaRegion region = expected.regions[index];
    uint64_t last = (region.base + region.bytes - 1) >> PAGE_SHIFT;
    for (uint64_t page = (region.base >> PAGE_SHIFT) + thread; page <= last; page += gridDim.x * blockDim.x)
      take_chunk(uint64_t(arena), Probe({setup.geometry}, true, page, 0), SA_LINES_FULL);
  }
  if (thread != 0) return;
  arena->setup = setup;
  send_marker(arena, SA_EVENT_BEGIN);
  arena->begin_ns = now_ns();
}

// Marks the TMA copies in the log, a warp for each, and clears it.
extern "C" __global__ void __launch_bounds__(THREADS) sa_resolve(SaArena *arena, SaSetup setup) {
  uint64_t count = min(arena->logged_copies, setup.log_capacity);
  for (uint64_t index = blockIdx.x * WARPS + threadIdx.x / 32; index < count; index += gridDim.x * WARPS) {
    SaCopy &copy = copy_log(uint64_t(arena), {setup.geometry})[index];
    const int32_t *at = copy.coordinates;
    Shadow shadow = {uint64_t(arena), {setup.geometry}, copy.owner, copy.class_id};
    shadow.mark_copy({copy.map}, {at[0], at[1], at[2], at[3], at[4]}, copy.flags, {lane_id(), 32});
    __syncwarp();
    if (lane_id() < sizeof(SaCopy) / 4) ((uint32_t *)&copy)[lane_id()] = 0;
  }
}

// Takes WARPS * planes layers of dynamic shared memory.
extern "C" __global__ void __launch_bounds__(THREADS, 4)
    sa_sweep(SaArena *arena, SaSetup setup, const __grid_constant__ SaRegions regions) {
  extern __shared__ Layer layers[];
  __shared__ BlockTally tally;
  static_assert(CACHED_GROUPS == THREADS, "a thread for each cached group");
  if (blockIdx.x == 0 && threadIdx.x == 0) arena->sweep_ns = now_ns();
  tally.group[threadIdx.x] = SA_NONE, tally.key[threadIdx.x] = 0;
  tally.words[threadIdx.x] = 0, tally.inverted_address[threadIdx.x] = 0;
  __syncthreads();

  Geometry geometry = {setup.geometry};
  Sweeper sweeper = {arena,
                     regions,
                     tally,
                     layers + threadIdx.x / 32 * setup.planes,
                     geometry,
                     setup.planes,
                     setup.cluster_shape != 0};
  uint32_t chunks = geometry.chunks(), warps = gridDim.x * WARPS;
  for (uint32_t first = blockIdx.x * WARPS + threadIdx.x / 32; first < chunks; first += 32 * warps) {
    uint32_t chunk = first + lane_id() * warps;
    uint64_t own_tag = chunk < chunks ? load_cached(tag_address(uint64_t(arena), chunk)) : 0;
    for (uint32_t used = __ballot_sync(ALL_LANES, own_tag != 0); used; used &= used - 1) {
      uint32_t lane = __ffs(used) - 1;
      prefetch(chunk_address(uint64_t(arena), first + lane * warps) + lane_id() * (SA_CHUNK_BYTES / 32));
      uint64_t tag = __shfl_sync(ALL_LANES, own_tag, lane);
      sweeper.sweep(first + lane * warps < geometry.line_chunks(), tag >> TAG_PAGE_SHIFT,
                    (tag >> 1) % SA_MAX_PLANES);
    }
  }
  sweeper.run.close(arena, tally);
  __syncthreads();
  add_to_group(arena, tally.group[threadIdx.x], tally.words[threadIdx.x],
               tally.inverted_address[threadIdx.x]);
}

// Takes `length` words of the ring, or none if it is full: the host then finds the launch missing.
SA_INLINE bool reserve(SaRing *ring, uint64_t length, uint64_t &first) {
  for (first = *(volatile uint64_t *)&ring->head; has_room(ring, first + length);) {
    uint64_t found = atomicCAS((unsigned long long *)&ring->head, first, first + length);
    if (found == first) return true;
    first = found;
  }
  return false;
}

template <class T> SA_INLINE T take(T &value) {
  T old = value;
  value = T{};
  return old;
}

extern "C" __global__ void __launch_bounds__(THREADS) sa_publish(SaArena *arena, SaSetup setup) {
  Geometry geometry = {setup.geometry};
  uint32_t chunks = geometry.chunks();
  if (blockIdx.x > 0) {
    for (uint32_t chunk = (blockIdx.x - 1) * THREADS + threadIdx.x; chunk < chunks;
         chunk += (gridDim.x - 1) * THREADS)
      *(uint64_t *)tag_address(uint64_t(arena), chunk) = 0;
    return;
  }
  __shared__ uint64_t first;
  __shared__ bool reserved;
  SaRing *ring = (SaRing *)setup.results;
  uint32_t groups = arena->group_count, described = min(groups, SA_CLASS_WORDS / setup.planes);
  uint32_t quiet_at = SA_RESULT_HEADER + setup.counters, groups_at = quiet_at + setup.planes;
  uint32_t group_length = SA_GROUP_HEADER + setup.planes, length = groups_at + described * group_length;
  if (threadIdx.x == 0) reserved = reserve(ring, length, first);
  __syncthreads();
  uint64_t *entries = (uint64_t *)(ring->host_address + SA_RING_HEADER_BYTES), mask = ring->capacity - 1;
  auto put = [&](uint32_t at, uint64_t value) {
    if (reserved) entries[(first + at) & mask] = value;
  };

  // A warp for each counter, and a lane for each stripe.
  static_assert(SA_COUNTER_STRIPES == 32, "a lane for each stripe");
  for (uint32_t counter = threadIdx.x / 32; counter < setup.counters; counter += WARPS) {
    bool own_cell = lane_id() << geometry.counter_shift() < SA_COUNTER_CELLS;
    uint64_t sum =
        own_cell ? take(*(uint64_t *)counter_address(uint64_t(arena), geometry, lane_id(), counter)) : 0;
    for (uint32_t distance = 16; distance; distance /= 2) sum += __shfl_down_sync(ALL_LANES, sum, distance);
    if (lane_id() == 0) put(SA_RESULT_HEADER + counter, sum);
  }
  for (uint32_t plane = threadIdx.x; plane < setup.planes; plane += THREADS)
    put(quiet_at + plane, take(arena->quiet[plane]));
  for (uint32_t number = threadIdx.x; number < groups; number += THREADS) {
    SaGroup group = take(arena->groups[take(arena->group_slots[number])]);
    if (number >= described) continue;
    uint32_t at = groups_at + number * group_length;
    put(at, group.level), put(at + 1, group.words), put(at + 2, ~group.inverted_address);
    for (uint32_t plane = 0; plane < setup.planes; ++plane)
      put(at + SA_GROUP_HEADER + plane, take(arena->class_words[number * setup.planes + plane]));
  }
  if (threadIdx.x < SA_TENSOR_CLAIMS) arena->tensor_claims[threadIdx.x] = 0;
  if (threadIdx.x == THREADS - 1) {
    put(SA_RESULT_TICKET, setup.ticket), put(SA_RESULT_GROUPS, described);
    put(SA_RESULT_TROUBLE, take(arena->trouble)), put(SA_RESULT_DROPPED, take(arena->dropped_events));
    put(SA_RESULT_KERNEL_NS, arena->sweep_ns - arena->begin_ns),
        put(SA_RESULT_SWEEP_NS, now_ns() - arena->sweep_ns);
    arena->group_count = 0, arena->logged_copies = 0;
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  // A launch's events end before its result appears.
  send_marker(arena, SA_EVENT_END);
  __threadfence_system();
  if (reserved) ((volatile uint64_t *)entries)[first & mask] = length;
}

extern "C" __global__ void sa_clear(uint4 *memory, uint64_t count) {
  for (uint64_t index = blockIdx.x * blockDim.x + threadIdx.x; index < count; index += gridDim.x * blockDim.x)
    memory[index] = {};
}

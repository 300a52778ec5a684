// The kernels that stand round a recorded launch, in its stream: `sa_begin`, the launch, `sa_resolve` if it
// has TMA copies, `sa_sweep`, `sa_publish`. The sweep folds the touched cells into groups and clears them;
// `sa_publish` hands the groups to the host and clears the rest.
#include "events.cuh"
#include "shadow.cuh"
#include "sweeper.cuh"

constexpr uint32_t THREADS = 256, WARPS = THREADS / 32;

SA_INLINE void send_marker(SaArena *arena, uint16_t kind) {
  if (arena->setup.events) send(arena, {0, kind, 0, 0, 0, now_ns(), arena->setup.ticket, 0, 0, 0, {}}, false);
}

// Takes the line chunks of the `expected` regions ahead of time. Otherwise all the warps that reach a new
// chunk together would queue to take it.
extern "C" __global__ void sa_begin(SaArena *arena, const __grid_constant__ SaSetup setup,
                                    const __grid_constant__ SaRegions expected) {
  constexpr uint32_t PAGE_SHIFT = page_shift(true);
  static_assert(sizeof(SaSetup) / 8 <= THREADS, "a thread for each word");
  uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  for (uint32_t index = 0; index < SA_MAX_REGIONS && expected.regions[index].bytes; ++index) {
    SaRegion region = expected.regions[index];
    uint64_t last = (region.base + region.bytes - 1) >> PAGE_SHIFT;
    for (uint64_t page = (region.base >> PAGE_SHIFT) + thread; page <= last; page += gridDim.x * blockDim.x)
      take_chunk(uint64_t(arena), Probe({setup.geometry}, true, page, 0), SA_LINES_FULL);
  }
  if (blockIdx.x != 0) return;
  if (thread < sizeof(SaSetup) / 8) ((uint64_t *)&arena->setup)[thread] = ((const uint64_t *)&setup)[thread];
  __syncthreads();
  if (thread != 0) return;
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

// Takes WARPS * (banks + strip_planes) layers of dynamic shared memory.
extern "C" __global__ void __launch_bounds__(THREADS, 4)
    sa_sweep(SaArena *arena, const __grid_constant__ SaSetup setup,
             const __grid_constant__ SaRegions regions) {
  extern __shared__ Layer layers[];
  __shared__ BlockTally tally;
  static_assert(CACHED_GROUPS == THREADS, "a thread for each cached group");
  if (blockIdx.x == 0 && threadIdx.x == 0) arena->sweep_ns = now_ns();
  tally.group[threadIdx.x] = SA_NONE, tally.key[threadIdx.x] = 0;
  tally.words[threadIdx.x] = 0, tally.inverted_address[threadIdx.x] = 0, tally.end[threadIdx.x] = 0;
  __syncthreads();

  Sweeper sweeper = {arena, setup, regions, tally, layers + threadIdx.x / 32 * sheets(setup)};
  uint32_t chunks = all_chunks(setup), warps = gridDim.x * WARPS;
  for (uint32_t first = blockIdx.x * WARPS + threadIdx.x / 32; first < chunks; first += 32 * warps) {
    uint32_t chunk = first + lane_id() * warps;
    Place own = chunk < chunks ? place_of(uint64_t(arena), setup, chunk) : NOWHERE;
    for (uint32_t used = __ballot_sync(ALL_LANES, own.sheet != SA_NONE); used; used &= used - 1) {
      uint32_t lane = __ffs(used) - 1;
      prefetch(chunk_address(uint64_t(arena), first + lane * warps) + lane_id() * (SA_CHUNK_BYTES / 32));
      sweeper.sweep(own.of_lane(lane));
    }
  }
  sweeper.run.close(arena, tally);
  __syncthreads();
  add_to_group(arena, tally.group[threadIdx.x], tally.words[threadIdx.x], tally.inverted_address[threadIdx.x],
               tally.end[threadIdx.x]);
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

// The last block shows the host the result. The arena is then free for a launch in any stream.
SA_INLINE void finish_block(SaArena *arena, const SaRing *ring) {
  __syncthreads();
  if (threadIdx.x != 0) return;
  if (blockIdx.x == 0) __threadfence_system();
  __threadfence();
  if (atomicInc(&arena->published_blocks, gridDim.x - 1) != gridDim.x - 1) return;
  __threadfence();
  uint64_t at = take(arena->result_at), length = take(arena->result_length);
  __threadfence_system();
  volatile uint64_t *entries = (uint64_t *)(ring->host_address + SA_RING_HEADER_BYTES);
  if (length) entries[at & (ring->capacity - 1)] = length;
}

extern "C" __global__ void __launch_bounds__(THREADS) sa_publish(SaArena *arena, SaSetup setup) {
  SaRing *ring = (SaRing *)setup.results;
  uint32_t chunks = all_chunks(setup);
  if (blockIdx.x > 0) {
    for (uint32_t chunk = (blockIdx.x - 1) * THREADS + threadIdx.x; chunk < chunks;
         chunk += (gridDim.x - 1) * THREADS)
      *(uint64_t *)tag_address(uint64_t(arena), chunk) = 0;
    return finish_block(arena, ring);
  }
  __shared__ uint64_t first;
  __shared__ bool reserved;
  uint32_t groups = arena->group_count, described = min(groups, SA_CLASS_WORDS / setup.banks);
  uint32_t quiet_at = SA_RESULT_HEADER + setup.counters, groups_at = quiet_at + setup.banks;
  uint32_t group_length = SA_GROUP_HEADER + setup.banks, length = groups_at + described * group_length;
  if (threadIdx.x == 0) reserved = reserve(ring, length, first);
  __syncthreads();
  uint64_t *entries = (uint64_t *)(ring->host_address + SA_RING_HEADER_BYTES), mask = ring->capacity - 1;
  auto put = [&](uint32_t at, uint64_t value) {
    if (reserved) entries[(first + at) & mask] = value;
  };

  // A warp for each counter, and a lane for each stripe.
  static_assert(SA_COUNTER_STRIPES == 32, "a lane for each stripe");
  for (uint32_t counter = threadIdx.x / 32; counter < setup.counters; counter += WARPS) {
    bool own_cell = lane_id() << setup.counter_shift < SA_COUNTER_CELLS;
    uint64_t sum =
        own_cell
            ? take(*(uint64_t *)counter_address(uint64_t(arena), setup.counter_shift, lane_id(), counter))
            : 0;
    for (uint32_t distance = 16; distance; distance /= 2) sum += __shfl_down_sync(ALL_LANES, sum, distance);
    if (lane_id() == 0) put(SA_RESULT_HEADER + counter, sum);
  }
  for (uint32_t bank = threadIdx.x; bank < setup.banks; bank += THREADS)
    put(quiet_at + bank, take(arena->quiet[bank]));
  for (uint32_t number = threadIdx.x; number < groups; number += THREADS) {
    SaGroup group = take(arena->groups[take(arena->group_slots[number])]);
    if (number >= described) continue;
    uint32_t at = groups_at + number * group_length;
    put(at, group.level), put(at + 1, group.words), put(at + 2, ~group.inverted_address),
        put(at + 3, group.end);
    for (uint32_t bank = 0; bank < setup.banks; ++bank)
      put(at + SA_GROUP_HEADER + bank, take(arena->class_words[number * setup.banks + bank]));
  }
  if (threadIdx.x < SA_TENSOR_CLAIMS) arena->tensor_claims[threadIdx.x] = 0;
  if (threadIdx.x == THREADS - 1) {
    put(SA_RESULT_TICKET, setup.ticket), put(SA_RESULT_GROUPS, described);
    put(SA_RESULT_TROUBLE, take(arena->trouble)), put(SA_RESULT_DROPPED, take(arena->dropped_events));
    uint64_t begin_ns = take(arena->begin_ns), sweep_ns = take(arena->sweep_ns);
    put(SA_RESULT_KERNEL_NS, sweep_ns - begin_ns), put(SA_RESULT_SWEEP_NS, now_ns() - sweep_ns);
    arena->group_count = 0, arena->logged_copies = 0;
  }
  __syncthreads();
  // A launch's events end before its result appears.
  if (threadIdx.x == 0) send_marker(arena, SA_EVENT_END);
  __syncthreads();
  if (threadIdx.x < sizeof(SaSetup) / 8) ((uint64_t *)&arena->setup)[threadIdx.x] = 0;
  if (threadIdx.x == 0 && reserved) arena->result_at = first, arena->result_length = length;
  finish_block(arena, ring);
}

extern "C" __global__ void sa_clear(uint4 *memory, uint64_t count) {
  for (uint64_t index = blockIdx.x * blockDim.x + threadIdx.x; index < count; index += gridDim.x * blockDim.x)
    memory[index] = {};
}

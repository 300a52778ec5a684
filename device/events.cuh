// Sends events to the host through a ring. A warp takes its places together, and waits for room
// unless the launch may drop.
#pragma once
#include "gpu.cuh"

SA_INLINE bool has_room(SaRing *ring, uint64_t end) {
  if (end <= *(volatile uint64_t *)&ring->seen_tail + ring->capacity) return true;
  uint64_t tail = load_fresh(ring->host_address);
  atomicMax((unsigned long long *)&ring->seen_tail, tail);
  return end <= tail + ring->capacity;
}

SA_INLINE void send(SaArena *arena, SaEvent event, bool may_drop) {
  SaRing *ring = (SaRing *)arena->setup.events;
  if (may_drop && !has_room(ring, *(volatile uint64_t *)&ring->head + 32))
    return add_to(SA_FIELD(uint64_t(arena), dropped_events), 1);
  uint32_t active = __activemask(), leader = __ffs(active) - 1, count = __popc(active);
  uint64_t first = lane_id() == leader ? atomicAdd((unsigned long long *)&ring->head, count) : 0;
  first = __shfl_sync(active, first, leader);
  // The further back a warp is, the longer it keeps off the bus.
  while (!has_room(ring, first + count)) {
    uint64_t ahead = first + count - ring->capacity - *(volatile uint64_t *)&ring->seen_tail;
    uint64_t until = now_ns() + 2000 + (int64_t(ahead) > 0 ? ahead * 4 : 0);
    while (now_ns() < until) {}
  }
  uint64_t position = first + __popc(active & ((1u << lane_id()) - 1));
  uint4 *entry = (uint4 *)(ring->host_address + SA_RING_HEADER_BYTES) + (position & (ring->capacity - 1)) * 4;
  const int32_t *at = event.coordinates;
  entry[1] = {uint32_t(event.time_ns), uint32_t(event.time_ns >> 32), uint32_t(event.address),
              uint32_t(event.address >> 32)};
  entry[2] = {event.bytes, event.block, event.owner, uint32_t(at[0])};
  if (event.kind == SA_EVENT_TENSOR)
    entry[3] = {uint32_t(at[1]), uint32_t(at[2]), uint32_t(at[3]), uint32_t(at[4])};
  ((uint32_t *)entry)[1] = event.kind | uint32_t(event.thread) << 16;
  ((uint2 *)entry)[1] = {event.site, event.slot};
  __threadfence_system();
  *(volatile uint32_t *)entry = uint32_t(position + 1);
  rejoin(active);
}

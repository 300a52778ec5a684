// Global-memory operations by address, and a thread's place. All of it is spliced into other people's
// PTX, so it keeps to what old targets have and uses no local memory.
#pragma once
#include "owner.h"
#include <stddef.h>

#define SA_FIELD(arena, field) ((arena) + offsetof(SaArena, field))
#define SA_SETUP(arena, field) SA_FIELD(arena, setup.field)

// May return a stale value out of L1.
SA_INLINE uint64_t load_cached(uint64_t address) {
  uint64_t value;
  asm volatile("ld.global.ca.u64 %0, [%1];" : "=l"(value) : "l"(address));
  return value;
}

// For a word whose bits are only ever set: the value may lack some. Unlike the above, it does not make
// `ptxas` take a loop for a spin.
SA_INLINE uint64_t load_weak(uint64_t address) {
  uint64_t value;
  asm volatile("ld.global.nc.u64 %0, [%1];" : "=l"(value) : "l"(address));
  return value;
}

SA_INLINE uint32_t load_weak32(uint64_t address) {
  uint32_t value;
  asm volatile("ld.global.nc.u32 %0, [%1];" : "=r"(value) : "l"(address));
  return value;
}

SA_INLINE uint32_t load_cached32(uint64_t address) {
  uint32_t value;
  asm volatile("ld.global.ca.u32 %0, [%1];" : "=r"(value) : "l"(address));
  return value;
}

SA_INLINE uint32_t load_cached16(uint64_t address) {
  uint32_t value;
  asm volatile("ld.global.ca.u16 %0, [%1];" : "=r"(value) : "l"(address));
  return value;
}

SA_INLINE uint64_t load_fresh(uint64_t address) {
  uint64_t value;
  asm volatile("ld.volatile.global.u64 %0, [%1];" : "=l"(value) : "l"(address));
  return value;
}

SA_INLINE uint32_t load_fresh32(uint64_t address) {
  uint32_t value;
  asm volatile("ld.volatile.global.u32 %0, [%1];" : "=r"(value) : "l"(address));
  return value;
}

SA_INLINE void prefetch(uint64_t address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

SA_INLINE void or_into(uint64_t address, uint64_t bits) {
  asm volatile("red.global.or.b64 [%0], %1;" ::"l"(address), "l"(bits));
}

SA_INLINE void or_into32(uint64_t address, uint32_t bits) {
  asm volatile("red.global.or.b32 [%0], %1;" ::"l"(address), "r"(bits));
}

SA_INLINE void add_to(uint64_t address, uint64_t amount) {
  asm volatile("red.global.add.u64 [%0], %1;" ::"l"(address), "l"(amount));
}

// Writes `value` where there is zero, and returns what was there.
SA_INLINE uint64_t claim(uint64_t address, uint64_t value) {
  uint64_t old;
  asm volatile("atom.global.cas.b64 %0, [%1], 0, %2;" : "=l"(old) : "l"(address), "l"(value));
  return old;
}

// Writes `value` where there is zero, and returns what is there then. The read is weak, but as it follows its
// own thread's atomic it cannot be older than that.
SA_INLINE uint64_t claim_and_reload(uint64_t address, uint64_t value) {
  uint64_t now;
  asm volatile("atom.global.cas.b64 %0, [%1], 0, %2;\nld.global.u64 %0, [%1];"
               : "=&l"(now)
               : "l"(address), "l"(value));
  return now;
}

// Zero for a small count. What a loop works out from it is not moved before the loop, where it would hold
// registers throughout.
SA_INLINE uint32_t hidden_zero(uint32_t count) {
  uint32_t zero;
  asm("shr.u32 %0, %1, 31;" : "=r"(zero) : "r"(count));
  return zero;
}

SA_INLINE uint32_t lane_id() {
  uint32_t lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

// Ends a hook that `active` lanes entered together. A loop with an atomic lets lanes run on ahead, so a
// whole warp is brought together again. A part of one is not: lanes that entered at different times can be
// merged meanwhile, and then a wait with a mask from before can wait for ever. For the same reason, every
// other use of such a mask comes straight after `__activemask`, with no loop between.
SA_INLINE void rejoin(uint32_t active) {
  if (active == 0xffffffff) __syncwarp(0xffffffff);
}

SA_INLINE uint32_t multiprocessor_id() {
  uint32_t id;
  asm("mov.u32 %0, %%smid;" : "=r"(id));
  return id;
}

SA_INLINE uint64_t now_ns() {
  uint64_t time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

SA_INLINE uint32_t block_number() { return blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z); }

// The cluster's shape is an argument because PTX for older targets has no cluster registers.
SA_INLINE uint32_t own_code(uint32_t cluster_shape) {
  if (cluster_shape == 0) return block_owner(block_number());
  uint32_t x = cluster_shape & 255, y = cluster_shape >> 8 & 255, z = cluster_shape >> 16;
  uint32_t cluster = blockIdx.x / x + gridDim.x / x * (blockIdx.y / y + gridDim.y / y * (blockIdx.z / z));
  return cluster_owner(cluster, blockIdx.x % x + x * (blockIdx.y % y + y * (blockIdx.z % z)));
}

SA_INLINE uint64_t scramble(uint64_t value) {
  value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
  value = (value ^ value >> 27) * 0x94d049bb133111eb;
  return value ^ value >> 31;
}

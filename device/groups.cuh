// The sweep's table of groups, and the tallies on the way to it: a run in each lane, then a cache in each
// block.
#pragma once
#include "gpu.cuh"

constexpr uint32_t CACHED_GROUPS = 256;

struct BlockTally {
  uint32_t group[CACHED_GROUPS];
  uint32_t words[CACHED_GROUPS];
  unsigned long long inverted_address[CACHED_GROUPS];
};

SA_INLINE void add_to_group(SaArena *arena, uint32_t group, uint64_t words, uint64_t inverted_address) {
  atomicAdd((unsigned long long *)&arena->groups[group].words, words);
  atomicMax((unsigned long long *)&arena->groups[group].inverted_address, inverted_address);
}

// Finds a group, or adds it and calls describe(words) for its classes, a zeroed word for each plane.
template <class Describe>
SA_INLINE uint32_t group_of(SaArena *arena, uint64_t key, uint32_t level, Describe describe) {
  for (uint32_t tries = 0; tries < SA_MAX_PROBES; ++tries) {
    uint32_t group = (uint32_t(key >> 1) + tries * (uint32_t(key >> 32) | 1)) % SA_MAX_GROUPS;
    uint64_t address = uint64_t(&arena->groups[group].key), found = load_cached(address);
    if (found == 0) found = claim(address, key);
    if (found == key) return group;
    if (found != 0) continue;
    uint32_t number = atomicAdd(&arena->group_count, 1), planes = arena->setup.planes;
    arena->group_slots[number] = group;
    arena->groups[group].level = level;
    if ((number + 1) * planes > SA_CLASS_WORDS) break;
    describe(arena->class_words + number * planes);
    return group;
  }
  atomicOr(&arena->trouble, SA_GROUPS_FULL);
  return SA_NONE;
}

// Cells of one group that a lane met in a row.
struct Run {
  uint64_t key = 0, inverted_address = 0;
  uint32_t group = SA_NONE, words = 0;

  SA_INLINE void close(SaArena *arena, BlockTally &tally) {
    if (group == SA_NONE) return;
    uint32_t place = group % CACHED_GROUPS, holder = ((volatile uint32_t *)tally.group)[place];
    if (holder == SA_NONE) holder = atomicCAS(&tally.group[place], SA_NONE, group);
    if (holder != SA_NONE && holder != group) return add_to_group(arena, group, words, inverted_address);
    // A block's tally could wrap only after 16 GiB; the wrap is carried to the table.
    if (atomicAdd(&tally.words[place], words) > ~words) add_to_group(arena, group, uint64_t(1) << 32, 0);
    if (inverted_address > ((volatile unsigned long long *)tally.inverted_address)[place])
      atomicMax(&tally.inverted_address[place], inverted_address);
  }
};

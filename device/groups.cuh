// The sweep's table of groups, and the tallies on the way to it: a run in each lane, then a cache in each
// block.
#pragma once
#include "gpu.cuh"

constexpr uint32_t CACHED_GROUPS = 256, CACHE_PROBES = 8;

// A block's share of the memory is far below the 16 GiB at which `words` would wrap.
struct BlockTally {
  unsigned long long key[CACHED_GROUPS], inverted_address[CACHED_GROUPS], end[CACHED_GROUPS];
  uint32_t group[CACHED_GROUPS], words[CACHED_GROUPS];
};

// `classes` is a hash, and `region` a number for the allocation or page.
SA_INLINE uint64_t group_key(uint64_t classes, uint64_t region, uint32_t level) {
  return (classes + (region << 2) * 0x9e3779b97f4a7c16 + level * 0x9e3779b97f4a7c16) | 1;
}

SA_INLINE void add_to_group(SaArena *arena, uint32_t group, uint64_t words, uint64_t inverted_address,
                            uint64_t end) {
  if (group == SA_NONE) return;
  atomicAdd((unsigned long long *)&arena->groups[group].words, words);
  atomicMax((unsigned long long *)&arena->groups[group].inverted_address, inverted_address);
  atomicMax((unsigned long long *)&arena->groups[group].end, end);
}

// Finds a group, or adds it and calls describe(words) for its classes, a zeroed word for each bank.
template <class Describe>
SA_INLINE uint32_t group_of(SaArena *arena, uint64_t key, uint32_t level, Describe describe) {
#pragma unroll 1
  for (uint32_t tries = 0; tries < SA_MAX_PROBES; ++tries) {
    uint32_t group = (uint32_t(key >> 1) + tries * (uint32_t(key >> 32) | 1)) % SA_MAX_GROUPS;
    uint64_t address = uint64_t(&arena->groups[group].key), found = load_cached(address);
    if (found == 0) found = claim(address, key);
    if (found == key) return group;
    if (found != 0) continue;
    uint32_t number = atomicAdd(&arena->group_count, 1), banks = arena->setup.banks;
    arena->group_slots[number] = group;
    arena->groups[group].level = level;
    if ((number + 1) * banks > SA_CLASS_WORDS) break;
    describe(arena->class_words + number * banks);
    return group;
  }
  atomicOr(&arena->trouble, SA_GROUPS_FULL);
  return SA_NONE;
}

// Cells of one group that a lane met in a row.
struct Run {
  uint64_t key = 0, inverted_address = 0, end = 0;
  // Its place in the block's tally, or if that is full, its group.
  uint32_t place = SA_NONE, group = SA_NONE, words = 0;

  // Only a block's first lane to meet a group goes to the table: all at once would queue at one word.
  template <class Describe>
  SA_INLINE void open(SaArena *arena, BlockTally &tally, uint64_t new_key, uint32_t level,
                      Describe describe) {
    *this = {new_key};
#pragma unroll 1
    for (uint32_t tries = 0; tries < CACHE_PROBES && place == SA_NONE; ++tries) {
      uint32_t at = (uint32_t(key >> 40) + tries) % CACHED_GROUPS;
      uint64_t found = ((volatile unsigned long long *)tally.key)[at];
      if (found == 0) found = atomicCAS(&tally.key[at], 0, key);
      if (found == 0 || found == key) place = at;
      if (found == key) return;
    }
    group = group_of(arena, key, level, describe);
    if (place != SA_NONE) tally.group[place] = group;
  }

  SA_INLINE void add(uint64_t address, uint64_t their_end, uint32_t more_words) {
    words += more_words;
    inverted_address = max(inverted_address, ~address), end = max(end, their_end);
  }

  SA_INLINE void close(SaArena *arena, BlockTally &tally) {
    if (place == SA_NONE) return add_to_group(arena, group, words, inverted_address, end);
    atomicAdd(&tally.words[place], words);
    if (inverted_address > ((volatile unsigned long long *)tally.inverted_address)[place])
      atomicMax(&tally.inverted_address[place], inverted_address);
    if (end > ((volatile unsigned long long *)tally.end)[place]) atomicMax(&tally.end[place], end);
  }
};

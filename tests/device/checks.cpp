// The device's owner codes and tensor boxes, compiled for the host and held against plain references.
#include "../../device/tensor.h"
#include <cstdio>
#include <cstdlib>
#include <random>
#include <set>

#define CHECK(condition) ((condition) ? 0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1), 0))

std::mt19937 generator(1);
uint32_t below(uint32_t bound) { return generator() % bound; }

// Numbers that differ in one bit are the hardest to tell apart.
uint32_t near(uint32_t number, uint32_t bits) {
  return below(2) ? number ^ 1u << below(bits) : below(1u << bits);
}

void owners() {
  uint32_t block = below(1u << SA_BLOCK_BITS), other = near(block, SA_BLOCK_BITS);
  CHECK(block_owner(block) != 0);
  CHECK(sharing_level(block_owner(block), false) == SA_LEVEL_BLOCK);
  CHECK(sharing_level(block_owner(block) | block_owner(other), false) ==
        (block == other ? SA_LEVEL_BLOCK : SA_LEVEL_GPU));

  uint32_t cluster = below(1u << SA_CLUSTER_BITS), rank = below(16), cell = cluster_owner(cluster, rank),
           level = SA_LEVEL_BLOCK;
  for (int party = 0; party < 3; ++party) {
    CHECK(sharing_level(cell, true) == level);
    uint32_t its_cluster = below(3) ? cluster : near(cluster, SA_CLUSTER_BITS),
             its_rank = below(2) ? rank : near(rank, SA_RANK_BITS);
    cell |= cluster_owner(its_cluster, its_rank);
    level = std::max<uint32_t>(level, its_cluster != cluster ? SA_LEVEL_GPU
                                      : its_rank != rank     ? SA_LEVEL_CLUSTER
                                                             : SA_LEVEL_BLOCK);
  }
  CHECK(sharing_level(SA_EVERY_OWNER, false) == SA_LEVEL_GPU &&
        sharing_level(SA_EVERY_OWNER, true) == SA_LEVEL_GPU);
}

// Three dimensions of 4-byte elements, with a box that may hang over any edge.
void boxes() {
  constexpr uint32_t F32 = 7, BASE = 0x10000;
  int32_t size[3], box[3], corner[3], step[] = {1, int32_t(1 + below(3)), int32_t(1 + below(3))};
  for (int axis = 0; axis < 3; ++axis)
    size[axis] = 1 + below(12), box[axis] = 1 + below(8), corner[axis] = int32_t(below(16)) - 4;
  box[0] *= 4, corner[0] *= 4;
  uint32_t stride[] = {4, 64, 1024}, words[16] = {BASE, 0, 2 << 4 | F32 << 7, stride[1] / 16, stride[2] / 16};
  for (int axis = 0; axis < 3; ++axis)
    words[8 + axis] = size[axis] - 1, words[13] |= (step[axis] - 1) << 3 * axis;
  words[13] |= (box[0] - 1) << 24, words[14] = (box[1] - 1) | (box[2] - 1) << 8;

  bool writes = below(2);
  std::multiset<uint64_t> wanted, got;
  int32_t row = writes ? (size[0] + 3) / 4 * 4 : size[0];
  for (int32_t z = corner[2]; z < corner[2] + box[2]; z += step[2])
    for (int32_t y = corner[1]; y < corner[1] + box[1]; y += step[1])
      for (int32_t x = corner[0]; x < corner[0] + box[0]; ++x)
        if (x >= 0 && y >= 0 && z >= 0 && x < row && y < size[1] && z < size[2])
          wanted.insert(BASE + x * stride[0] + y * stride[1] + z * stride[2]);
  uint32_t parties = below(2) ? 1 : 32;
  for (uint32_t party = 0; party < parties; ++party)
    for_each_box_row({words}, {corner[0], corner[1], corner[2], 0, 0}, writes, {party, parties},
                     [&](uint64_t address, uint32_t bytes) {
                       for (uint32_t at = 0; at < bytes; at += 4) got.insert(address + at);
                     });
  CHECK(got == wanted);
  CHECK(got.empty() || *got.rbegin() < BASE + TensorMap{words}.extent());
}

int main() {
  for (int trial = 0; trial < 50000; ++trial) owners(), boxes();
  puts("ok");
}

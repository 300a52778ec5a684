// From a tensor map and a copy's coordinates to the bytes that the copy touches. The map's layout is
// undocumented, so the host checks it against the driver before it trusts this. Compiles for the host too.
#pragma once
#include "owner.h"

struct TensorMap {
  const uint32_t *words;

  SA_INLINE uint64_t base() const { return words[0] | uint64_t(words[1]) << 32; }
  SA_INLINE uint32_t rank() const { return (words[2] >> 4 & 7) + 1; }
  SA_INLINE bool interleaved() const { return words[2] >> 11 & 3; }
  SA_INLINE uint64_t size(uint32_t dimension) const { return uint64_t(words[8 + dimension]) + 1; }
  SA_INLINE uint32_t step(uint32_t dimension) const { return (words[13] >> 3 * dimension & 7) + 1; }

  // 0 for a type that is not whole bytes, or not known.
  SA_INLINE uint32_t element_bytes() const {
    constexpr uint64_t NIBBLE_PER_TYPE = 0x0004428442884421;
    return NIBBLE_PER_TYPE >> 4 * (words[2] >> 7 & 15) & 15;
  }

  // In bytes, for a dimension from 1.
  SA_INLINE uint64_t stride(uint32_t dimension) const {
    return (words[2 + dimension] | uint64_t(words[7] >> 4 * (dimension - 1) & 15) << 32) * 16;
  }

  SA_INLINE uint32_t box(uint32_t dimension) const {
    return (dimension == 0 ? words[13] >> 24 : words[14] >> 8 * (dimension - 1) & 255) + 1;
  }

  // From the base to the end of the last 16-byte piece. An interleaved element has up to 32 bytes.
  SA_INLINE uint64_t extent() const {
    uint64_t bytes = size(0) * (interleaved() ? 32 : element_bytes());
    for (uint32_t dimension = 1; dimension < rank(); ++dimension)
      bytes += (size(dimension) - 1) * stride(dimension);
    return (bytes + 15) / 16 * 16;
  }
};

struct Coordinates {
  int32_t x, y, z, w, v;

  // Not an array: indexing one at run time would put it in local memory.
  SA_INLINE int32_t operator[](uint32_t dimension) const {
    return dimension == 0 ? x : dimension == 1 ? y : dimension == 2 ? z : dimension == 3 ? w : v;
  }
};

// One of several threads that take a copy's rows in turn: a thread alone, or a lane of a whole warp.
struct Share {
  uint32_t first, parties;
};

// Calls visit(address, bytes) for this share of the box's rows, clipped to the tensor. The hardware
// writes whole 16-byte pieces, also past the end of a tensor's row.
template <class Visit>
SA_INLINE void for_each_box_row(TensorMap map, Coordinates corner, bool writes, Share share, Visit visit) {
  int64_t first = corner.x < 0 ? 0 : corner.x, end = int64_t(corner.x) + map.box(0);
  if (end > int64_t(map.size(0))) end = map.size(0);
  if (first >= end) return;
  uint32_t bytes = uint32_t(end - first) * map.element_bytes();
  uint64_t start = map.base() + first * map.element_bytes();
  if (writes) bytes += -uint32_t(start + bytes) % 16;
  for (uint32_t row = share.first;; row += share.parties) {
    uint64_t address = start;
    uint32_t rest = row;
    bool inside = true;
#pragma unroll 1
    for (uint32_t dimension = 1; dimension < map.rank(); ++dimension) {
      uint32_t step = map.step(dimension), places = (map.box(dimension) + step - 1) / step;
      int64_t index = int64_t(corner[dimension]) + rest % places * step;
      rest /= places;
      inside = inside && uint64_t(index) < map.size(dimension);
      address += index * map.stride(dimension);
    }
    if (rest != 0) return;
    if (inside) visit(address, bytes);
  }
}

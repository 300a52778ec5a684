// Owner codes. The OR of two different owners is never an owner, so a cell shows how widely its word
// is shared, whatever the order of the accesses. Compiles for the host too.
#pragma once
#include "layout.h"

#ifdef __CUDACC__
#define SA_INLINE __device__ __forceinline__
#define SA_POPCOUNT __popc
#else
#define SA_INLINE inline
#define SA_POPCOUNT __builtin_popcount
#endif

constexpr uint32_t RANK_CODE_BITS = SA_RANK_BITS + SA_RANK_ZEROS_BITS;

SA_INLINE uint32_t berger(uint32_t number, uint32_t bits, uint32_t zeros_bits) {
  return number << zeros_bits | (bits - SA_POPCOUNT(number));
}

SA_INLINE bool is_one_party(uint32_t code, uint32_t bits, uint32_t zeros_bits) {
  return code == berger(code >> zeros_bits, bits, zeros_bits);
}

SA_INLINE uint32_t block_owner(uint32_t block) { return berger(block, SA_BLOCK_BITS, SA_ZEROS_BITS); }

SA_INLINE uint32_t cluster_owner(uint32_t cluster, uint32_t rank) {
  return berger(cluster, SA_CLUSTER_BITS, SA_ZEROS_BITS) << RANK_CODE_BITS |
         berger(rank, SA_RANK_BITS, SA_RANK_ZEROS_BITS);
}

SA_INLINE uint32_t sharing_level(uint32_t owners, bool clustered) {
  // With no branch, as the sweep does this for every cell.
  bool one_cluster = is_one_party(owners >> (clustered ? RANK_CODE_BITS : 0),
                                  clustered ? SA_CLUSTER_BITS : SA_BLOCK_BITS, SA_ZEROS_BITS);
  bool one_rank = is_one_party(owners & ((1u << RANK_CODE_BITS) - 1), SA_RANK_BITS, SA_RANK_ZEROS_BITS);
  return uint32_t(!one_cluster) * SA_LEVEL_GPU +
         uint32_t(one_cluster & clustered & !one_rank) * SA_LEVEL_CLUSTER;
}

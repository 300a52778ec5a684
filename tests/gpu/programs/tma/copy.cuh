// One TMA copy of any kind, rank and origin of its map. With constant arguments it folds to one instruction.
#pragma once
#include "checks.cuh"

enum Operation { LOAD, STORE, REDUCE, MULTICAST, IM2COL };
enum Place { PARAMETER, CONSTANT, GLOBAL, BUILT_ON_DEVICE };

struct Kind {
  Operation operation;
  int rank;
  Place place;

  __host__ __device__ constexpr bool loads() const { return operation != STORE && operation != REDUCE; }
  __host__ __device__ constexpr int cluster() const { return operation == MULTICAST ? 2 : 1; }
};

constexpr int BOX_BYTES = 16 << 10;

struct Copy {
  CUtensorMap map;
  CUtensorMap *global_map;
  char *base;
  cuuint64_t sizes[5], strides[4];
  int coordinates[5];
  unsigned short offset;
  unsigned most_bytes;
};

__constant__ CUtensorMap constant_map;

// Operands: %0 the map, %1 the box, %2 the mbarrier, %3 an im2col offset, %4 a block mask, then coordinates.
#define ISSUE(text)                                                                                          \
  asm volatile(text::"l"(map), "r"(box), "r"(landed), "h"(copy.offset), "h"((unsigned short)3), "r"(at[0]),  \
               "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])                                                \
               : "memory")
#define TO_SHARED ".shared::cluster.global"
#define ON_MBARRIER ".mbarrier::complete_tx::bytes"
#define ISSUE_TILED(dimensions, tensor)                                                                      \
  if (kind.operation == LOAD)                                                                                \
    ISSUE("cp.async.bulk.tensor." dimensions TO_SHARED ON_MBARRIER " [%1], " tensor ", [%2];");              \
  if (kind.operation == MULTICAST)                                                                           \
    ISSUE("cp.async.bulk.tensor." dimensions TO_SHARED ON_MBARRIER ".multicast::cluster [%1], " tensor       \
          ", [%2], %4;");                                                                                    \
  if (kind.operation == STORE)                                                                               \
    ISSUE("cp.async.bulk.tensor." dimensions ".global.shared::cta.bulk_group " tensor ", [%1];");            \
  if (kind.operation == REDUCE)                                                                              \
  ISSUE("cp.reduce.async.bulk.tensor." dimensions ".global.shared::cta.add.bulk_group " tensor ", [%1];")
#define ISSUE_ANY(dimensions, tensor, offsets)                                                               \
  ISSUE_TILED(dimensions, tensor);                                                                           \
  if (kind.operation == IM2COL)                                                                              \
  ISSUE("cp.async.bulk.tensor." dimensions TO_SHARED ".im2col" ON_MBARRIER " [%1], " tensor                  \
        ", [%2], " offsets ";")

__device__ __forceinline__ void issue(Kind kind, const Copy &copy, const void *map, unsigned box,
                                      unsigned landed) {
  const int *at = copy.coordinates;
  if (kind.rank == 1) {
    ISSUE_TILED("1d", "[%0, {%5}]");
  } else if (kind.rank == 2) {
    ISSUE_TILED("2d", "[%0, {%5, %6}]");
  } else if (kind.rank == 3) {
    ISSUE_ANY("3d", "[%0, {%5, %6, %7}]", "{%3}");
  } else if (kind.rank == 4) {
    ISSUE_ANY("4d", "[%0, {%5, %6, %7, %8}]", "{%3, %3}");
  } else {
    ISSUE_ANY("5d", "[%0, {%5, %6, %7, %8, %9}]", "{%3, %3, %3}");
  }
}

template <int DIMENSION = 0> __device__ __forceinline__ void replace_shape(int rank, const Copy &copy) {
  asm volatile("tensormap.replace.tile.global_dim.global.b1024.b32 [%0], %1, %2;" ::"l"(copy.global_map),
               "n"(DIMENSION), "r"(unsigned(copy.sizes[DIMENSION]))
               : "memory");
  if constexpr (DIMENSION < 4) {
    if (DIMENSION + 1 == rank) return;
    asm volatile("tensormap.replace.tile.global_stride.global.b1024.b64 [%0], %1, %2;" ::"l"(copy.global_map),
                 "n"(DIMENSION), "l"(copy.strides[DIMENSION])
                 : "memory");
    replace_shape<DIMENSION + 1>(rank, copy);
  }
}

__device__ __forceinline__ const void *find_map(Kind kind, const Copy &copy) {
  if (kind.place == PARAMETER) return &copy.map;
  if (kind.place == CONSTANT) return &constant_map;
  if (kind.place == BUILT_ON_DEVICE) {
    replace_shape(kind.rank, copy);
    asm volatile("tensormap.replace.tile.global_address.global.b1024.b64 [%0], %1;\n"
                 "fence.proxy.tensormap::generic.release.gpu;" ::"l"(copy.global_map),
                 "l"(copy.base)
                 : "memory");
  }
  asm volatile("fence.proxy.tensormap::generic.acquire.sys [%0], 128;" ::"l"(copy.global_map) : "memory");
  return copy.global_map;
}

__device__ __forceinline__ void meet(Kind kind) {
  if (kind.cluster() == 1) __syncthreads();
  if (kind.cluster() > 1) asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// Gives up after 2 ms, as only an upper bound of the bytes is known beforehand.
__device__ __forceinline__ void await_load(unsigned landed) {
  for (int tries = 0, done = 0; !done && tries < 2000; ++tries) {
    __nanosleep(1000);
    asm volatile("{ .reg .pred done; mbarrier.test_wait.parity.shared::cta.b64 done, [%1], 0;\n"
                 "selp.u32 %0, 1, 0, done; }"
                 : "=r"(done)
                 : "r"(landed)
                 : "memory");
  }
}

// Called by all threads of the grid's first cluster. Returns the box, which for a load was zero before.
__device__ __forceinline__ const unsigned *make_copy(Kind kind, const Copy &copy) {
  __shared__ alignas(1024) unsigned box[BOX_BYTES / 4];
  __shared__ unsigned long long barrier;
  unsigned landed = __cvta_generic_to_shared(&barrier);
  // These bytes make an ordinary number in every element type.
#pragma unroll 1
  for (int word = threadIdx.x; word < BOX_BYTES / 4; word += THREADS)
    box[word] = kind.loads() ? 0 : 0x3c3c3c3c;
  if (threadIdx.x == 0 && kind.loads())
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;\n"
                 "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(landed),
                 "r"(copy.most_bytes)
                 : "memory");
  asm volatile("fence.proxy.async;" ::: "memory");
  meet(kind);
  if (threadIdx.x == 0) {
    if (blockIdx.x == 0) issue(kind, copy, find_map(kind, copy), __cvta_generic_to_shared(box), landed);
    if (kind.loads()) await_load(landed);
    if (!kind.loads()) asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
  }
  meet(kind);
  return box;
}

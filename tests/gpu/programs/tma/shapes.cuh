// Random tensors, boxes and coordinates that the hardware accepts.
#pragma once
#include "copy.cuh"
#include <random>

// Every tensor fits, with room on both sides.
constexpr int ARENA_BYTES = 1 << 20;

struct Element {
  CUtensorMapDataType type;
  int bytes;
};

// The first six can be added to.
constexpr Element ELEMENTS[] = {{CU_TENSOR_MAP_DATA_TYPE_UINT32, 4},   {CU_TENSOR_MAP_DATA_TYPE_INT32, 4},
                                {CU_TENSOR_MAP_DATA_TYPE_UINT64, 8},   {CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2},
                                {CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2}, {CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 4},
                                {CU_TENSOR_MAP_DATA_TYPE_UINT8, 1},    {CU_TENSOR_MAP_DATA_TYPE_UINT16, 2},
                                {CU_TENSOR_MAP_DATA_TYPE_INT64, 8},    {CU_TENSOR_MAP_DATA_TYPE_FLOAT64, 8}};

class Shape {
public:
  Element element;
  cuuint32_t box[5] = {}, steps[5] = {1, 1, 1, 1, 1};
  Copy copy{};
  // What lies in global memory before the kernel starts.
  CUtensorMap initial_map;

  Shape(Kind kind, unsigned seed, char *arena) : kind(kind), random(seed) {
    element = ELEMENTS[between(0, kind.operation == REDUCE ? 5 : 9)];
    copy.base = arena + 4096 + 16 * between(0, 63);
    copy.global_map = (CUtensorMap *)(arena + ARENA_BYTES);
    box[0] = 16 * between(1, 8) / element.bytes;
    kind.operation == IM2COL ? choose_im2col() : choose_tiled();
  }

private:
  Kind kind;
  std::mt19937 random;

  int between(int low, int high) { return low + random() % (high - low + 1); }

  void choose_strides() {
    cuuint64_t extent = element.bytes * copy.sizes[0];
    for (int outer = 1; outer < kind.rank; ++outer) {
      copy.strides[outer - 1] = (extent + 15) / 16 * 16 + 16 * between(0, 3);
      extent = copy.strides[outer - 1] * copy.sizes[outer];
    }
  }

  void choose_tiled() {
    constexpr int LONGEST_EDGE[] = {0, 0, 64, 10, 5, 3};
    copy.most_bytes = box[0] * element.bytes;
    for (int dimension = 0; dimension < kind.rank; ++dimension) {
      if (dimension > 0) box[dimension] = between(1, LONGEST_EDGE[kind.rank]);
      int edge = box[dimension], size = between(edge / 2 + 1, 2 * edge);
      if (between(0, 3) == 0) steps[dimension] = between(2, 3);
      copy.sizes[dimension] = size;
      copy.coordinates[dimension] = between(kind.loads() ? -edge / 2 : 0, size - 1);
      if (dimension > 0) copy.most_bytes *= (edge + steps[dimension] - 1) / steps[dimension];
    }
    // A box starts on a multiple of 16 bytes.
    copy.coordinates[0] -= copy.coordinates[0] % (16 / element.bytes);
    choose_strides();

    int row = box[0] * element.bytes;
    auto swizzle = row == 32    ? CU_TENSOR_MAP_SWIZZLE_32B
                   : row == 64  ? CU_TENSOR_MAP_SWIZZLE_64B
                   : row == 128 ? CU_TENSOR_MAP_SWIZZLE_128B
                                : CU_TENSOR_MAP_SWIZZLE_NONE;
    auto promotion = CUtensorMapL2promotion(between(0, 3));
    auto encode = [&](CUtensorMap *map, char *base, const cuuint64_t *sizes, const cuuint64_t *strides) {
      DRIVER(cuTensorMapEncodeTiled(map, element.type, kind.rank, base, sizes, strides, box, steps,
                                    CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, promotion,
                                    CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
    };
    encode(&copy.map, copy.base, copy.sizes, copy.strides);
    initial_map = copy.map;
    // A recorder that trusts what the host encoded sees this other tensor.
    cuuint64_t ones[] = {1, 1, 1, 1, 1}, sixteens[] = {16, 16, 16, 16};
    if (kind.place == BUILT_ON_DEVICE) encode(&initial_map, copy.base - 1024, ones, sixteens);
  }

  // A filter of width 3 over images that are padded by 1.
  void choose_im2col() {
    int pixels = between(8, 32), corner[] = {-1, -1, -1};
    copy.sizes[0] = 2 * box[0];
    copy.coordinates[0] = between(0, 1) * box[0];
    for (int dimension = 1; dimension < kind.rank; ++dimension) {
      copy.sizes[dimension] = between(3, 5);
      copy.coordinates[dimension] = between(0, 1);
    }
    copy.offset = between(0, 2);
    copy.most_bytes = pixels * box[0] * element.bytes;
    choose_strides();
    DRIVER(cuTensorMapEncodeIm2col(&copy.map, element.type, kind.rank, copy.base, copy.sizes, copy.strides,
                                   corner, corner, box[0], pixels, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                                   CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                                   CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
    initial_map = copy.map;
  }
};

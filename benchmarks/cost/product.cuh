// Times a matrix product that has one thread for each result.
#pragma once
#include "../matrices.cuh"

using Multiply = void (*)(const float *a, const float *b, float *c, int columns, int depth);

// A block has `tile` x `tile` threads.
inline int time_product(int argc, char **argv, Multiply multiply, int tile, size_t small_rows) {
  Benchmark benchmark(argc, argv);
  size_t rows = benchmark.by_size_or_tenfold(small_rows, 2048), side = std::min<size_t>(rows, 2048);
  float *a = small_integers<float>(rows * side, 0), *b = small_integers<float>(side * side, 1 << 30);
  float *c = zeroed<float>(rows * side);
  benchmark.time(
      [&] { multiply<<<dim3(side / tile, rows / tile), dim3(tile, tile)>>>(a, b, c, side, side); });
  return benchmark.finish(is_product(c, a, b, rows, side, side));
}

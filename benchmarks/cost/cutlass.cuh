// A product of halves on tensor cores by CUTLASS, whose blocks share tiles of the result and take turns
// there.
#pragma once
#include "../matrices.cuh"
#include <cutlass/gemm/device/gemm_universal.h>

using Half = cutlass::half_t;
using Rows = cutlass::layout::RowMajor;
template <int M, int N, int K> using Tile = cutlass::gemm::GemmShape<M, N, K>;

template <class Swizzle>
using Product = cutlass::gemm::device::GemmUniversal<
    Half, Rows, Half, Rows, float, Rows, float, cutlass::arch::OpClassTensorOp, cutlass::arch::Sm80,
    Tile<128, 128, 32>, Tile<64, 64, 32>, Tile<16, 8, 16>,
    cutlass::epilogue::thread::LinearCombination<float, 4, float, float>, Swizzle, 4>;

inline void check_cutlass(cutlass::Status status) {
  if (status != cutlass::Status::kSuccess) fail(std::string("CUTLASS: ") + cutlassGetStatusString(status));
}

// `splits` is the number of blocks for each tile; 1 leaves the choice to stream-K.
template <class Swizzle> int time_product(int argc, char **argv, int splits) {
  Benchmark benchmark(argc, argv);
  int rows = benchmark.by_size_or_tenfold(256, 1536), columns = 1536, depth = 4096;
  Half *a = small_integers<Half>(size_t(rows) * depth, 0);
  Half *b = small_integers<Half>(size_t(depth) * columns, 1 << 30);
  float *c = zeroed<float>(size_t(rows) * columns);
  typename Product<Swizzle>::Arguments arguments(cutlass::gemm::GemmUniversalMode::kGemm,
                                                 {rows, columns, depth}, splits, {1.0f, 0.0f}, a, b, c, c, 0,
                                                 0, 0, 0, depth, columns, columns, columns);
  Product<Swizzle> product;
  check_cutlass(product.initialize(arguments, zeroed<char>(product.get_workspace_size(arguments) + 1)));
  benchmark.time([&] { check_cutlass(product.run()); });
  return benchmark.finish(is_product(c, a, b, rows, columns, depth));
}

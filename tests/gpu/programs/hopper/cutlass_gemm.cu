// A warp-specialized CUTLASS product for Hopper, in clusters of two blocks, with TMA loads and stores.
#include "case.cuh"
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

using namespace cute;
using Half = cutlass::half_t;
using Rows = cutlass::layout::RowMajor;
using TileShape = Shape<_128, _128, _64>;
using Cluster = Shape<_2, _1, _1>;
using Hopper = cutlass::arch::Sm90;
using TensorCores = cutlass::arch::OpClassTensorOp;

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Hopper, TensorCores, TileShape, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float, float,
    float, Rows, 4, float, Rows, 4, cutlass::epilogue::TmaWarpSpecializedCooperative>::CollectiveOp;
using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    Hopper, TensorCores, Half, Rows, 8, Half, cutlass::layout::ColumnMajor, 8, float, TileShape, Cluster,
    cutlass::gemm::collective::StageCountAutoCarveout<int(sizeof(Epilogue::SharedStorage))>,
    cutlass::gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;
using Kernel = cutlass::gemm::kernel::GemmUniversal<Shape<int, int, int>, Mainloop, Epilogue>;
using Gemm = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;

constexpr int N = 2048;

template <class T> T *filled(T value) {
  T *memory = zeroed<T>(N * N);
  std::vector<T> host(N * N, value);
  CUDA(cudaMemcpy(memory, host.data(), N * N * sizeof(T), cudaMemcpyHostToDevice));
  return memory;
}

int main(int, char **argv) {
  Half *a = filled(Half(1.0f)), *b = filled(Half(2.0f));
  float *c = filled(3.0f), *d = filled(0.0f);
  Kernel::StrideA stride{N, _1{}, 0};
  Gemm::Arguments arguments{cutlass::gemm::GemmUniversalMode::kGemm,
                            {N, N, N},
                            {a, stride, b, stride},
                            {{1.0f, 1.0f}, c, stride, d, stride}};
  Gemm gemm;
  void *workspace = zeroed<char>(Gemm::get_workspace_size(arguments) + 1);
  if (gemm.initialize(arguments, workspace) != cutlass::Status::kSuccess) return 2;
  run(argv, [] {}, [&] { gemm.run(); });
  std::vector<float> result(N * N);
  CUDA(cudaMemcpy(result.data(), d, N * N * sizeof(float), cudaMemcpyDeviceToHost));
  return expect(std::count(result.begin(), result.end(), 2.0f * N + 3), N * N);
}

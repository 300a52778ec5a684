// A matrix product with one thread for each result, and every operand read from global memory.
#include "../matrices.cuh"
#include "one_fence.cuh"

constexpr int SIDE = 16;

__global__ void multiply(const float *a, const float *b, float *c, int columns, int depth) {
  int row = blockIdx.y * SIDE + threadIdx.y, column = blockIdx.x * SIDE + threadIdx.x;
  float sum = 0;
  for (int k = 0; k < depth; ++k) sum += a[row * depth + k] * b[k * columns + column];
  c[row * columns + column] = sum;
  one_fence();
}

int main(int argc, char **argv) {
  Benchmark benchmark(argc, argv);
  size_t rows = benchmark.by_size_or_tenfold(96, 2048), side = std::min<size_t>(rows, 2048);
  float *a = small_integers<float>(rows * side, 0), *b = small_integers<float>(side * side, 1 << 30);
  float *c = zeroed<float>(rows * side);
  benchmark.time(
      [&] { multiply<<<dim3(side / SIDE, rows / SIDE), dim3(SIDE, SIDE)>>>(a, b, c, side, side); });
  return benchmark.finish(is_product(c, a, b, rows, side, side));
}

// A matrix product that stages 32 x 32 tiles in shared memory.
#include "../matrices.cuh"
#include "one_fence.cuh"

constexpr int TILE = 32;

__global__ void multiply(const float *a, const float *b, float *c, int columns, int depth) {
  __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
  int row = blockIdx.y * TILE + threadIdx.y, column = blockIdx.x * TILE + threadIdx.x;
  float sum = 0;
  for (int start = 0; start < depth; start += TILE) {
    a_tile[threadIdx.y][threadIdx.x] = a[row * depth + start + threadIdx.x];
    b_tile[threadIdx.y][threadIdx.x] = b[(start + threadIdx.y) * columns + column];
    __syncthreads();
    for (int k = 0; k < TILE; ++k) sum += a_tile[threadIdx.y][k] * b_tile[k][threadIdx.x];
    __syncthreads();
  }
  c[row * columns + column] = sum;
  one_fence();
}

int main(int argc, char **argv) {
  Benchmark benchmark(argc, argv);
  size_t rows = benchmark.by_size_or_tenfold(256, 2048), side = std::min<size_t>(rows, 2048);
  float *a = small_integers<float>(rows * side, 0), *b = small_integers<float>(side * side, 1 << 30);
  float *c = zeroed<float>(rows * side);
  benchmark.time(
      [&] { multiply<<<dim3(side / TILE, rows / TILE), dim3(TILE, TILE)>>>(a, b, c, side, side); });
  return benchmark.finish(is_product(c, a, b, rows, side, side));
}

// A matrix product with one thread for each result, and every operand read from global memory.
#include "one_fence.cuh"
#include "product.cuh"

constexpr int SIDE = 16;

__global__ void multiply(const float *a, const float *b, float *c, int columns, int depth) {
  int row = blockIdx.y * SIDE + threadIdx.y, column = blockIdx.x * SIDE + threadIdx.x;
  float sum = 0;
  for (int k = 0; k < depth; ++k) sum += a[row * depth + k] * b[k * columns + column];
  c[row * columns + column] = sum;
  one_fence();
}

int main(int argc, char **argv) { return time_product(argc, argv, multiply, SIDE, 96); }

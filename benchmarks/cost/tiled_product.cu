// A matrix product that stages 32 x 32 tiles in shared memory.
#include "one_fence.cuh"
#include "product.cuh"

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

int main(int argc, char **argv) { return time_product(argc, argv, multiply, TILE, 256); }

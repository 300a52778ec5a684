// A matrix product that is split along its depth. Warps add their parts to the block's tile under a lock
// in shared memory, and blocks add their tiles to the result under locks in global memory. Both kinds of
// lock are written the same way, with device fences.
#include "../matrices.cuh"

constexpr int WARPS = 8, ROWS = WARPS, WARP_DEPTH = 32, BLOCK_DEPTH = WARPS * WARP_DEPTH;

__global__ void multiply(const float *a, const float *b, float *c, int columns, int depth, int *tile_locks) {
  __shared__ float tile[ROWS][WARP];
  __shared__ int block_lock;
  int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  tile[warp][lane] = 0;
  if (threadIdx.x == 0) block_lock = 0;
  __threadfence(); //~ safe remove, variant 2
  __syncthreads();

  int first_row = blockIdx.z * ROWS, column = blockIdx.y * WARP + lane;
  int start = blockIdx.x * BLOCK_DEPTH + warp * WARP_DEPTH;
  float part[ROWS] = {};
  for (int k = start; k < start + WARP_DEPTH; ++k) {
    float factor = b[k * columns + column];
    for (int row = 0; row < ROWS; ++row) part[row] += a[(first_row + row) * depth + k] * factor;
  }

  if (lane == 0) {
    while (atomicCAS(&block_lock, 0, 1) != 0) {}
    __threadfence(); //~ safe block, variant 3
  }
  __syncwarp();
  for (int row = 0; row < ROWS; ++row) tile[row][lane] += part[row];
  __syncwarp();
  if (lane == 0) {
    __threadfence(); //~ safe block, variant 3
    atomicExch(&block_lock, 0);
  }
  __syncthreads();

  int *tile_lock = &tile_locks[blockIdx.z * gridDim.y + blockIdx.y];
  if (threadIdx.x == 0) {
    while (atomicCAS(tile_lock, 0, 1) != 0) {}
    __threadfence(); //~ keep
  }
  __syncthreads();
  c[(first_row + warp) * columns + column] += tile[warp][lane];
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence(); //~ keep
    atomicExch(tile_lock, 0);
  }
}

int main(int argc, char **argv) {
  Benchmark benchmark(argc, argv);
  size_t side = benchmark.by_size(32, 2048), depth = benchmark.by_size(1024, 2048);
  float *a = small_integers<float>(side * depth, 0), *b = small_integers<float>(depth * side, 1 << 30);
  float *c = zeroed<float>(side * side);
  dim3 grid(depth / BLOCK_DEPTH, side / WARP, side / ROWS);
  int *tile_locks = zeroed<int>(grid.y * grid.z);
  benchmark.time([&] { clear(c, side * side); },
                 [&] { multiply<<<grid, WARPS * WARP>>>(a, b, c, side, depth, tile_locks); });
  return benchmark.finish(is_product(c, a, b, side, side, depth));
}

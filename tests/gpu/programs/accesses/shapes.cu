// Warps that cover whole lines, parts of lines and single words, in every width. What they touch does not
// depend on the schedule, so all recorders must find the same. The values mean nothing.
#include "checks.cuh"

constexpr int BYTES = 1 << 20, BLOCK_BYTES = 6 << 10, MARGIN = 16 << 10;

// Neighbouring blocks overlap. Some start off a line, and some leave out the end of each warp.
template <class T> __device__ T *start_of_block(T *memory) {
  int block = blockIdx.x + gridDim.x * blockIdx.y;
  if (block % 5 == 4 && threadIdx.x % 32 >= 20) return nullptr;
  return memory + (MARGIN + block * BLOCK_BYTES) / sizeof(T) + (block % 3 == 1 ? block : 0);
}

template <class T, int ROWS, int ROW_STEP, int LANE_STEP> __device__ void move_rows(T *memory) {
  T *block = start_of_block(memory);
  if (!block) return;
  T *own = block + threadIdx.x * LANE_STEP, values[ROWS];
#pragma unroll
  for (int row = 0; row < ROWS; ++row) values[row] = own[row * ROW_STEP];
  __threadfence();
#pragma unroll
  for (int row = 0; row < ROWS; ++row) own[4096 / sizeof(T) + row * ROW_STEP] = values[row];
}

template <class T, int ROWS, int ROW_STEP, int LANE_STEP = 1> __global__ void rows(T *memory) {
  move_rows<T, ROWS, ROW_STEP, LANE_STEP>(memory);
}

__global__ void __cluster_dims__(2, 2, 1) in_clusters(int *memory) { move_rows<int, 4, 512, 1>(memory); }

__global__ void either_allocation(int *even, int *odd) {
  move_rows<int, 2, 64, 1>((threadIdx.x + blockIdx.x) / 48 % 2 ? odd : even);
}

// Half of its blocks leave the allocation that its argument points to.
__global__ void strays(int *memory, ptrdiff_t to_other) {
  move_rows<int, 2, 64, 1>(memory + blockIdx.x % 2 * to_other);
}

// As in CUTLASS, the strides look like pointers, and a pointer may lead to a list of the real ones.
struct Tensor {
  int *start;
  ptrdiff_t strides[4];
  bool is_list;

  __device__ int *row(int index) const {
    char *own = (char *)(is_list ? ((int **)start)[blockIdx.x % 2] : start);
    for (int axis = 0; axis < 4; ++axis) own += index >> axis & 1 ? strides[axis] : 0;
    return (int *)own + blockIdx.x * 160 + threadIdx.x;
  }
};

template <int> __global__ void by_strides(Tensor from, Tensor to) {
  for (int index = 0; index < 16; ++index) __stwb(to.row(index), __ldg(from.row(index)));
  __threadfence();
}

// Its only root for the store is an offset, of zero.
__global__ void in_place_by_list(const int *in, char *const *list, size_t offset) {
  ((int *)(list[0] + offset))[blockIdx.x * 160 + threadIdx.x] = in[blockIdx.x * 160 + threadIdx.x];
  __threadfence();
}

// The pool is written by whole lines, and read in more places than the spare word cells cover.
__global__ void gather_from_pool(int *pool, int *const *list) {
  int value = list[0][(blockIdx.x * 160 + threadIdx.x) * 512 + 256];
  __threadfence();
  if (threadIdx.x < 32) pool[blockIdx.x * 512 + threadIdx.x] = value;
}

__global__ void many_planes(int *memory) {
  int *block = start_of_block(memory);
#pragma unroll
  for (int step = 0; step < 80; ++step) {
    if (block) block[threadIdx.x + step * 24] += step;
    __threadfence_block();
  }
}

int threads;

template <class T> void run(void (*kernel)(T *), void *memory) { kernel<<<BLOCKS, threads>>>((T *)memory); }

int main(int argc, char **argv) {
  threads = argc > 1 ? atoi(argv[1]) : THREADS;
  int *memory = zeroed(BYTES / sizeof(int)), *other = zeroed(BYTES / sizeof(int));
  run(rows<char, 3, 5, 3>, memory);
  run(rows<short, 1, 0>, memory);
  run(rows<int, 3, 1>, memory);
  run(rows<int, 4, 1, 4>, memory);
  run(rows<int, 6, -512>, memory);
  run(rows<int, 36, 32>, memory);
  run(rows<int, 2, 7, 0>, memory);
  run(rows<int2, 5, 160>, memory);
  run(rows<int4, 9, 64>, memory);
  run(rows<int4, 2, 1, 2>, memory);
  run(many_planes, memory);
  in_clusters<<<dim3(BLOCKS / 4, 4), threads>>>(memory);
  either_allocation<<<BLOCKS, threads>>>(memory, other);
  strays<<<BLOCKS, threads>>>(memory, other - memory);
  int *both[] = {zeroed(BYTES / sizeof(int)), zeroed(BYTES / sizeof(int))}, **list = zeroed<int *>(2);
  CUDA(cudaMemcpy(list, both, sizeof both, cudaMemcpyHostToDevice));
  auto tensor = [](void *start, bool is_list) {
    return Tensor{(int *)start, {4, 512, 65536, 131072}, is_list};
  };
  by_strides<0><<<BLOCKS, threads>>>(tensor(other, false), tensor(memory, false));
  by_strides<1><<<BLOCKS, threads>>>(tensor(list, true), tensor(memory, false));
  by_strides<2><<<BLOCKS, threads>>>(tensor(other, false), tensor(list, true));
  in_place_by_list<<<BLOCKS, threads>>>(both[0], (char **)list, 0);
  int *pool = zeroed(BLOCKS * 160 * 512);
  CUDA(cudaMemcpy(list, &pool, sizeof pool, cudaMemcpyHostToDevice));
  gather_from_pool<<<BLOCKS, threads>>>(pool, list);
  return expect(device_sum(other, BYTES / sizeof(int)), 0);
}

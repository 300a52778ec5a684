// Launches with attributes, and grids that leave no room for a kernel that has grown.
#include "patterns.cuh"
#include <cooperative_groups.h>

constexpr int WIDE = 1024, LARGE_SHARED_BYTES = 200 << 10;

__global__ void cooperative(int *cells, int *out) {
  auto grid = cooperative_groups::this_grid();
  int cell = grid.thread_rank();
  cells[cell] = 1;
  __threadfence(); //~ remove
  grid.sync();     //~ keep
  out[cell] = cells[(cell + WIDE) % grid.size()];
}

// It hangs unless all its blocks are on the GPU at once.
__global__ void own_barrier(int *cells, int *out, unsigned *arrived) {
  int cell = blockIdx.x * WIDE + threadIdx.x;
  cells[cell] = 1;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence(); //~ keep, releases
    atomicAdd(arrived, 1);
    while (atomicAdd(arrived, 0) < gridDim.x) {}
    __threadfence(); //~ keep, acquires
  }
  __syncthreads();
  out[cell] = cells[(cell + WIDE) % (gridDim.x * WIDE)];
}

__global__ void clustered(Locks locks) {
  locks.add([] { __threadfence(); }); //~ cluster
}

__global__ void wider_than_cluster(Locks locks) {
  locks.add([] { __threadfence(); }); //~ keep
}

// Blocks that differ only in y or z are different blocks.
__global__ void three_dimensions(Locks locks) {
  locks.add([] { __threadfence(); }); //~ keep
}

__global__ void large_shared(Locks locks) {
  extern __shared__ int amounts[];
  int *amount = &amounts[LARGE_SHARED_BYTES / sizeof(int) - 1];
  if (threadIdx.x == 0) *amount = 2;
  __syncthreads();
  locks.amount = *amount;
  locks.add([] { __threadfence(); }); //~ block
}

__global__ void primary(Mail mail) {
  cudaTriggerProgrammaticLaunchCompletion();
  mail.send([] { __threadfence(); }); //~ keep, releases
}

__global__ void dependent(Mail mail) {
  mail.receive([] { __threadfence(); }); //~ keep, acquires
}

template <class Kernel> int blocks_that_fit(Kernel kernel) {
  int each, multiprocessors;
  CUDA(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, WIDE, 0));
  CUDA(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
  return each * multiprocessors;
}

template <class Argument>
void launch_with(cudaLaunchAttribute attribute, void (*kernel)(Argument), Argument argument,
                 cudaStream_t stream = 0) {
  cudaLaunchConfig_t config{BLOCKS, THREADS, 0, stream, &attribute, 1};
  CUDA(cudaLaunchKernelEx(&config, kernel, argument));
}

void full_grids() {
  int blocks = blocks_that_fit(cooperative), count = blocks * WIDE;
  int *cells = zeroed(count), *out = zeroed(count);
  void *arguments[] = {&cells, &out};
  CUDA(cudaLaunchCooperativeKernel((void *)cooperative, blocks, WIDE, arguments));
  REQUIRE_EQUAL(device_sum(out, count), count);

  blocks = blocks_that_fit(own_barrier), count = blocks * WIDE;
  out = zeroed(count);
  own_barrier<<<blocks, WIDE>>>(zeroed(count), out, zeroed<unsigned>(1));
  REQUIRE_EQUAL(device_sum(out, count), count);
}

void shapes() {
  Locks locks;
  CUDA(cudaFuncSetAttribute(large_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, LARGE_SHARED_BYTES));
  large_shared<<<BLOCKS, THREADS, LARGE_SHARED_BYTES>>>(locks);
  REQUIRE_EQUAL(locks.total(), 2 * WARPS);
  three_dimensions<<<dim3(BLOCKS, 1, 2), THREADS>>>(locks);
  REQUIRE_EQUAL(locks.total(), 4 * WARPS);

  cudaLaunchAttribute four_blocks{cudaLaunchAttributeClusterDimension};
  four_blocks.val.clusterDim = {4, 1, 1};
  locks.blocks_per_lock = 4;
  launch_with(four_blocks, clustered, locks);
  locks.blocks_per_lock = 8;
  launch_with(four_blocks, wider_than_cluster, locks);
  REQUIRE_EQUAL(locks.total(), 6 * WARPS);
}

void dependent_launch() {
  Mail mail;
  load(primary, dependent);
  cudaStream_t stream = new_stream();
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  primary<<<BLOCKS, THREADS, 0, stream>>>(mail);
  launch_with(early, dependent, mail, stream);
  REQUIRE_EQUAL(mail.delivered(), true);
}

int main() {
  full_grids();
  shapes();
  dependent_launch();
  puts("ok");
}

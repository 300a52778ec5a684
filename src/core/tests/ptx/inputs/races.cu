// Kernels for races.rs. `OK` selects the race-free form. Each array is shared between blocks, but for `out`.
#include <cooperative_groups.h>
#include <cuda/atomic>
namespace cg = cooperative_groups;

#define KERNEL(name)                                                                                         \
  template <bool OK> __global__ void name(int *flag, int *data, int *out, int n);                            \
  template __global__ void name<false>(int *, int *, int *, int);                                            \
  template __global__ void name<true>(int *, int *, int *, int);                                             \
  template <bool OK> __global__ void name(int *flag, int *data, int *out, int n)

using Atomic = cuda::atomic_ref<int, cuda::thread_scope_device>;
__device__ int other_flag;

__device__ int cell() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ int peek(int *word) { return *(volatile int *)word; }
template <bool IS_THERE = true> __device__ void fence() {
  if (IS_THERE) __threadfence();
}
template <bool RELEASES = true, bool ACQUIRES = true> __device__ void meet(int *flag, int round) {
  fence<RELEASES>();
  atomicAdd(flag, 1);
  while (peek(flag) < round * gridDim.x) {}
  fence<ACQUIRES>();
}
template <bool RELEASES = true, bool ACQUIRES = true> __device__ void grid_barrier(int *flag, int round) {
  __syncthreads();
  if (threadIdx.x == 0) meet<RELEASES, ACQUIRES>(flag, round);
  __syncthreads();
}
template <bool ACQUIRES = true> __device__ void lock(int *word) {
  while (atomicCAS(word, 0, 1) != 0) {}
  fence<ACQUIRES>();
}
template <bool RELEASES = true> __device__ void unlock(int *word) {
  fence<RELEASES>();
  atomicExch(word, 0);
}

KERNEL(early_strided) {
  for (int index = cell(); index < n; index += gridDim.x * blockDim.x) data[index] = index;
  if (OK) __syncthreads();
  if (threadIdx.x == blockDim.x - 1) meet(flag, 1);
  __syncthreads();
  out[cell()] = data[n - 1 - cell()];
}

KERNEL(early_before_a_loop) {
  data[cell()] = n;
  if (OK) __syncthreads();
  if (threadIdx.x == 0) meet(flag, 1);
  __syncthreads();
#pragma unroll 1
  for (int index = threadIdx.x; index < n; index += 128) out[index] = data[n - index];
}

KERNEL(early_in_loop) {
#pragma unroll 1
  for (int round = 1; round <= n; ++round) {
    data[round * n + cell()] = round;
    if (OK) __syncthreads();
    if (threadIdx.x == 0) meet(flag, round);
    __syncthreads();
    if (cell() < n) out[cell()] += data[round * n + n - cell()];
  }
}

KERNEL(early_fence) {
  data[cell()] = n;
  if (OK || threadIdx.x == 0) __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) meet<false>(flag, 1);
  __syncthreads();
  out[cell()] = data[n - cell()];
}

KERNEL(early_last_block) {
  __shared__ bool is_last;
  if (cell() >= n) return;
  atomicAdd(data, cell());
  __threadfence();
  if (OK) __syncthreads();
  if (threadIdx.x == 0 && threadIdx.y == 0) {
    is_last = atomicAdd(flag, 1) == gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  if (is_last) out[cell()] = *data;
}

KERNEL(early_warp_barrier) {
  cg::thread_block block = cg::this_thread_block();
  data[cell()] = n;
  OK ? block.sync() : cg::tiled_partition<32>(block).sync();
  if (block.thread_rank() == 0) Atomic(flag[blockIdx.x]).store(1, cuda::memory_order_release);
  while (!Atomic(flag[n - blockIdx.x]).load(cuda::memory_order_acquire)) {}
  block.sync();
  out[cell()] = data[n - cell()];
}

KERNEL(early_lanes) {
  cg::thread_block_tile<32> tile = cg::tiled_partition<32>(cg::this_thread_block());
  data[cell()] = n;
  if (OK) tile.sync();
  if (tile.thread_rank() == 0) meet(flag, 4);
  tile.sync();
  out[cell()] = data[n - cell()];
}

KERNEL(early_unlock) {
  for (int round = 0; round < n; ++round) {
    if (threadIdx.x == 0) lock(flag);
    __syncthreads();
    data[threadIdx.x] += 1;
    if (OK) __syncthreads();
    if (threadIdx.x == 0) unlock(flag);
  }
}

KERNEL(late_readers) {
  for (int round = 1; round <= n; ++round) {
    data[round * n + cell()] = round;
    __syncthreads();
    if (threadIdx.x == 0) meet(flag, round);
    if (OK) __syncthreads();
    out[cell()] += data[round * n + n - cell()];
  }
}

KERNEL(late_prefix) {
  if (threadIdx.x == 0 && blockIdx.x > 0) {
    while (!peek(flag + blockIdx.x - 1)) {}
    __threadfence();
  }
  if (OK) __syncthreads();
  int before = data[blockIdx.x];
  out[cell()] = before;
  __syncthreads();
  if (threadIdx.x == 0) {
    data[blockIdx.x + 1] = before + 1;
    __threadfence();
    atomicExch(flag + blockIdx.x, 1);
  }
}

KERNEL(acquire_unrolled) {
#pragma unroll
  for (int round = 1; round <= 4; ++round) {
    data[round % 2 * n + cell()] = round;
    grid_barrier<true, OK>(flag, round);
    if (cell() < n) out[cell()] += data[round % 2 * n + n - cell()];
  }
}

KERNEL(acquire_first_of_two) {
  for (int round = 1; round <= n; round += 2) {
    data[cell()] = round;
    grid_barrier<true, OK>(flag, round);
    out[cell()] += data[n - cell()];
    grid_barrier(flag, round + 1);
  }
}

KERNEL(acquire_only_by_last) {
  for (int round = 1; round <= n; ++round) {
    data[round * n + cell()] = round;
    __syncthreads();
    if (threadIdx.x == 0) {
      __threadfence();
      if (atomicInc((unsigned *)flag, gridDim.x - 1) == gridDim.x - 1) {
        __threadfence();
        atomicExch(&other_flag, round);
      } else {
        while (peek(&other_flag) != round) {}
        fence<OK>();
      }
    }
    __syncthreads();
    out[cell()] += data[round * n + n - cell()];
  }
}

KERNEL(acquire_with_groups) {
  cg::thread_block block = cg::this_thread_block();
  data[cell()] = n;
  block.sync();
  if (block.thread_rank() == 0) meet<true, OK>(flag, 1);
  block.sync();
  out[cell()] = data[n - cell()];
}

KERNEL(acquire_with_wide_tile) {
  cg::thread_block_tile<64> tile = cg::tiled_partition<64>(cg::this_thread_block());
  data[cell()] = n;
  tile.sync();
  if (tile.thread_rank() == 0) meet<true, OK>(flag, 2);
  tile.sync();
  out[cell()] = data[n - cell()];
}

KERNEL(acquire_try_lock) {
  for (int round = 0; round < n; ++round)
    for (bool is_done = false; !is_done;)
      if (atomicExch(flag + round, 1) == 0) {
        fence<OK>();
        data[round] += 1;
        unlock(flag + round);
        is_done = true;
      }
}

KERNEL(acquire_in_one_section) {
  if (blockIdx.x == 0) {
    lock<OK>(flag);
    data[n] = 1;
    unlock(flag);
  } else if (threadIdx.x == 0) {
    lock(flag);
    out[cell()] = data[n];
    unlock(flag);
  }
}

KERNEL(release_in_loop) {
  for (int round = 1; round <= n; ++round) {
    data[round * n + cell()] = round;
    grid_barrier<OK>(flag, round);
    out[cell()] += data[round * n + n - cell()];
  }
}

KERNEL(release_with_groups) {
  cg::thread_block block = cg::this_thread_block();
  data[cell()] = n;
  block.sync();
  if (block.thread_rank() == 0) meet<OK>(flag, 1);
  block.sync();
  out[cell()] = data[n - cell()];
}

KERNEL(release_lock_in_loop) {
  if (threadIdx.x != 0) return;
  for (int round = 0; round < n; ++round) {
    lock(flag);
    *data += 1;
    unlock<OK>(flag);
  }
}

KERNEL(narrow_arrival) {
  for (int round = 1; round <= n; ++round) {
    OK ? atomicAdd(flag, 1) : atomicAdd_block(flag, 1);
    while (peek(flag) < round * n) {}
    __threadfence();
  }
}

KERNEL(weak_narrow_take) {
  for (int round = 0; round < n; ++round) {
    while (peek(flag) || (OK ? atomicCAS(flag, 0, 1) : atomicCAS_block(flag, 0, 1))) {}
    __threadfence();
    *data += 1;
    unlock(flag);
  }
}

KERNEL(weak_narrow_unlock) {
  lock(flag);
  *data += 1;
  __threadfence();
  OK ? atomicExch(flag, 0) : atomicExch_block(flag, 0);
}

KERNEL(weak_plain_unlock) {
  lock(flag);
  *data += 1;
  __threadfence();
  OK ? *(volatile int *)flag = 0 : *flag = 0;
}

KERNEL(outside_after_unlock) {
  lock(flag);
  out[cell()] = *data;
  if (OK && blockIdx.x == 0) *data = 1;
  unlock(flag);
  if (!OK && blockIdx.x == 0) *data = 1;
}

KERNEL(outside_setup) {
  if (cell() == 0) *data = n;
  if (OK) grid_barrier(&other_flag, 1);
  lock(flag);
  *data += 1;
  unlock(flag);
}

KERNEL(lost_without_acquire) {
  for (int round = 0; round < n; ++round) {
    lock<OK>(flag + round);
    Atomic word(data[round]);
    int old = word.load(cuda::memory_order_relaxed);
    if (old < n) word.store(old + 1, cuda::memory_order_relaxed);
    unlock(flag + round);
  }
}

KERNEL(lost_by_two_atomics) {
  lock(flag);
  atomicExch(data, atomicAdd(data, 0) + n);
  unlock<OK>(flag);
}

KERNEL(lost_by_block_fence) {
  volatile int *word = data;
  if (blockIdx.x == 0) {
    lock<OK>(flag);
    __threadfence_block();
    *word = 1;
    unlock(flag);
  } else {
    lock(flag);
    *word = 2;
    unlock(flag);
  }
}

KERNEL(lost_outside) {
  volatile int *word = data;
  if (blockIdx.x == 0) {
    lock(flag);
    *word = 1;
    unlock(flag);
  } else {
    if (OK) lock(flag);
    *word = 2;
    if (OK) unlock(flag);
  }
}

KERNEL(lost_outside_after_unlock) {
  volatile int *word = data;
  lock(flag);
  out[cell()] = *word;
  if (OK && blockIdx.x == 0) *word = 1;
  unlock(flag);
  if (!OK && blockIdx.x == 0) *word = 1;
}

KERNEL(stale_block_fence) {
  if (blockIdx.x == 0) {
    *(volatile int *)data = n;
    OK ? __threadfence() : __threadfence_block();
    atomicExch(flag, 1);
  } else {
    while (!atomicAdd(flag, 0)) {}
    out[cell()] = peek(data);
  }
}

// The read of `data` is no first guess if the swap does not check it.
KERNEL(unchecked_guess) {
  unsigned long long *word = (unsigned long long *)data + n * threadIdx.x;
  unsigned long long old = OK ? *word : 0, assumed;
  if (!OK) out[cell()] = *word;
  do {
    assumed = old;
    old = atomicCAS(word, assumed, __double_as_longlong(n + __longlong_as_double(assumed)));
  } while (old != assumed);
}

// Neither form of the rest has a race.

KERNEL(fine_one_writer) {
  if (OK ? threadIdx.x == 0 : cell() % blockDim.x == 0) data[blockIdx.x] = n;
  if (n > 7) __syncwarp();
  if (threadIdx.x == 0) meet(flag, 1);
  __syncthreads();
  out[cell()] = data[threadIdx.x];
}

KERNEL(fine_first_thread) {
  if (OK ? cell() == 0 : cell() < 1) *data = n;
  if (threadIdx.x == 0) meet(flag, 1);
  __syncthreads();
  out[cell()] = *data;
}

KERNEL(fine_one_warp) {
  if (OK ? threadIdx.x < 32 : threadIdx.x - 96 < 32) data[cell()] = n;
  __syncwarp();
  if (threadIdx.x == (OK ? 0 : 100)) meet(flag, 1);
  __syncthreads();
  out[cell()] = data[n - cell()];
}

KERNEL(fine_rows) {
  data[threadIdx.y * n + cell()] = n;
  OK ? __syncwarp() : __syncthreads();
  if (threadIdx.x == 0) meet(flag, blockDim.y);
  __syncthreads();
  out[cell()] = data[n - cell()];
}

KERNEL(fine_two_leaders) {
  data[cell()] = n;
  __syncwarp();
  if (threadIdx.x < 64) {
    if (threadIdx.x % 32 == 0) Atomic(*flag).fetch_add(1, cuda::memory_order_release);
  } else if (threadIdx.x % 32 == 31) {
    Atomic(*flag).fetch_add(2, OK ? cuda::memory_order_release : cuda::memory_order_seq_cst);
  }
  while (Atomic(*flag).load(cuda::memory_order_acquire) < n) {}
  out[cell()] = data[n - cell()];
}

KERNEL(fine_prefetching_warp) {
  for (int round = 1; round <= n; ++round) {
    if (threadIdx.x < 32) {
      data[round * n + cell()] = round;
      __syncwarp();
      if (threadIdx.x == 0) meet(flag, round);
    } else if (round > 1) {
      out[cell()] += data[round * n - cell()];
    }
    OK ? __syncthreads() : cg::this_thread_block().sync();
  }
}

KERNEL(fine_ring) {
  for (int round = 0; round < n; ++round) {
    if (blockIdx.x == 0) {
      while (peek(&other_flag) + 4 <= round) {}
      __threadfence();
      data[round % 4] = round;
      __threadfence();
      atomicAdd(flag, 1);
    } else {
      while (peek(flag) <= round) {}
      __threadfence();
      if (OK)
        while (peek(&other_flag) < round) {}
      out[cell()] += data[round % 4];
      __threadfence();
      atomicAdd(&other_flag, 1);
    }
  }
}

KERNEL(fine_nested_locks) {
  for (int round = 0; round < n; ++round) {
    lock<OK>(flag + round);
    lock(OK ? flag + round + 1 : &other_flag);
    data[round] += 1;
    unlock(OK ? flag + round + 1 : &other_flag);
    if (OK) data[round] += 2;
    unlock<OK>(flag + round);
  }
}

KERNEL(fine_in_claimed_slot) {
  if (threadIdx.x != 0) return;
  lock<false>(&other_flag);
  if (OK) {
    data[cell()] = n;
    meet(flag, 1);
    out[cell()] = data[n - cell()];
  } else {
    while (!peek(data + n - cell())) {}
    *(volatile int *)(data + cell()) = 1;
  }
  unlock<false>(&other_flag);
}

KERNEL(fine_published) {
  volatile int *items = data;
  if (blockIdx.x == 0) {
    OK ? items[n] = 1 : data[n] = 1;
    lock(flag);
    other_flag = 1;
    unlock(flag);
  } else {
    lock(flag);
    if (other_flag) out[cell()] = OK ? items[n] : data[n];
    unlock(flag);
  }
}

KERNEL(fine_whole_updates) {
  lock<false>(flag);
  OK ? atomicAdd(data, n) : atomicMax(data, n);
  unlock<false>(flag);
}

KERNEL(fine_guess) {
  Atomic word(data[threadIdx.x]);
  int old = data[threadIdx.x];
  while ((OK || old < n) && !word.compare_exchange_weak(old, old * n, cuda::memory_order_relaxed)) {}
}

KERNEL(fine_grid_sync) {
  for (int round = 0; round < n; ++round) {
    data[cell()] = round;
    cg::this_grid().sync();
    out[cell()] += data[n - cell()];
    if (OK)
      cg::this_grid().sync();
    else
      grid_barrier(flag, round);
  }
}

// races.rs lets blocks share only one word of each tile.
KERNEL(edge_of_tile) {
  data[cell()] = n;
  if (OK) __syncthreads();
  if (threadIdx.x == 0) meet(flag, 1);
  if (!OK) __syncthreads();
  out[cell()] = data[cell() - 1];
}

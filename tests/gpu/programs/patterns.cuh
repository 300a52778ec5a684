// Two patterns whose verdicts are known. Each takes its fence as a lambda, so that every kernel has a
// source line, and so a verdict, of its own.
#pragma once
#include "checks.cuh"

constexpr int WARPS = CELLS / 32;

// Every warp adds to a counter under a lock. With one block to a lock, block scope is enough.
struct Locks {
  int *locks = zeroed(BLOCKS), *counters = zeroed(BLOCKS);
  int blocks_per_lock = 1, amount = 1;

  // Other streams do not wait for the zeroing.
  Locks() { CUDA(cudaDeviceSynchronize()); }

  long long total() const { return device_sum(counters, BLOCKS); }

  template <class Fence> __device__ void add(Fence fence) const {
    if (threadIdx.x % 32 != 0) return;
    int slot = blockIdx.x / blocks_per_lock;
    while (atomicCAS(&locks[slot], 0, 1) != 0) {}
    fence();
    counters[slot] += amount;
    fence();
    atomicExch(&locks[slot], 0);
  }
};

// Block n of one kernel writes to block n of another. Seen alone, neither kernel shares a word.
struct Mail {
  int *letters = zeroed(BLOCKS), *flags = zeroed(BLOCKS), *misread = zeroed(BLOCKS);

  Mail() { CUDA(cudaDeviceSynchronize()); }

  bool delivered() const {
    return device_sum(letters, BLOCKS) == triangle(BLOCKS) && device_sum(misread, BLOCKS) == 0;
  }

  template <class Fence> __device__ void send(Fence fence) const {
    if (threadIdx.x != 0) return;
    letters[blockIdx.x] = blockIdx.x + 1;
    fence();
    atomicExch(&flags[blockIdx.x], 1);
  }

  // Gives up in the end: nothing promises that the sender runs at the same time.
  template <class Fence> __device__ void receive(Fence fence) const {
    if (threadIdx.x != 0) return;
    for (int tries = 0; atomicAdd(&flags[blockIdx.x], 0) == 0; ++tries)
      if (tries == 20000) return;
    fence();
    misread[blockIdx.x] = letters[blockIdx.x] != blockIdx.x + 1;
  }
};

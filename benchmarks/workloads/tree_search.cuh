// Counts the nodes of an unbalanced random tree. The warps of a block work from the block's private stack.
// What does not fit there goes to a public stack, from which any block may steal. Both kinds of stack are
// locked the same way, with device fences. `Access` says how a stack's nodes are read and written.
#pragma once
#include "../harness.cuh"

using Node = unsigned long long;

constexpr int THREADS = 128, CHILDREN = 4, PRIVATE_CAPACITY = 64, PUBLIC_CAPACITY = 4096;

// A node has 0.98 children on average, so subtrees are finite and of wildly different sizes.
__host__ __device__ inline bool has_children(Node node) { return node % 1000 < 245; }
__host__ __device__ inline Node child_of(Node node, int child) { return scramble(node + child); }

template <int CAPACITY> struct alignas(128) Stack {
  int lock;
  // Volatile, as idle warps look at it without the lock.
  volatile int size;
  Node nodes[CAPACITY];
};
using PrivateStack = Stack<PRIVATE_CAPACITY>;
using PublicStack = Stack<PUBLIC_CAPACITY>;

__device__ inline void lock(PrivateStack &stack) {
  while (atomicCAS(&stack.lock, 0, 1) != 0) {}
  __threadfence(); //~ review block, variant 3
}

__device__ inline void unlock(PrivateStack &stack) {
  __threadfence(); //~ review block, variant 3
  atomicExch(&stack.lock, 0);
}

__device__ inline void lock(PublicStack &stack) {
  while (atomicCAS(&stack.lock, 0, 1) != 0) {}
  __threadfence(); //~ keep; in UT-A: review acquire, variant 1
}

__device__ inline void unlock(PublicStack &stack) {
  __threadfence(); //~ keep
  atomicExch(&stack.lock, 0);
}

// Locks the stack for the whole warp, and returns its size.
template <class Stack> __device__ int enter(Stack &stack) {
  int size = 0;
  if (threadIdx.x % WARP == 0) {
    lock(stack);
    size = stack.size;
  }
  __syncwarp();
  return __shfl_sync(ALL_LANES, size, 0);
}

template <class Stack> __device__ void leave(Stack &stack, int size) {
  __syncwarp();
  if (threadIdx.x % WARP == 0) {
    stack.size = size;
    unlock(stack);
  }
}

// Gives a node to each of the first lanes, and returns how many got one.
template <class Access, class Stack> __device__ int pop(Stack &stack, Node &node) {
  int lane = threadIdx.x % WARP;
  if (!__any_sync(ALL_LANES, lane == 0 && stack.size > 0)) return 0;
  int size = enter(stack), taken = min(size, WARP);
  if (lane < taken) node = Access::read(&stack.nodes[size - 1 - lane]);
  leave(stack, size - taken);
  return taken;
}

// Pushes the children of the lanes in `parents`, if there is room for all of them.
template <class Access, int CAPACITY>
__device__ bool push(Stack<CAPACITY> &stack, Node node, unsigned parents) {
  int lane = threadIdx.x % WARP, size = enter(stack), grown = size + CHILDREN * __popc(parents);
  bool fits = grown <= CAPACITY;
  if (fits && (parents >> lane & 1)) {
    Node *slots = stack.nodes + size + CHILDREN * __popc(parents & ((1u << lane) - 1));
    for (int child = 0; child < CHILDREN; ++child) Access::write(slots + child, child_of(node, child));
  }
  leave(stack, fits ? grown : size);
  return fits;
}

// The roots start on public stacks, so the search ends however few blocks run at once.
template <class Access>
__global__ void search(PrivateStack *private_stacks, PublicStack *public_stacks, int *unfinished,
                       int *visited) {
  PrivateStack &own = private_stacks[blockIdx.x];
  int lane = threadIdx.x % WARP, victim = blockIdx.x, seen = 0;
  while (true) {
    Node node = 0;
    int taken = pop<Access>(own, node);
    if (taken == 0) taken = pop<Access>(public_stacks[victim], node);
    if (taken == 0) {
      if (__any_sync(ALL_LANES, lane == 0 && *(volatile int *)unfinished == 0)) break;
      victim = (victim + 1) % gridDim.x;
      __nanosleep(200);
      continue;
    }
    seen += taken;
    unsigned parents = __ballot_sync(ALL_LANES, lane < taken && has_children(node));
    // Children are counted before anyone can take them, so the count is zero only at the end.
    if (lane == 0) atomicAdd(unfinished, CHILDREN * __popc(parents) - taken);
    if (parents == 0 || push<Access>(own, node, parents)) continue;
    for (int block = blockIdx.x; !push<Access>(public_stacks[block], node, parents);)
      block = (block + 1) % gridDim.x;
  }
  if (lane == 0) atomicAdd(visited, seen);
}

inline int count_on_host(std::vector<Node> stack) {
  int count = 0;
  for (; !stack.empty(); ++count) {
    Node node = stack.back();
    stack.pop_back();
    for (int child = 0; has_children(node) && child < CHILDREN; ++child)
      stack.push_back(child_of(node, child));
  }
  return count;
}

template <class Access> int run_search(int argc, char **argv) {
  Benchmark benchmark(argc, argv);
  // The roots are dealt to half of the blocks, so that the others must steal whatever the schedule.
  int blocks = benchmark.by_size(8, 256), roots_per_stack = benchmark.by_size(128, 512);
  std::vector<PublicStack> dealt(blocks);
  std::vector<Node> roots;
  for (int block = 0; block < blocks; block += 2) {
    dealt[block].size = roots_per_stack;
    for (int slot = 0; slot < roots_per_stack; ++slot)
      roots.push_back(dealt[block].nodes[slot] = scramble(roots.size()));
  }

  PublicStack *first_stacks = upload(dealt), *public_stacks = zeroed<PublicStack>(blocks);
  PrivateStack *private_stacks = zeroed<PrivateStack>(blocks);
  int *root_count = upload(std::vector<int>{int(roots.size())});
  int *unfinished = zeroed<int>(1), *visited = zeroed<int>(1);
  auto reset = [&] {
    CUDA(
        cudaMemcpyAsync(public_stacks, first_stacks, blocks * sizeof(PublicStack), cudaMemcpyDeviceToDevice));
    CUDA(cudaMemcpyAsync(unfinished, root_count, sizeof(int), cudaMemcpyDeviceToDevice));
    clear(visited, 1);
  };
  benchmark.time(reset, [&] {
    search<Access><<<blocks, THREADS>>>(private_stacks, public_stacks, unfinished, visited);
  });
  return benchmark.finish(download(visited, 1)[0] == count_on_host(roots));
}

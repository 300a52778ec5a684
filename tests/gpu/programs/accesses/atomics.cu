// Wide and asynchronous read-modify-writes. Each kernel makes one on its own block's 16 bytes or on
// the neighbour's, and a scalar atomic on the last of its own four words. The scalar one may be
// narrowed only if the wide one stays at home.
#include "relay.cuh"
#include <cooperative_groups.h>

__device__ int *target(int *words, Source source) { return words + 4 * ((blockIdx.x + source) % BLOCKS); }
__device__ int *last_word(int *words) { return words + 4 * blockIdx.x + 3; }

// Adding 0.0 leaves the words as they are.
__device__ void vector_atomic(int *to) {
  float4 old = atomicAdd(reinterpret_cast<float4 *>(to), float4{});
  if (old.x != 0) __trap();
}

__device__ void vector_reduction(int *to) {
  asm volatile("red.global.add.v4.f32 [%0], {%1, %1, %1, %1};" ::"l"(to), "f"(0.0f) : "memory");
}

// The comparison never holds.
__device__ void wide_swap(int *to) { atomicCAS(reinterpret_cast<int4 *>(to), int4{1, 1, 1, 1}, int4{}); }

__device__ void bulk_reduction(int *to) {
  __shared__ int4 zeros;
  zeros = {};
  asm volatile("fence.proxy.async;\n"
               "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%0], [%1], 16;\n"
               "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::"l"(to),
               "r"(shared_address(&zeros))
               : "memory");
}

// The bits of 2.0f.
constexpr int MARK = 1 << 30;

__global__ void vector_atomic_own(int *words) {
  vector_atomic(target(words, OWN));
  atomicAdd(last_word(words), MARK); //~ block
}
__global__ void vector_atomic_neighbour(int *words) {
  vector_atomic(target(words, NEIGHBOUR));
  atomicAdd(last_word(words), MARK); //~ keep
}

__global__ void vector_reduction_own(int *words) {
  vector_reduction(target(words, OWN));
  atomicAdd(last_word(words), MARK); //~ block
}
__global__ void vector_reduction_neighbour(int *words) {
  vector_reduction(target(words, NEIGHBOUR));
  atomicAdd(last_word(words), MARK); //~ keep
}

__global__ void wide_swap_own(int *words) {
  wide_swap(target(words, OWN));
  atomicAdd(last_word(words), MARK); //~ block
}
__global__ void wide_swap_neighbour(int *words) {
  wide_swap(target(words, NEIGHBOUR));
  atomicAdd(last_word(words), MARK); //~ keep
}

__global__ void bulk_reduction_own(int *words) {
  bulk_reduction(target(words, OWN));
  atomicAdd(last_word(words), MARK); //~ block
}
__global__ void bulk_reduction_neighbour(int *words) {
  bulk_reduction(target(words, NEIGHBOUR));
  atomicAdd(last_word(words), MARK); //~ keep
}

// Distributed shared memory is shared by the cluster, and by no one else.
__global__ void __cluster_dims__(2, 1, 1) distributed_shared(int *words) {
  __shared__ int mailbox;
  auto cluster = cooperative_groups::this_cluster();
  mailbox = 0;
  cluster.sync();
  atomicAdd(cluster.map_shared_rank(&mailbox, cluster.block_rank() ^ 1), MARK); //~ cluster
  cluster.sync();
  *last_word(words) = mailbox;
}

// One generic atomic goes to the partner's shared memory in even blocks, and to another cluster's
// global word in odd ones.
__global__ void __cluster_dims__(2, 1, 1) distributed_or_global(int *words) {
  __shared__ int mailbox;
  auto cluster = cooperative_groups::this_cluster();
  mailbox = 0;
  cluster.sync();
  atomicMin(blockIdx.x % 2 ? words : cluster.map_shared_rank(&mailbox, 1), 1); //~ keep
  cluster.sync();
  *last_word(words) = mailbox + MARK;
}

int main() {
  for (auto kernel : {vector_atomic_own, vector_atomic_neighbour, vector_reduction_own,
                      vector_reduction_neighbour, wide_swap_own, wide_swap_neighbour, bulk_reduction_own,
                      bulk_reduction_neighbour, distributed_shared, distributed_or_global}) {
    int *words = zeroed(4 * BLOCKS);
    kernel<<<BLOCKS, 1>>>(words);
    REQUIRE_EQUAL(device_sum(words, 4 * BLOCKS), (long long)BLOCKS * MARK);
  }
  puts("ok");
}

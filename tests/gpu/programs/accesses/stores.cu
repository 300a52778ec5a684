// Each way to store to global memory. relay.cuh explains the pairs.
#include "relay.cuh"
#include <mma.h>

using namespace nvcuda;

struct Vector : Plain {
  __device__ void write(int *tile, int value) const {
    reinterpret_cast<int4 *>(tile)[threadIdx.x] = {0, 0, 0, share(value)};
  }
};

struct Bytes : Plain {
  __device__ void write(int *tile, int value) const {
    for (int byte = threadIdx.x; byte < 4 * TILE; byte += THREADS)
      reinterpret_cast<char *>(tile)[byte] = byte == 4 * (TILE - 1) ? value : 0;
  }
};

struct CacheHint : Plain {
  __device__ void write(int *tile, int value) const {
    __stcs(reinterpret_cast<int4 *>(tile) + threadIdx.x, {0, 0, 0, share(value)});
  }
};

__device__ __noinline__ void store_anywhere(int *word, int value) { *word = value; }

struct Generic : Plain {
  __device__ void write(int *tile, int value) const {
    __shared__ int scratch[THREADS];
    store_anywhere(relay.never ? tile : &scratch[threadIdx.x], value);
    store_anywhere(relay.never ? scratch : &tile[TILE - THREADS + threadIdx.x], share(scratch[threadIdx.x]));
  }
};

struct Predicated : Plain {
  // The second store is never made. It would hit the block after the next.
  __device__ void write(int *tile, int value) const {
    asm volatile(
        "{ .reg .pred never; setp.ne.u32 never, %2, 0;\n"
        "@!never st.u32 [%0 + 12], %1; @never st.u32 [%0 + 4108], %1; }" ::"l"(tile + 4 * threadIdx.x),
        "r"(share(value)), "r"(int(relay.never))
        : "memory");
  }
};

struct Bulk : Plain {
  __device__ void write(int *tile, int value) const {
    __shared__ int4 staged[THREADS];
    staged[threadIdx.x] = {0, 0, 0, share(value)};
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    if (threadIdx.x != 0) return;
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;\n"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; fence.proxy.async;" ::"l"(tile),
                 "r"(shared_address(staged)), "r"(4 * TILE) //~ remove
                 : "memory");
  }
};

// The right half of a tile of 16 rows. Every word holds the value, so only the last one counts.
struct Matrix : Plain {
  __device__ void write(int *tile, int value) const {
    if (threadIdx.x >= 32) return;
    wmma::fragment<wmma::accumulator, 16, 16, 16, int> matrix;
    wmma::fill_fragment(matrix, value);
    wmma::store_matrix_sync(tile + 16, matrix, 32, wmma::mem_row_major);
  }

  __device__ int read(const int *tile) const { return threadIdx.x == 0 ? tile[TILE - 1] : 0; }
};

// The barriers give each store a class of its own, and the last word has the last class.
struct ManyClasses : Plain {
  __device__ void write(int *tile, int value) const {
#pragma unroll
    for (int step = 0; step < 128; ++step) {
      if (threadIdx.x < 4) tile[4 * step + threadIdx.x] = step == 127 && threadIdx.x == 3 ? value : 0;
      __syncthreads();
    }
  }
};

__global__ void vector_own(Relay relay) {
  pass<Vector>(relay, OWN, [] { __threadfence(); }); //~ block-or-remove
}
__global__ void vector_neighbour(Relay relay) {
  pass<Vector>(relay, NEIGHBOUR, [] { __threadfence(); }); //~ keep
}

__global__ void bytes_own(Relay relay) {
  pass<Bytes>(relay, OWN, [] { __threadfence(); }); //~ block-or-remove
}
__global__ void bytes_neighbour(Relay relay) {
  pass<Bytes>(relay, NEIGHBOUR, [] { __threadfence(); }); //~ keep
}

__global__ void cache_hint_own(Relay relay) {
  pass<CacheHint>(relay, OWN, [] { __threadfence(); }); //~ block-or-remove
}
__global__ void cache_hint_neighbour(Relay relay) {
  pass<CacheHint>(relay, NEIGHBOUR, [] { __threadfence(); }); //~ keep
}

__global__ void generic_own(Relay relay) {
  pass<Generic>(relay, OWN, [] { __threadfence(); }); //~ block-or-remove
}
__global__ void generic_neighbour(Relay relay) {
  pass<Generic>(relay, NEIGHBOUR, [] { __threadfence(); }); //~ keep
}

__global__ void predicated_own(Relay relay) {
  pass<Predicated>(relay, OWN, [] { __threadfence(); }); //~ block-or-remove
}
__global__ void predicated_neighbour(Relay relay) {
  pass<Predicated>(relay, NEIGHBOUR, [] { __threadfence(); }); //~ keep
}

__global__ void bulk_own(Relay relay) {
  pass<Bulk>(relay, OWN, [] { __threadfence(); }); //~ block-or-remove
}
__global__ void bulk_neighbour(Relay relay) {
  pass<Bulk>(relay, NEIGHBOUR, [] { __threadfence(); }); //~ keep
}

__global__ void matrix_own(Relay relay) {
  pass<Matrix>(relay, OWN, [] { __threadfence(); }); //~ block-or-remove
}
__global__ void matrix_neighbour(Relay relay) {
  pass<Matrix>(relay, NEIGHBOUR, [] { __threadfence(); }); //~ keep
}

__global__ void many_classes_own(Relay relay) {
  pass<ManyClasses>(relay, OWN, [] { __threadfence(); }); //~ block-or-remove
}
__global__ void many_classes_neighbour(Relay relay) {
  pass<ManyClasses>(relay, NEIGHBOUR, [] { __threadfence(); }); //~ keep
}

int main() {
  run({vector_own, vector_neighbour});
  run({bytes_own, bytes_neighbour});
  run({cache_hint_own, cache_hint_neighbour});
  run({generic_own, generic_neighbour});
  run({predicated_own, predicated_neighbour});
  run({bulk_own, bulk_neighbour});
  run({matrix_own, matrix_neighbour});
  run({many_classes_own, many_classes_neighbour});
  puts("ok");
}

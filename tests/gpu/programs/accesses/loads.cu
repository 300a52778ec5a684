// Each way to load from global memory. relay.cuh explains the pairs.
#include "relay.cuh"
#include <mma.h>

using namespace nvcuda;

__device__ int sum_of(int4 words) { return words.x + words.y + words.z + words.w; }

struct Vector : Plain {
  __device__ int read(const int *tile) const {
    return sum_of(reinterpret_cast<const int4 *>(tile)[threadIdx.x]);
  }
};

struct Halves : Plain {
  __device__ int read(const int *tile) const {
    int sum = 0;
    for (int half = threadIdx.x; half < 2 * TILE; half += THREADS)
      sum += reinterpret_cast<const short *>(tile)[half];
    return sum;
  }
};

// Programs do read fresh data through the read-only cache, so it cannot go unrecorded.
struct NonCoherent : Plain {
  __device__ int read(const int *tile) const {
    int word;
    asm volatile("ld.global.nc.u32 %0, [%1];"
                 : "=r"(word)
                 : "l"(tile + TILE - THREADS + threadIdx.x)
                 : "memory");
    return word;
  }
};

__device__ __noinline__ int load_anywhere(const int *word) { return *word; }

struct Generic : Plain {
  __device__ int read(const int *tile) const {
    __shared__ int scratch[THREADS];
    scratch[threadIdx.x] = load_anywhere(relay.never ? scratch : &tile[TILE - THREADS + threadIdx.x]);
    return load_anywhere(relay.never ? tile : &scratch[threadIdx.x]);
  }
};

// The address comes out of memory, so the kernel's parameters do not show where it points.
struct Indirect : Plain {
  __device__ int read(const int *tile) const {
    __shared__ const int *pointers[THREADS];
    pointers[threadIdx.x] = tile + TILE - THREADS + threadIdx.x;
    __syncthreads();
    return *pointers[threadIdx.x ^ 1];
  }
};

struct Async : Plain {
  __device__ int read(const int *tile) const {
    __shared__ int4 staged[THREADS];
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16; cp.async.wait_all;" ::"r"(
                     shared_address(&staged[threadIdx.x])),
                 "l"(tile + 4 * threadIdx.x)
                 : "memory");
    return sum_of(staged[threadIdx.x]);
  }
};

// Reads only the first bytes of the tile's last piece, and the last word of those is all that is written.
template <int PIECE, int BYTES> struct PartlyAsync : Plain {
  static constexpr int START = TILE - PIECE / 4, WORD = (BYTES - 1) / 4;

  __device__ void write(int *tile, int value) const {
    if (threadIdx.x == 0) tile[START + WORD] = value;
  }

  __device__ int read(const int *tile) const {
    __shared__ alignas(16) int staged[4];
    if (threadIdx.x != 0) return 0;
    asm volatile(
        "cp.async.ca.shared.global [%0], [%1], %2, %3; cp.async.wait_all;" ::"r"(shared_address(staged)),
        "l"(tile + START), "n"(PIECE), "r"(BYTES + relay.never)
        : "memory");
    return staged[WORD];
  }
};

struct Bulk : Plain {
  __device__ int read(const int *tile) const {
    __shared__ int4 staged[THREADS];
    __shared__ unsigned long long landed;
    if (threadIdx.x == 0)
      asm volatile("{ .reg .pred done;\n"
                   "mbarrier.init.shared::cta.b64 [%2], 1;\n"
                   "fence.proxy.async;\n"
                   "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%2], %3;\n"
                   "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %3, [%2];\n"
                   "AGAIN: mbarrier.try_wait.parity.shared::cta.b64 done, [%2], 0;\n"
                   "@!done bra AGAIN; }" ::"r"(shared_address(staged)),
                   "l"(tile), "r"(shared_address(&landed)), "n"(4 * TILE)
                   : "memory");
    __syncthreads();
    return sum_of(staged[threadIdx.x]);
  }
};

// The right half of a tile of 16 rows.
struct Matrix : Plain {
  __device__ int read(const int *tile) const {
    if (threadIdx.x >= 32) return 0;
    wmma::fragment<wmma::accumulator, 16, 16, 16, int> matrix;
    wmma::load_matrix_sync(matrix, tile + 16, 32, wmma::mem_row_major);
    int sum = 0;
    for (int element : matrix.x) sum += element;
    return sum;
  }
};

__global__ void vector_own(Relay relay) {
  pass<Vector>(relay, OWN, [] { __threadfence(); }); //~ block-or-remove
}
__global__ void vector_neighbour(Relay relay) {
  pass<Vector>(relay, NEIGHBOUR, [] { __threadfence(); }); //~ keep
}

__global__ void halves_own(Relay relay) {
  pass<Halves>(relay, OWN, [] { __threadfence(); }); //~ block-or-remove
}
__global__ void halves_neighbour(Relay relay) {
  pass<Halves>(relay, NEIGHBOUR, [] { __threadfence(); }); //~ keep
}

__global__ void non_coherent_own(Relay relay) {
  pass<NonCoherent>(relay, OWN, [] { __threadfence(); }); //~ block-or-remove
}
__global__ void non_coherent_neighbour(Relay relay) {
  pass<NonCoherent>(relay, NEIGHBOUR, [] { __threadfence(); }); //~ keep
}

__global__ void generic_own(Relay relay) {
  pass<Generic>(relay, OWN, [] { __threadfence(); }); //~ block-or-remove
}
__global__ void generic_neighbour(Relay relay) {
  pass<Generic>(relay, NEIGHBOUR, [] { __threadfence(); }); //~ keep
}

__global__ void indirect_own(Relay relay) {
  pass<Indirect>(relay, OWN, [] { __threadfence(); }); //~ block-or-remove
}
__global__ void indirect_neighbour(Relay relay) {
  pass<Indirect>(relay, NEIGHBOUR, [] { __threadfence(); }); //~ keep
}

__global__ void async_own(Relay relay) {
  pass<Async>(relay, OWN, [] { __threadfence(); }); //~ block-or-remove
}
__global__ void async_neighbour(Relay relay) {
  pass<Async>(relay, NEIGHBOUR, [] { __threadfence(); }); //~ keep
}

__global__ void async_4_of_16(Relay relay) {
  pass<PartlyAsync<16, 4>>(relay, NEIGHBOUR, [] { __threadfence(); }); //~ keep
}
__global__ void async_12_of_16(Relay relay) {
  pass<PartlyAsync<16, 12>>(relay, NEIGHBOUR, [] { __threadfence(); }); //~ keep
}
__global__ void async_2_of_8(Relay relay) {
  pass<PartlyAsync<8, 2>>(relay, NEIGHBOUR, [] { __threadfence(); }); //~ keep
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

int main() {
  run({vector_own, vector_neighbour});
  run({halves_own, halves_neighbour});
  run({non_coherent_own, non_coherent_neighbour});
  run({generic_own, generic_neighbour});
  run({indirect_own, indirect_neighbour});
  run({async_own, async_neighbour});
  run({async_4_of_16, async_12_of_16, async_2_of_8});
  run({bulk_own, bulk_neighbour});
  run({matrix_own, matrix_neighbour});
  puts("ok");
}

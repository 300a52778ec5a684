// Kernels that use more of their module than their code: variables, constants and printf.
#include "relay.cuh"

__constant__ int scale;
__device__ int offset = 5;
__device__ int *offset_pointer = &offset;

// The host sets scale to 1 and offset to 0 between two launches.
struct Variables : Plain {
  __device__ int read(const int *tile) const { return Plain::read(tile) * scale + *offset_pointer; }
};

// The two kernels print the program's `ok`.
struct Printing : Plain {
  __device__ int read(const int *tile) const {
    if (blockIdx.x == 0 && threadIdx.x == 0) source == OWN ? printf("o") : printf("k%c", 10);
    return Plain::read(tile);
  }
};

__global__ void variables_own(Relay relay) {
  pass<Variables>(relay, OWN, [] { __threadfence(); }); //~ block-or-remove
}
__global__ void variables_neighbour(Relay relay) {
  pass<Variables>(relay, NEIGHBOUR, [] { __threadfence(); }); //~ keep
}

__global__ void printing_own(Relay relay) {
  pass<Printing>(relay, OWN, [] { __threadfence(); }); //~ block-or-remove
}
__global__ void printing_neighbour(Relay relay) {
  pass<Printing>(relay, NEIGHBOUR, [] { __threadfence(); }); //~ keep
}

int main() {
  Relay before;
  variables_own<<<BLOCKS, THREADS>>>(before);
  REQUIRE_EQUAL(device_sum(before.out, CELLS), 5 * CELLS);
  int one = 1, zero = 0;
  CUDA(cudaMemcpyToSymbol(scale, &one, sizeof one));
  CUDA(cudaMemcpyToSymbol(offset, &zero, sizeof zero));
  run({variables_own, variables_neighbour});
  run({printing_own, printing_neighbour});
}

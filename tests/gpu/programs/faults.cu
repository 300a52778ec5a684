// Runs a kernel, and then meets the trouble that its argument names.
#include "patterns.cuh"
#include <csignal>
#include <string>
#include <sys/resource.h>

__global__ void before_trouble(Locks locks) {
  locks.add([] { __threadfence(); });
}

__global__ void trapping(int *word) {
  *word = 1;
  __threadfence();
  __trap();
}

// Each block fills a long stretch. The only words that blocks share are the very last ones.
__global__ void fill(int4 *stretches, size_t length, unsigned *arrived, int *out) {
  for (size_t at = threadIdx.x; at < length; at += blockDim.x)
    stretches[blockIdx.x * length + at] = {1, 1, 1, 1};
  __syncthreads();
  if (threadIdx.x != 0) return;
  __threadfence(); //~ keep
  if (atomicAdd(arrived, 1) != gridDim.x - 1) return;
  __threadfence(); //~ keep
  *out = stretches[gridDim.x * length - 1].w + stretches[(gridDim.x - 1) * length - 1].w;
}

void take_all_memory() {
  void *taken;
  for (size_t bytes = size_t(64) << 30; bytes >= 1 << 20; bytes /= 2)
    while (cudaMalloc(&taken, bytes) == cudaSuccess) {}
  REQUIRE_EQUAL(cudaGetLastError(), cudaErrorMemoryAllocation);
}

void fill_memory(size_t bytes, bool take_the_rest) {
  constexpr int FILLERS = 1024;
  int4 *stretches = zeroed<int4>(bytes / sizeof(int4));
  unsigned *arrived = zeroed<unsigned>(1);
  int *out = zeroed(1);
  load(fill);
  if (take_the_rest) take_all_memory();
  fill<<<FILLERS, 512>>>(stretches, bytes / sizeof(int4) / FILLERS, arrived, out);
  REQUIRE_EQUAL(device_sum(out, 1), 2);
}

int main(int argc, char **argv) {
  std::string trouble = argc > 1 ? argv[1] : "";
  if (trouble == "fill" || trouble == "exhaust" || trouble == "hold") {
    fill_memory(trouble == "hold" ? size_t(60) << 30 : 256 << 20, trouble == "exhaust");
    return puts("ok"), 0;
  }

  Locks locks;
  before_trouble<<<BLOCKS, THREADS>>>(locks);
  REQUIRE_EQUAL(locks.total(), WARPS);
  if (trouble == "trap") {
    trapping<<<BLOCKS, 1>>>(locks.counters);
    return expect(cudaDeviceSynchronize() != cudaSuccess, true);
  }
  puts("ok");
  fflush(stdout);
  rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  if (trouble == "abort") abort();
  if (trouble == "kill") raise(SIGKILL);
  return 7;
}

// Two kernels add to counters under locks. In the first, every block has a counter of its own. In
// the second, the input decides how many blocks share one, so one input alone can mislead.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

struct Counter {
  int lock, value;
};

__global__ void count_alone(Counter *counters, int rounds) {
  if (threadIdx.x % 32 != 0) return;
  Counter *counter = &counters[blockIdx.x];
  for (int round = 0; round < rounds; ++round) {
    while (atomicCAS(&counter->lock, 0, 1) != 0) {}
    __threadfence();
    counter->value += 1;
    __threadfence();
    atomicExch(&counter->lock, 0);
  }
}

__global__ void count_together(Counter *counters, int rounds, int sharing) {
  if (threadIdx.x % 32 != 0) return;
  Counter *counter = &counters[blockIdx.x / sharing];
  for (int round = 0; round < rounds; ++round) {
    while (atomicCAS(&counter->lock, 0, 1) != 0) {}
    __threadfence();
    counter->value += 1;
    __threadfence();
    atomicExch(&counter->lock, 0);
  }
}

static int option(int argc, char **argv, const char *name, int fallback) {
  for (int i = 1; i + 1 < argc; ++i)
    if (strcmp(argv[i], name) == 0) return atoi(argv[i + 1]);
  return fallback;
}

static void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "%s\n", cudaGetErrorString(status));
  exit(1);
}

int main(int argc, char **argv) {
  constexpr int WARPS = 4;
  int blocks = option(argc, argv, "--blocks", 64), rounds = option(argc, argv, "--rounds", 100);
  int sharing = option(argc, argv, "--sharing", 1);
  if (blocks < 1 || rounds < 1 || sharing < 1) {
    fprintf(stderr, "usage: counters [--blocks N] [--rounds N] [--sharing N]\n");
    return 2;
  }

  std::vector<Counter> counters(blocks);
  size_t bytes = blocks * sizeof(Counter);
  Counter *on_device;
  check(cudaMalloc(&on_device, bytes));
  check(cudaMemset(on_device, 0, bytes));
  count_alone<<<blocks, 32 * WARPS>>>(on_device, rounds);
  count_together<<<blocks, 32 * WARPS>>>(on_device, rounds, sharing);
  check(cudaGetLastError());
  check(cudaMemcpy(counters.data(), on_device, bytes, cudaMemcpyDeviceToHost));

  long total = 0;
  for (const Counter &counter : counters) total += counter.value;
  bool right = total == 2L * blocks * WARPS * rounds;
  puts(right ? "ok" : "wrong");
  return !right;
}

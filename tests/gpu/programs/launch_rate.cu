// Launches a small fenced kernel as often as its argument says, and writes the cost to results.json.
#include "checks.cuh"
#include <chrono>
#include <sys/resource.h>

__global__ void step(int *cells) {
  cells[blockIdx.x * THREADS + threadIdx.x] += 1;
  __threadfence();
}

int main(int argc, char **argv) {
  int launches = argc > 1 ? atoi(argv[1]) : 1000, *cells = zeroed(CELLS);
  step<<<BLOCKS, THREADS>>>(cells);
  CUDA(cudaDeviceSynchronize());

  auto start = std::chrono::steady_clock::now();
  for (int launch = 0; launch < launches; ++launch) step<<<BLOCKS, THREADS>>>(cells);
  CUDA(cudaDeviceSynchronize());
  std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;

  rusage usage;
  size_t free, total;
  getrusage(RUSAGE_SELF, &usage);
  CUDA(cudaMemGetInfo(&free, &total));
  FILE *results = fopen("results.json", "w");
  REQUIRE_EQUAL(results != nullptr, true);
  fprintf(results, R"({"launch_us": %f, "host_mb": %f, "device_mb": %f})", time.count() / launches,
          usage.ru_maxrss / 1024.0, (total - free) / 1048576.0);
  fclose(results);
  return expect(device_sum(cells, CELLS), (launches + 1LL) * CELLS);
}

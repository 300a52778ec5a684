// Many host threads launch at once, first launches included. Also built with per-thread default streams.
#include "patterns.cuh"
#include <thread>

constexpr int HOST_THREADS = 12, ROUNDS = 20;

__global__ void from_main_thread(Locks locks) {
  locks.add([] { __threadfence(); }); //~ block
}

__global__ void into_one_stream(Locks locks) {
  locks.add([] { __threadfence(); }); //~ block
}

// All threads' launches use the same locks, and may run side by side. Without a label, no narrowing is
// allowed.
__global__ void into_own_streams(Locks locks) {
  locks.add([] { __threadfence(); });
}

void launch_from_threads(void (*kernel)(Locks), cudaStream_t stream) {
  Locks locks;
  std::vector<std::thread> threads;
  for (int thread = 0; thread < HOST_THREADS; ++thread)
    threads.emplace_back([=] {
      for (int round = 0; round < ROUNDS; ++round) kernel<<<BLOCKS, THREADS, 0, stream>>>(locks);
      CUDA(cudaGetLastError());
      CUDA(cudaStreamSynchronize(stream));
    });
  for (auto &thread : threads) thread.join();
  REQUIRE_EQUAL(locks.total(), HOST_THREADS * ROUNDS * WARPS);
}

int main() {
  Locks locks;
  for (int round = 0; round < ROUNDS; ++round) from_main_thread<<<BLOCKS, THREADS>>>(locks);
  REQUIRE_EQUAL(locks.total(), ROUNDS * WARPS);
  launch_from_threads(into_one_stream, cudaStreamLegacy);
  launch_from_threads(into_own_streams, cudaStreamPerThread);
  puts("ok");
}

// 500 small kernels that synchronize, each launched once.
#include "../harness.cuh"
#include <utility>

constexpr int KERNELS = 500, BLOCKS = 8, THREADS = 128;

template <int Step> __global__ void add(int *values, int *done) {
  values[blockIdx.x * THREADS + threadIdx.x] += Step;
  __threadfence();
  atomicAdd(done, 1);
}

template <int... Steps> void launch_all(std::integer_sequence<int, Steps...>, int *values, int *done) {
  for (auto kernel : {add<Steps + 1>...}) kernel<<<BLOCKS, THREADS>>>(values, done);
}

int main() {
  int *values = zeroed<int>(BLOCKS * THREADS), *done = zeroed<int>(1);
  launch_all(std::make_integer_sequence<int, KERNELS>(), values, done);
  bool is_right = download(values, 1)[0] == KERNELS * (KERNELS + 1) / 2;
  return is_right && download(done, 1)[0] == KERNELS * BLOCKS * THREADS ? 0 : 1;
}

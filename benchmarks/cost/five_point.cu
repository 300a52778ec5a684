// One step of a five-point stencil. The reads to the left and right straddle cache lines.
#include "../harness.cuh"
#include "one_fence.cuh"

constexpr int WIDTH = 8192;

__global__ void smooth(const float *in, float *out, int width, int height) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x > 0 && x < width - 1 && y > 0 && y < height - 1) {
    int cell = y * width + x;
    out[cell] =
        0.5f * in[cell] + 0.125f * (in[cell - 1] + in[cell + 1] + in[cell - width] + in[cell + width]);
  }
  one_fence();
}

__device__ float initial(size_t cell) { return scramble(cell) % 256; }

int main(int argc, char **argv) {
  Benchmark benchmark(argc, argv);
  size_t height = benchmark.by_size_or_tenfold(40, 8192), count = height * WIDTH;
  float *in = generate<float>(count, [] __device__(size_t cell) { return initial(cell); });
  float *out = zeroed<float>(count);
  benchmark.time([&] { smooth<<<dim3(WIDTH / 32, height / 8), dim3(32, 8)>>>(in, out, WIDTH, height); });
  return benchmark.finish(holds_for_all(count, [=] __device__(size_t cell) {
    size_t x = cell % WIDTH, y = cell / WIDTH;
    if (x == 0 || x == WIDTH - 1 || y == 0 || y == height - 1) return out[cell] == 0;
    float around = initial(cell - 1) + initial(cell + 1) + initial(cell - WIDTH) + initial(cell + WIDTH);
    return 8 * out[cell] == 4 * initial(cell) + around;
  }));
}

// wgmma reads tiles that plain stores, cp.async and stmatrix filled. Each needs its proxy fence, for shared memory only.
#include "case.cuh"
__device__ inline unsigned long long describe(const void *tile) {
  return (shared_address(tile) & 0x3FFFF) >> 4 | 8ull << 16 | 16ull << 32;
}
__device__ inline void product(float (&d)[4], const void *a, const void *b) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %5, 1, 1, 1, 0, 0;"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(describe(a)), "l"(describe(b)) : "memory");
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  asm volatile("wgmma.wait_group.sync.aligned 0;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) :: "memory");
#endif
}
constexpr unsigned ONE = 0x3C003C00;
template <int How> __global__ void tiles(const unsigned *in, int *out) {
  __shared__ alignas(128) unsigned a[512], b[THREADS];
  float d[4] = {};
  for (int round = 0; round < 2; ++round) {
    b[threadIdx.x] = ONE;
    if (How == 0) {
      for (int at = threadIdx.x; at < 512; at += THREADS) a[at] = in[at];
      asm volatile("fence.proxy.async;" ::: "memory"); //~ edited, keep
    } else if (How == 1) {
      asm volatile("fence.proxy.async;" ::: "memory"); //~ remove
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(a + 4 * threadIdx.x)), "l"(in + 4 * threadIdx.x) : "memory");
      asm volatile("cp.async.wait_all;" ::: "memory");
      asm volatile("fence.proxy.async;" ::: "memory"); //~ edited, keep
    } else {
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
      asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%1,%1,%1};" ::"r"(shared_address(a + 4 * threadIdx.x)), "r"(ONE) : "memory");
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); //~ keep
    }
    __syncthreads();
    product(d, a, b);
    __syncthreads();
  }
  out[blockIdx.x * THREADS + threadIdx.x] = d[0] + d[1] + d[2] + d[3];
}
int main() {
  unsigned *in = zeroed<unsigned>(512);
  CUDA(cudaMemcpy(in, std::vector<unsigned>(512, ONE).data(), 2048, cudaMemcpyHostToDevice));
  int *out = zeroed(3 * CELLS), at = 0;
  for (auto kernel : {tiles<0>, tiles<1>, tiles<2>}) kernel<<<BLOCKS, THREADS>>>(in, out + at++ * CELLS);
  return expect(device_sum(out, 3 * CELLS), 3 * 128 * CELLS);
}

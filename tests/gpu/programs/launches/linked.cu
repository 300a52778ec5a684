// Relocatable device code: a kernel whose sharing happens in another file, and one with a child grid.
// The parent's and the child's fences have no label, so they may be unknown but never narrowed.
#include "patterns.cuh"

extern __device__ int read_elsewhere(const int *word);

// No kernel takes its address, so none can launch it.
__global__ void self_contained(Locks locks) {
  locks.add([] { __threadfence(); }); //~ block
}

__global__ void calls_other_file(int *values, unsigned *arrived, int *out) {
  values[blockIdx.x] = blockIdx.x + 1;
  __threadfence(); //~ keep, releases
  atomicAdd(arrived, 1);
  while (atomicAdd(arrived, 0) < gridDim.x) {}
  __threadfence(); //~ keep, acquires
  out[blockIdx.x] = read_elsewhere(&values[(blockIdx.x + 1) % BLOCKS]);
}

__global__ void child(Mail mail) {
  mail.receive([] { asm volatile("fence.acq_rel.gpu;" ::: "memory"); });
}

__global__ void parent(Mail mail) {
  if (blockIdx.x == 0) child<<<BLOCKS, 1, 0, cudaStreamFireAndForget>>>(mail);
  mail.send([] { __threadfence(); });
}

int main() {
  Locks locks;
  self_contained<<<BLOCKS, THREADS>>>(locks);
  REQUIRE_EQUAL(locks.total(), WARPS);
  int *out = zeroed(BLOCKS);
  calls_other_file<<<BLOCKS, 1>>>(zeroed(BLOCKS), zeroed<unsigned>(1), out);
  REQUIRE_EQUAL(device_sum(out, BLOCKS), triangle(BLOCKS));
  Mail mail;
  parent<<<BLOCKS, 1>>>(mail);
  return expect(mail.delivered(), true);
}

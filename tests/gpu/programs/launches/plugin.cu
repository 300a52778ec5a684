// Built twice. Both libraries have a kernel of the same name, and may be mapped at the same address.
#include "patterns.cuh"

__global__ void count(Locks locks) {
#ifdef SHARES
  locks.blocks_per_lock = 2;
  locks.add([] { __threadfence(); }); //~ keep
#else
  locks.add([] { __threadfence(); }); //~ block
#endif
}

extern "C" void run_plugin() {
  Locks locks;
  count<<<BLOCKS, THREADS>>>(locks);
  REQUIRE_EQUAL(locks.total(), WARPS);
}

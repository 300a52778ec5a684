// Fences behind a jump table, in a function that is called twice, and after a long division's subroutine.
__device__ __noinline__ void publish(int *flag) {
  __threadfence();
  atomicExch(flag, 1);
}

__global__ void jumps(int *data, int choice, long divisor) {
  asm volatile("{ table: .branchtargets block, device, system, none;\n"
               "brx.idx %0, table;\n"
               "block: fence.sc.cta;\n bra none;\n"
               "device: fence.acq_rel.gpu;\n bra none;\n"
               "system: fence.acq_rel.sys;\n"
               "none: }" ::"r"(choice)
               : "memory");
  publish(data);
  data[1] = data[2] / divisor;
  publish(data + 3);
}

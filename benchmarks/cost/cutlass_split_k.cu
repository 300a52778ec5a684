// Four blocks share each tile of the result, and add to it in turn under a semaphore.
#include "cutlass.cuh"

int main(int argc, char **argv) {
  return time_product<cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<>>(argc, argv, 4);
}

// Each block takes an equal share of the work, and hands partial tiles on through a workspace with flags.
#include "cutlass.cuh"

int main(int argc, char **argv) {
  return time_product<cutlass::gemm::threadblock::ThreadblockSwizzleStreamK>(argc, argv, 1);
}

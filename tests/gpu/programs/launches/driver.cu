// Loads the PTX, cubin or fatbin of lock_kernel.cu in each of the driver's ways, and launches it with
// its parameters both as a list and packed in `extra`.
#include "checks.cuh"
#include <fstream>
#include <sstream>

constexpr const char *KERNEL = "count_under_locks";

void launch(CUfunction function) {
  int *packed[] = {zeroed(BLOCKS), zeroed(BLOCKS)};
  size_t bytes = sizeof packed;
  void *list[] = {&packed[0], &packed[1]};
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes,
                   CU_LAUNCH_PARAM_END};
  DRIVER(cuLaunchKernel(function, BLOCKS, 1, 1, THREADS, 1, 1, 0, nullptr, list, nullptr));
  DRIVER(cuLaunchKernel(function, BLOCKS, 1, 1, THREADS, 1, 1, 0, nullptr, nullptr, extra));
  REQUIRE_EQUAL(device_sum(packed[1], BLOCKS), 2 * CELLS / 32);
}

void launch_and_unload(CUmodule module) {
  CUfunction function;
  DRIVER(cuModuleGetFunction(&function, module, KERNEL));
  launch(function);
  DRIVER(cuModuleUnload(module));
}

int main(int argc, char **argv) {
  REQUIRE_EQUAL(argc, 2);
  CUDA(cudaSetDevice(0));
  CUmodule module;
  DRIVER(cuModuleLoad(&module, argv[1]));
  launch_and_unload(module);

  // The driver needs the image only during the call.
  std::string image = (std::stringstream() << std::ifstream(argv[1]).rdbuf()).str();
  DRIVER(cuModuleLoadDataEx(&module, image.c_str(), 0, nullptr, nullptr));
  image.assign(image.size(), '\0');
  launch_and_unload(module);

  CUlibrary library;
  CUkernel kernel;
  CUfunction function;
  DRIVER(cuLibraryLoadFromFile(&library, argv[1], nullptr, nullptr, 0, nullptr, nullptr, 0));
  DRIVER(cuLibraryGetKernel(&kernel, library, KERNEL));
  DRIVER(cuKernelGetFunction(&function, kernel));
  launch((CUfunction)kernel);
  launch(function);
  DRIVER(cuLibraryUnload(library));
  puts("ok");
}

// A driver that runs nothing, and checks how it is used. $DRIVER_LOG names a file for all its calls.
// $TROUBLE names what goes wrong: compiler, memory, launch, instantiate (but for the first time), split,
// busy, spins (the kernel of that name never ends), endless (no result comes), or "deep compiler" (it needs
// much stack).
#define _GNU_SOURCE
#include "graphs.h"
#include "sanitizer.h"
#include <dlfcn.h>

#ifdef __x86_64__
#define OLDEST_GLIBC "GLIBC_2.2.5"
#else
#define OLDEST_GLIBC "GLIBC_2.17"
#endif

int cuInit(void) {
  static int is_started;
  LOG();
  if (is_started++ || !getenv("CUDA_INJECTION64_PATH")) return 0;
  void *tool = dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW);
  REQUIRE(tool, "%s", dlerror());
  return !((int (*)(void))dlsym(tool, "InitializeInjection"))();
}

int cuLaunchKernel(Function *function, int gx, int gy, int gz, int bx, int by, int bz, int shared,
                   Stream *handle, void **arguments) {
  Launch launch = {function, {gx, gy, gz}, {bx, by, bz}, shared, arguments};
  Stream *stream = stream_of(handle);
  live(function, FUNCTION);
  log_launch("cuLaunchKernel", stream_name(stream), &launch);
  if (gx == 0) return INVALID;
  if (function->module->is_instrumented && is_set("TROUBLE", "launch")) return NO_RESOURCES;
  if (stream->place.capture) return capture(&stream->place, &launch), 0;
  return run(&launch, stream, tell_subscriber(&launch)), 0;
}

// It passes over the attributes of the `CUlaunchConfig`.
int cuLaunchKernelEx(const int *config, Function *function, void **arguments) {
  return cuLaunchKernel(function, config[0], config[1], config[2], config[3], config[4], config[5], config[6],
                        *(Stream **)(config + 8), arguments);
}

SUCCEEDS(cuProfilerStart)
SUCCEEDS(cuProfilerStop)

int cuGetProcAddress(const char *name, void **found) {
  char versioned[64];
  void *self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  LOG("%s", name);
  snprintf(versioned, sizeof versioned, "%s_v2", name);
  // The interposed `dlsym` would answer with its hooks.
  void *(*plain_dlsym)(void *, const char *) = dlvsym(RTLD_DEFAULT, "dlsym", OLDEST_GLIBC);
  *found = plain_dlsym(self, versioned) ?: plain_dlsym(self, name);
  return *found ? 0 : NOT_FOUND;
}

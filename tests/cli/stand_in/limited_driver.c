// The stand-in driver, with the limits of a real one: a launch queue that fills, memory that runs out, and a
// compiler that takes its time. Where a real program would hang, it says so and ends the process.
#define cuInit plain_init
#define cuLaunchKernel plain_launch
#define cuMemAlloc_v2 plain_allocate
#define cuMemFree_v2 plain_free
#define cuMemGetInfo_v2 plain_memory_info
#define cuModuleLoadDataEx plain_load
// It is left out, so that looking an address up panics.
#define cuPointerGetAttributes plain_attributes
#include "driver.c"
#undef cuInit
#undef cuLaunchKernel
#undef cuMemAlloc_v2
#undef cuMemFree_v2
#undef cuMemGetInfo_v2
#undef cuModuleLoadDataEx

enum { MOST_ENTRIES = 4093, EAGER = 1, LAZY = 2 };

static void hang(const char *why) {
  dprintf(1, "hangs: %s\n", why);
  raise(SIGKILL);
}

static int capacity, queued, unpublished;
static Recorded results[MOST_ENTRIES];
static _Atomic size_t free_bytes = (size_t)80 << 30;
// What the program's next kernel needs for its stack, and whether that kernel strays from its allocations.
size_t stack_bytes;
int strays;

static void publish_in_turn(const Recorded *launch) {
  const uint64_t outside_all_allocations[] = {SA_LEVEL_GPU, 1, 4096, 4100};
  if (is_busy)
    results[unpublished++] = *launch;
  else
    publish(&launch->setup, 0, strays ? outside_all_allocations : NULL);
}

int cuInit(void) {
  if (!capacity) capacity = is_set("CUDA_SCALE_LAUNCH_QUEUES", "4x") ? MOST_ENTRIES : 1021;
  return LOG("%d", capacity), on_publish = publish_in_turn, 0;
}

// The function returns when the program calls `release_queue`.
int cuLaunchHostFunc(void) { return LOG(), is_busy = 1, 0; }
// As after the launch of a kernel that takes long, and ends by itself.
void keep_busy(void) { is_busy = 1; }

void release_queue(void) {
  for (int result = 0; result < unpublished; ++result) publish(&results[result].setup, 0, NULL);
  unpublished = queued = is_busy = 0;
}

// Also stands for what we cannot hook, and for other processes.
int take_memory(size_t bytes) { return bytes > free_bytes ? NO_MEMORY : (free_bytes -= bytes, 0); }
GIVES(cuMemGetInfo_v2, size_t, free_bytes)
GIVES(cuMemHostAlloc, void *, malloc(bytes), size_t bytes)
int cuCtxSetLimit(int limit, size_t bytes) { return LOG(), take_memory(bytes); }
int cuCtxCreate_v4(void **created, size_t *bytes) { return LOG(), take_memory(*bytes); }
int cuMemAlloc_v2(void **base, size_t bytes) {
  return LOG(), take_memory(bytes) ?: plain_allocate(base, bytes);
}

int cuMemFree_v2(void *base) {
  if (is_busy) hang("a free waits for the queue");
  return free_bytes += holding(base)->bytes, plain_free(base);
}

static atomic_int plain_launches;

int cuLaunchKernel(Function *function, int gx, int gy, int gz, int bx, int by, int bz, int shared,
                   Stream *stream, void **arguments) {
  if (!is_ours(function)) {
    if (take_memory(stack_bytes)) return NO_MEMORY;
    stack_bytes = 0;
  }
  if (is_busy && ++queued > capacity) hang("the queue is full");
  int status = plain_launch(function, gx, gy, gz, bx, by, bz, shared, stream, arguments);
  plain_launches += !strcmp(function->name, "plain");
  return status;
}

// While this is set, each compile lasts until another thread has launched `plain`.
atomic_int compiles_slowly;

static char *compile(const char *ptx) {
  for (int before = plain_launches, turns = 0; compiles_slowly && plain_launches == before; usleep(1000))
    if (++turns == 10000) hang("no thread could launch during a compile");
  if (getenv("COMPILE_MS") && strstr(ptx, "$sa_launch")) usleep(1000 * atoi(getenv("COMPILE_MS")));
  char *cubin;
  return asprintf(&cubin, "cubin%s", ptx) < 0 ? NULL : cubin;
}

int cuModuleLoadDataEx(Module **module, const char *image) {
  if (is_busy) hang("a load waits for the queue");
  return plain_load(module, (strncmp(image, "cubin", 5) ? compile(image) : image) + 5);
}

GIVES(cuModuleGetLoadingMode, int, getenv("CUDA_MODULE_LOADING") ? EAGER : LAZY)
int cuLibraryGetModule(Module **module, char *library) { return LOG(), cuModuleLoadDataEx(module, library); }

int cuLibraryLoadData(char **library, const char *ptx) {
  if (getenv("CUDA_MODULE_LOADING")) hang("an eager load waits for every context");
  return LOG(), *library = compile(ptx), 0;
}

SUCCEEDS(cuLinkDestroy)
int cuLinkCreate_v2(int count, void *options, void *values, char ***link) {
  return LOG(), *link = malloc(8), 0;
}
int cuLinkAddData_v2(char **link, int kind, const char *ptx) { return LOG(), *link = compile(ptx), 0; }
int cuLinkComplete(char **link, char **cubin, size_t *bytes) {
  return LOG(), *cubin = *link, *bytes = strlen(*link) + 1, 0;
}

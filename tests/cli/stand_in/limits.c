// Usage: limits STEP... A program that goes to the limits of `limited_driver.c`. A number launches `fenced`
// that many times. A step that fails prints its status.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char PTX[] = ".version 8.0\n.target sm_90\n.address_size 64\n"
                          ".visible .entry fenced(.param .u64 out, .param .u32 value) {\n"
                          ".reg .b64 %p; .reg .b32 %v; ld.param.u64 %p, [out]; ld.param.u32 %v, [value];\n"
                          "st.global.u32 [%p], %v; membar.gl; ret; }\n"
                          ".visible .entry polling(.param .u64 flag, .param .u32 value) {\n"
                          ".reg .b64 %p; .reg .b32 %v; .reg .pred %q; ld.param.u64 %p, [flag];\n"
                          "again: ld.volatile.u32 %v, [%p]; setp.eq.u32 %q, %v, 0; @%q bra again; ret; }\n"
                          ".visible .entry plain(.param .u64 out, .param .u32 value) { ret; }\n";

int cuInit(int), cuCtxSynchronize(void), cuMemAlloc_v2(void **, size_t), cuMemGetInfo_v2(size_t *, size_t *);
int cuModuleLoadData(void **, const char *), cuModuleGetFunction(void **, void *, const char *);
int cuLaunchKernel(void *, int, int, int, int, int, int, int, void *, void **, void **);
int cuStreamQuery(void *), cuMemHostAlloc(void **, size_t, int);
int cuLaunchHostFunc(void *, void *, void *), cuCtxSetLimit(int, size_t);
int cuCtxCreate_v4(void **, size_t *, int, int), take_memory(size_t);
void release_queue(void), keep_busy(void);
extern size_t stack_bytes;
extern int strays;
extern atomic_int compiles_slowly;

static void *fenced, *polling, *plain, *out;

static int launch(void *kernel) {
  int value = 0;
  void *arguments[] = {&out, &value};
  return cuLaunchKernel(kernel, 2, 1, 1, 32, 1, 1, 0, NULL, arguments, NULL);
}

// Comes once the main thread has begun to wait.
static void *release_later(void *unused) {
  sleep(2);
  launch(plain);
  release_queue();
  return unused;
}

static void *keep_launching(void *unused) {
  for (; compiles_slowly; usleep(2000)) launch(plain);
  return unused;
}

static int take_in_time(size_t bytes) {
  int status;
  for (int turn = 0; (status = take_memory(bytes)) && turn < 1000; ++turn) usleep(10000);
  return status;
}

enum { SIBLINGS = 24 };

// Launches the first few kernels of a module that has many like `fenced`.
static int launch_siblings(int count) {
  static char text[SIBLINGS * 200] = ".version 8.0\n.target sm_90\n.address_size 64\n";
  for (int each = 0; each < SIBLINGS; ++each)
    sprintf(strchr(text, 0), ".entry k%d(.param .u64 out, .param .u32 value) { membar.gl; ret; }\n", each);
  void *module, *kernel;
  int status = cuModuleLoadData(&module, text);
  for (int each = 0; each < count; ++each) {
    sprintf(text, "k%d", each);
    status |= cuModuleGetFunction(&kernel, module, text) || launch(kernel);
  }
  return status;
}

int main(int argc, char **argv) {
  void *module, *context, *pinned;
  pthread_t other;
  cuInit(0);
  cuModuleLoadData(&module, PTX);
  cuModuleGetFunction(&fenced, module, "fenced");
  cuModuleGetFunction(&plain, module, "plain");
  cuModuleGetFunction(&polling, module, "polling");
  cuMemAlloc_v2(&out, 256);
  for (int step = 1; step < argc; ++step) {
    int status = 0;
    size_t all, total;
    cuMemGetInfo_v2(&all, &total);
    for (int left = atoi(argv[step]); left > 0; --left) status |= launch(fenced);
#define AT(name) if (!strcmp(argv[step], name))
    AT("wait") cuCtxSynchronize();
    AT("sleep") sleep(1);
    AT("block") cuLaunchHostFunc(NULL, NULL, NULL);
    AT("long") launch(plain), keep_busy();
    AT("polling") launch(polling), keep_busy();
    AT("pinned") cuMemHostAlloc(&pinned, 4, 0);
    AT("release") release_queue();
    AT("scale") puts(getenv("CUDA_SCALE_LAUNCH_QUEUES") ?: "unset");
    AT("release-later") pthread_create(&other, NULL, release_later, NULL);
    AT("keep-launching") compiles_slowly = 1, pthread_create(&other, NULL, keep_launching, NULL);
    AT("join") compiles_slowly = 0, pthread_join(other, NULL);
    AT("siblings") status = launch_siblings(atoi(getenv("SIBLINGS")));
    AT("stray") strays = 1;
    AT("large") status = cuMemAlloc_v2(&out, (size_t)24 << 30);
    // These take all the memory that the driver has called free.
    AT("limit") status = cuCtxSetLimit(0, all);
    AT("context") status = cuCtxCreate_v4(&context, &all, 0, 0);
    AT("plain-stack") stack_bytes = all, status = launch(plain);
    AT("fenced-stack") stack_bytes = all, status = launch(fenced);
    AT("unhooked") status = take_memory(all);
    AT("unhooked-later") status = take_in_time(all);
    AT("far-too-much") status = cuMemAlloc_v2(&context, 2 * all);
    AT("is-blocked") printf("blocked %d\n", cuStreamQuery(NULL) != 0);
    AT("too-much") status = cuCtxSetLimit(0, all + 1);
    if (status) printf("%s: status %d\n", argv[step], status);
  }
}

#ifdef ON_LOAD
// As a library, it takes these steps while the loader's lock is held.
__attribute__((constructor)) static void on_load(void) { main(3, (char *[]){"", "siblings", "wait"}); }
#endif

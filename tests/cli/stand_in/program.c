// Usage: program linked|dlsym|lookup STEP... It gets the driver's functions in that way, and takes the steps.
// A kernel's argument is the number of its step. A step that fails prints its status.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

// From a toolkit that is newer than the stand-in driver.
static const char PTX[] = ".version 9.5\n.target sm_90\n.address_size 64\n"
                          ".visible .entry fenced(.param .u64 out, .param .u32 value) {\n"
                          ".reg .b64 %p; .reg .b32 %v; ld.param.u64 %p, [out]; ld.param.u32 %v, [value];\n"
                          "st.global.u32 [%p], %v; membar.gl; ret; }\n"
                          ".visible .entry spinning(.param .u64 flag, .param .u32 value) {\n"
                          ".reg .b64 %p; .reg .b32 %v; .reg .pred %q; ld.param.u64 %p, [flag];\n"
                          "again: ld.acquire.gpu.u32 %v, [%p]; setp.eq.u32 %q, %v, 0; @%q bra again; ret; }\n"
                          ".visible .entry signalling(.param .u64 flag, .param .u32 value) {\n"
                          ".reg .b64 %p; ld.param.u64 %p, [flag]; st.release.gpu.u32 [%p], 1; ret; }\n"
                          ".visible .entry untouched(.param .u64 flag, .param .u32 value) {\n"
                          ".reg .b64 %p; ld.param.u64 %p, [flag]; st.volatile.u32 [%p], 1; ret; }\n"
                          ".visible .entry writing(.param .u64 out, .param .u32 value) {\n"
                          ".reg .b64 %p; ld.param.u64 %p, [out]; st.u32 [%p], 1; ret; }\n"
                          ".visible .entry reading(.param .u64 in, .param .u32 value) {\n"
                          ".reg .b64 %p; .reg .b32 %v; ld.param.u64 %p, [in];\n"
                          "ld.u32 %v, [%p]; st.u32 [%p+4], %v; ret; }\n"
                          ".visible .entry plain(.param .u64 out, .param .u32 value) { ret; }\n";

typedef int Launch(void *, int, int, int, int, int, int, int, void *, void **, void **);
Launch cuLaunchKernel;
int cuLaunchKernelEx(void *, void *, void **, void **);
int cuInit(int), cuCtxSynchronize(void), cuGetProcAddress(const char *, void *, int, long);
int cuModuleLoadData(void **, const char *), cuModuleGetFunction(void **, void *, const char *);
int cuModuleUnload(void *), cuMemAlloc_v2(void **, size_t),
    cuMemcpyHtoDAsync_v2(void *, void *, size_t, void *);
int cuDevicePrimaryCtxRetain(void **, int), cuCtxPushCurrent_v2(void *);
int cuStreamCreate(void **, int), cuStreamDestroy_v2(void *), cuStreamSynchronize(void *),
    cuStreamQuery(void *);
int cuEventCreate(void **, int), cuEventRecord(void *, void *), cuEventSynchronize(void *);
int cuStreamWaitEvent(void *, void *, int), cuStreamBeginCapture_v2(void *, int),
    cuStreamEndCapture(void *, void **);
int cuGraphCreate(void **, int), cuGraphDestroy(void *), cuGraphExecDestroy(void *),
    cuGraphLaunch(void *, void *);
int cuGraphAddKernelNode_v2(void **, void *, void **, size_t, void *);
int cuGraphAddChildGraphNode(void **, void *, void **, size_t, void *);
int cuGraphInstantiateWithFlags(void **, void *, long), cuGraphExecUpdate_v2(void *, void *, void *);
int cuGraphExecKernelNodeSetParams_v2(void *, void *, void *), cuGraphNodeSetEnabled(void *, void *, int);
int cuGraphExecChildGraphNodeSetParams(void *, void *, void *);
int cuMemsetD8_v2(void *, int, size_t), cuProfilerStart(void), cuProfilerStop(void);
int cuEventElapsedTime(float *, void *, void *);
void print_live_handles(void);

typedef struct {
  void *function;
  unsigned shape[6], shared_bytes;
  void **arguments, *rest[3];
} KernelNode;

static void *module, *fenced, *spinning, *signalling, *untouched, *plain, *writing, *reading;
static char *out;

static void load(const char *image) {
  cuModuleLoadData(&module, image);
  cuModuleGetFunction(&fenced, module, "fenced");
  cuModuleGetFunction(&plain, module, "plain");
  cuModuleGetFunction(&spinning, module, "spinning");
  cuModuleGetFunction(&signalling, module, "signalling");
  cuModuleGetFunction(&untouched, module, "untouched");
  cuModuleGetFunction(&writing, module, "writing");
  cuModuleGetFunction(&reading, module, "reading");
}

static int launch_early(void *kernel, void *stream, void **arguments) {
  enum { PROGRAMMATIC_SERIALIZATION = 6 };
  long attribute[9] = {PROGRAMMATIC_SERIALIZATION, 1};
  struct {
    unsigned shape[6], shared_bytes;
    void *stream, *attributes;
    unsigned count;
  } config = {{2, 1, 1, 32, 1, 1}, 0, stream, attribute, 1};
  return cuLaunchKernelEx(&config, kernel, arguments, NULL);
}

static void enter_device(int device) {
  void *context;
  cuDevicePrimaryCtxRetain(&context, device);
  cuCtxPushCurrent_v2(context);
  load(PTX);
  cuMemAlloc_v2((void **)&out, 256);
}

static const char *read_file(const char *name) {
  int file = open(name, O_RDONLY);
  return mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
}

static Launch *find_launch(const char *way) {
  Launch *launch = cuLaunchKernel;
  if (!strcmp(way, "dlsym")) launch = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuLaunchKernel");
  if (!strcmp(way, "lookup")) cuGetProcAddress("cuLaunchKernel", &launch, 13000, 0);
  return launch;
}

int main(int argc, char **argv) {
  // As the CUDA runtime does, it keeps the address in a table of its own, from before `cuInit`.
  static Launch *launch;
  launch = find_launch(argv[1]);
  void *stream = NULL, *other_stream = NULL, *event, *graph = NULL, *exec, *node = NULL, *child_node,
       *result[4];
  cuInit(0);
  enter_device(0);
  for (int step = 2; step < argc; ++step) {
    int status = 0;
    void *arguments[] = {&out, &step}, *before = stream, *last = node, *child = graph;
#define AT(name) if (!strcmp(argv[step], name))
#define LAUNCH(kernel, blocks) launch(kernel, blocks, 1, 1, 32, 1, 1, 0, stream, arguments, NULL)
#define NODE(kernel) &(KernelNode){kernel, {2, 1, 1, 32, 1, 1}, 0, arguments}
    AT("fenced") status = LAUNCH(fenced, 2);
    AT("spinning") status = LAUNCH(spinning, 2);
    AT("signalling") status = LAUNCH(signalling, 2);
    AT("untouched") status = LAUNCH(untouched, 2);
    AT("writing") status = LAUNCH(writing, 2);
    AT("reading") status = LAUNCH(reading, 2);
    AT("early-reading") status = launch_early(reading, stream, arguments);
    AT("early-plain") status = launch_early(plain, stream, arguments);
    AT("elsewhere") out += 64;
    AT("fill") status = cuMemsetD8_v2(out, 0, 4);
    AT("start-profiler") status = cuProfilerStart();
    AT("stop-profiler") status = cuProfilerStop();
    AT("plain") status = LAUNCH(plain, 2);
    AT("many") for (int turn = 0; turn < 100000; ++turn) LAUNCH(fenced, 2);
    AT("invalid") status = LAUNCH(fenced, 0);
    AT("hundred") for (int turn = 0; turn < 100; ++turn) LAUNCH(fenced, 2);
    AT("count") dprintf(1, "count %d\n", *(int *)out);
    AT("dlsym") launch = find_launch("dlsym");
    AT("lookup") launch = find_launch("lookup");
    AT("device") enter_device(1);
    AT("reload") cuModuleUnload(module), load(PTX);
    AT("machine-code") load(read_file("kernels.cubin"));

    AT("stream") other_stream = stream, cuStreamCreate(&stream, 1);
    AT("swap") stream = other_stream, other_stream = before;
    AT("destroy-stream") cuStreamDestroy_v2(stream), stream = other_stream;
    AT("copy") status = cuMemcpyHtoDAsync_v2(out, &step, sizeof step, stream);
    AT("record") cuEventCreate(&event, 0), status = cuEventRecord(event, stream);
    AT("follow") status = cuStreamWaitEvent(stream, event, 0);
    AT("wait-event") status = cuEventSynchronize(event);
    AT("lap") {
      void *start = event;
      float ms;
      cuEventCreate(&event, 0), cuEventRecord(event, stream), cuEventElapsedTime(&ms, start, event);
      dprintf(1, "%.0f ms\n", ms);
    }
    AT("wait-stream") status = cuStreamSynchronize(stream);
    AT("query") status = cuStreamQuery(stream);
    AT("wait") status = cuCtxSynchronize();

    AT("capture") status = cuStreamBeginCapture_v2(stream, 0);
    AT("end") status = cuStreamEndCapture(stream, &graph);
    // A new node depends on the last, but for the first of a graph or of a branch.
    AT("graph") cuGraphCreate(&graph, 0), node = NULL;
    AT("branch") node = NULL;
    AT("add-fenced") status = cuGraphAddKernelNode_v2(&node, graph, &last, last != NULL, NODE(fenced));
    AT("add-spinning") status = cuGraphAddKernelNode_v2(&node, graph, &last, last != NULL, NODE(spinning));
    AT("add-signalling")
    status = cuGraphAddKernelNode_v2(&node, graph, &last, last != NULL, NODE(signalling));
    AT("add-plain") status = cuGraphAddKernelNode_v2(&node, graph, &last, last != NULL, NODE(plain));
    AT("nest")
    cuGraphCreate(&graph, 0), cuGraphAddChildGraphNode(&node, graph, NULL, 0, child), child_node = node;
    AT("instantiate") status = cuGraphInstantiateWithFlags(&exec, graph, 0);
    AT("instantiate-for-gpu") status = cuGraphInstantiateWithFlags(&exec, graph, 4);
    AT("replay") status = cuGraphLaunch(exec, stream);
    AT("set-fenced") status = cuGraphExecKernelNodeSetParams_v2(exec, node, NODE(fenced));
    AT("set-plain") status = cuGraphExecKernelNodeSetParams_v2(exec, node, NODE(plain));
    AT("set-child") status = cuGraphExecChildGraphNodeSetParams(exec, child_node, graph);
    AT("update") status = cuGraphExecUpdate_v2(exec, graph, result);
    AT("disable") status = cuGraphNodeSetEnabled(exec, node, 0);
    AT("destroy-graph") status = cuGraphDestroy(graph);
    AT("destroy-exec") status = cuGraphExecDestroy(exec);
    AT("handles") print_live_handles();

    AT("fork") {
      if (fork() == 0) exit(0);
      wait(NULL);
    }
    AT("_exit") _exit(3);
    AT("hang") if (getenv("SCOPE_ADVICE_TRIALS")) pause();
    AT("kill") raise(SIGKILL);
    if (status) dprintf(1, "status %d\n", status);
  }
}

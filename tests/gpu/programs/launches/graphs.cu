// CUDA graphs: built by hand and captured, nested, updated, and with memory of their own.
#include "patterns.cuh"

constexpr int REPLAYS = 3;

__global__ void in_chain(Locks locks) {
  locks.add([] { __threadfence(); }); //~ block
}

__global__ void in_child(Locks locks) {
  locks.add([] { __threadfence(); }); //~ block
}

__global__ void on_graph_memory(Locks locks) {
  locks.add([] { __threadfence(); });
}

__global__ void updated(Locks locks) {
  locks.add([] { __threadfence(); }); //~ block
}

__global__ void updated_to_share(Locks locks) {
  locks.add([] { __threadfence(); }); //~ keep
}

__global__ void set_anew(Locks locks) {
  locks.add([] { __threadfence(); }); //~ block
}

__global__ void set_to_share(Locks locks) {
  locks.add([] { __threadfence(); }); //~ keep
}

__global__ void sending_branch(Mail mail) {
  mail.send([] { __threadfence(); }); //~ keep, releases
}

__global__ void receiving_branch(Mail mail) {
  mail.receive([] { __threadfence(); }); //~ keep, acquires
}

using Kernel = void (*)(Locks);

cudaStream_t stream;

cudaGraph_t empty_graph() {
  cudaGraph_t graph;
  CUDA(cudaGraphCreate(&graph, 0));
  return graph;
}

template <class Argument>
cudaGraphNode_t add_kernel(cudaGraph_t graph, void (*kernel)(Argument), Argument argument,
                           cudaGraphNode_t after = nullptr) {
  void *arguments[] = {&argument};
  cudaKernelNodeParams parameters{(void *)kernel, BLOCKS, THREADS, 0, arguments};
  cudaGraphNode_t node;
  CUDA(cudaGraphAddKernelNode(&node, graph, after ? &after : nullptr, after ? 1 : 0, &parameters));
  return node;
}

template <class Work> cudaGraph_t capture(Work work) {
  cudaGraph_t graph;
  CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  work();
  CUDA(cudaStreamEndCapture(stream, &graph));
  return graph;
}

cudaGraphExec_t instantiate(cudaGraph_t graph) {
  cudaGraphExec_t executable;
  CUDA(cudaGraphInstantiate(&executable, graph));
  return executable;
}

void replay(cudaGraphExec_t executable) {
  for (int turn = 0; turn < REPLAYS; ++turn) CUDA(cudaGraphLaunch(executable, stream));
  CUDA(cudaStreamSynchronize(stream));
}

// The program must still find its own graph as it built it.
void chain() {
  Locks locks;
  cudaGraph_t graph = empty_graph();
  cudaGraphNode_t last = add_kernel(graph, in_chain, locks, add_kernel(graph, in_chain, locks));
  cudaGraphExec_t executable = instantiate(graph);
  size_t nodes;
  cudaKernelNodeParams parameters;
  CUDA(cudaGraphGetNodes(graph, nullptr, &nodes));
  CUDA(cudaGraphKernelNodeGetParams(last, &parameters));
  REQUIRE_EQUAL(nodes, 2);
  REQUIRE_EQUAL(parameters.func == (void *)in_chain, true);
  CUDA(cudaGraphDestroy(graph));
  replay(executable);
  CUDA(cudaGraphExecDestroy(executable));
  REQUIRE_EQUAL(locks.total(), 2 * REPLAYS * WARPS);
}

void child() {
  Locks locks;
  cudaGraph_t parent = empty_graph(), inner = empty_graph();
  cudaGraphNode_t node;
  add_kernel(inner, in_child, locks);
  CUDA(cudaGraphAddChildGraphNode(&node, parent, nullptr, 0, inner));
  add_kernel(parent, in_child, locks, node);
  replay(instantiate(parent));
  REQUIRE_EQUAL(locks.total(), 2 * REPLAYS * WARPS);
}

// A graph with allocation nodes cannot be cloned, so it is judged on the worst-case facts.
void allocation_nodes() {
  Locks locks;
  replay(instantiate(capture([&] {
    CUDA(cudaMallocAsync(&locks.locks, BLOCKS * sizeof(int), stream));
    CUDA(cudaMemsetAsync(locks.locks, 0, BLOCKS * sizeof(int), stream));
    on_graph_memory<<<BLOCKS, THREADS, 0, stream>>>(locks);
    CUDA(cudaFreeAsync(locks.locks, stream));
  })));
  REQUIRE_EQUAL(locks.total(), REPLAYS * WARPS);
}

void update_whole(Kernel kernel, int blocks_per_lock) {
  Locks locks;
  auto launch = [&] { kernel<<<BLOCKS, THREADS, 0, stream>>>(locks); };
  cudaGraphExec_t executable = instantiate(capture(launch));
  replay(executable);
  locks.amount = 10, locks.blocks_per_lock = blocks_per_lock;
  cudaGraphExecUpdateResultInfo result;
  CUDA(cudaGraphExecUpdate(executable, capture(launch), &result));
  replay(executable);
  REQUIRE_EQUAL(locks.total(), 11 * REPLAYS * WARPS);
}

void update_node(Kernel kernel, int blocks_per_lock) {
  Locks locks;
  cudaGraph_t graph = empty_graph();
  cudaGraphNode_t node = add_kernel(graph, kernel, locks);
  cudaGraphExec_t executable = instantiate(graph);
  replay(executable);
  locks.amount = 10, locks.blocks_per_lock = blocks_per_lock;
  void *arguments[] = {&locks};
  cudaKernelNodeParams parameters{(void *)kernel, BLOCKS, THREADS, 0, arguments};
  CUDA(cudaGraphExecKernelNodeSetParams(executable, node, &parameters));
  replay(executable);
  REQUIRE_EQUAL(locks.total(), 11 * REPLAYS * WARPS);
}

void branches() {
  Mail mail;
  cudaGraph_t graph = empty_graph();
  add_kernel(graph, sending_branch, mail);
  add_kernel(graph, receiving_branch, mail);
  CUDA(cudaGraphLaunch(instantiate(graph), stream));
  REQUIRE_EQUAL(mail.delivered(), true);
}

int main() {
  stream = new_stream();
  chain();
  child();
  allocation_nodes();
  update_whole(updated, 1);
  update_whole(updated_to_share, 2);
  update_node(set_anew, 1);
  update_node(set_to_share, 2);
  branches();
  puts("ok");
}

// Graphs, and their capture. With $UNCOPYABLE none can be cloned. Each kernel node prefers clusters of
// $PREFERRED_CLUSTER blocks.
#pragma once
#include "kernels.h"

enum { KERNEL_NODE = 0, CHILD_NODE = 4, EVENT_NODE = 7 };
enum { MOST_NODES = 64, PREFERRED_CLUSTER = 11, UPDATE_FAILURE = 910 };

typedef struct Node {
  Handle handle;
  int type, is_disabled;
  // Its bit in its graph, and those of the nodes that it depends on.
  uint64_t bit, after;
  Graph *graph, *child;
  const struct Node *original;
  Launch launch;
  Event *event;
  // An executable holds its kernels as they were when it was made.
  int was_patched;
  void *callback_data;
} Node;

// Also an executable.
struct Graph {
  Handle handle;
  size_t count;
  Node *nodes[MOST_NODES];
};

#define EACH_NODE(node, graph)                                                                               \
  for (Node *const *at = (graph)->nodes, *node; at < (graph)->nodes + (graph)->count && (node = *at); ++at)

static const char *node_name(const Node *node) { return live(node->graph, GRAPH), live(node, NODE); }

static Node *add_node(Graph *graph, int type, uint64_t after) {
  REQUIRE(graph->count < MOST_NODES, "too many nodes");
  Node *node = make(NODE, sizeof(Node));
  node->type = type, node->after = after, node->graph = graph, node->bit = (uint64_t)1 << graph->count;
  return graph->nodes[graph->count++] = node;
}

static uint64_t bits_of(const Graph *graph, Node *const *nodes, size_t count) {
  uint64_t bits = 0;
  for (size_t each = 0; each < count; ++each) {
    REQUIRE(nodes[each]->graph == graph, "%s is not of %s", node_name(nodes[each]), graph->handle.name);
    bits |= nodes[each]->bit;
  }
  return bits;
}

// The node gets its own copy of the arguments.
static void set_launch(Node *node, const Launch *launch) {
  REQUIRE(node->type == KERNEL_NODE, "%s is no kernel", node->handle.name);
  live(launch->function, FUNCTION);
  void **arguments = calloc(MOST_PARAMETERS, sizeof(void *));
  for (int each = 0, bytes; (bytes = launch->function->parameters[each]); ++each)
    arguments[each] = memcpy(malloc(bytes), launch->arguments[each], bytes);
  node->launch = *launch, node->launch.arguments = arguments;
}

static Graph *copy_of(const Graph *graph, Kind kind) {
  Graph *copy = make(kind, sizeof(Graph));
  EACH_NODE(node, graph) {
    Node *own = add_node(copy, node->type, node->after);
    own->original = node, own->launch = node->launch, own->event = node->event;
    const Function *function = node->launch.function;
    if (function)
      own->was_patched = function->module->is_patched, own->callback_data = function->callback_data;
    if (node->child) own->child = copy_of(node->child, kind);
  }
  return copy;
}

static void destroy(Graph *graph, Kind kind) {
  end(graph, kind);
  EACH_NODE(node, graph) if (node->child) destroy(node->child, kind);
}

static Node *find_copy(const Graph *graph, const Node *original) {
  EACH_NODE(node, graph) {
    Node *found = node->original == original ? node : node->child ? find_copy(node->child, original) : NULL;
    if (found) return found;
  }
  return NULL;
}

int cuGraphCreate(Graph **graph) {
  return *graph = make(GRAPH, sizeof(Graph)), LOG("%s", live(*graph, GRAPH)), 0;
}
int cuGraphDestroy(Graph *graph) { return LOG("%s", live(graph, GRAPH)), destroy(graph, GRAPH), 0; }

int cuGraphClone(Graph **copy, Graph *graph) {
  LOG("%s", live(graph, GRAPH));
  return getenv("UNCOPYABLE") ? NOT_SUPPORTED : (*copy = copy_of(graph, GRAPH), 0);
}

int cuGraphNodeFindInClone(Node **found, Node *original, Graph *copy) {
  LOG("%s %s", node_name(original), live(copy, GRAPH));
  return (*found = find_copy(copy, original)) ? 0 : INVALID;
}

int cuGraphAddKernelNode_v2(Node **node, Graph *graph, Node **after, size_t count, const Launch *launch) {
  log_launch(__func__, live(graph, GRAPH), launch);
  return set_launch(*node = add_node(graph, KERNEL_NODE, bits_of(graph, after, count)), launch), 0;
}

int cuGraphAddChildGraphNode(Node **node, Graph *graph, Node **after, size_t count, Graph *child) {
  LOG("%s %s", live(graph, GRAPH), live(child, GRAPH));
  *node = add_node(graph, CHILD_NODE, bits_of(graph, after, count));
  return (*node)->child = copy_of(child, GRAPH), 0;
}

int cuGraphAddEventRecordNode(Node **node, Graph *graph, Node **after, size_t count, Event *event) {
  LOG("%s %s", live(graph, GRAPH), live(event, EVENT));
  *node = add_node(graph, EVENT_NODE, bits_of(graph, after, count));
  return (*node)->event = event, 0;
}

// Of the parameters it reads only the type, and the node does nothing.
int cuGraphAddNode_v2(Node **node, Graph *graph, Node **after, void *edges, size_t count, const int *type) {
  LOG("%s %d", live(graph, GRAPH), *type);
  return *node = add_node(graph, *type, bits_of(graph, after, count)), 0;
}

int cuGraphAddDependencies_v2(Graph *graph, Node **from, Node **to, void *edges, size_t count) {
  for (; count--; ++from, ++to) {
    LOG("%s %s", node_name(*from), node_name(*to));
    if (bits_of(graph, from, 1) == bits_of(graph, to, 1) || (*to)->after & (*from)->bit) return INVALID;
    (*to)->after |= (*from)->bit;
  }
  return 0;
}

int cuGraphRemoveDependencies_v2(Graph *graph, Node **from, Node **to, void *edges, size_t count) {
  for (; count--; ++from, ++to) {
    LOG("%s %s", node_name(*from), node_name(*to));
    if (!((*to)->after & bits_of(graph, from, 1))) return INVALID;
    (*to)->after &= ~(*from)->bit;
  }
  return 0;
}

int cuGraphGetNodes(Graph *graph, Node **nodes, size_t *count) {
  LOG("%s", live(graph, GRAPH));
  if (nodes) memcpy(nodes, graph->nodes, graph->count * sizeof *nodes);
  return *count = graph->count, 0;
}

static void list_dependencies(const Node *to, Node **from, size_t *count) {
  EACH_NODE(node, to->graph) {
    if (from && to->after & node->bit) from[*count] = node;
    *count += (to->after & node->bit) != 0;
  }
}

int cuGraphNodeGetDependencies_v2(Node *node, Node **from, void *edges, size_t *count) {
  return LOG("%s", node_name(node)), *count = 0, list_dependencies(node, from, count), 0;
}

int cuGraphNodeGetDependentNodes_v2(Node *from, Node **to, void *edges, size_t *count) {
  LOG("%s", node_name(from));
  *count = 0;
  EACH_NODE(node, from->graph) {
    if (to && node->after & from->bit) to[*count] = node;
    *count += (node->after & from->bit) != 0;
  }
  return 0;
}

int cuGraphGetEdges_v2(Graph *graph, Node **from, Node **to, void *edges, size_t *count) {
  LOG("%s", live(graph, GRAPH));
  *count = 0;
  EACH_NODE(node, graph) {
    size_t first = *count;
    list_dependencies(node, from, count);
    while (to && first < *count) to[first++] = node;
  }
  return 0;
}

int cuGraphNodeGetType(Node *node, int *type) { return LOG("%s", node_name(node)), *type = node->type, 0; }
int cuGraphChildGraphNodeGetGraph(Node *node, Graph **child) {
  return LOG("%s", node_name(node)), *child = node->child, 0;
}
int cuGraphKernelNodeGetParams_v2(Node *node, Launch *launch) {
  return LOG("%s", node_name(node)), *launch = node->launch, 0;
}

int cuGraphKernelNodeSetParams_v2(Node *node, const Launch *launch) {
  return log_launch(__func__, node_name(node), launch), set_launch(node, launch), 0;
}

int cuGraphKernelNodeGetAttribute(Node *node, int which, unsigned *shape) {
  LOG("%s %d", node_name(node), which);
  if (which == PREFERRED_CLUSTER)
    shape[0] = atoi(getenv("PREFERRED_CLUSTER") ?: "0"), shape[1] = shape[2] = 1;
  return 0;
}

int cuGraphInstantiateWithFlags(Graph **exec, Graph *graph, uint64_t flags) {
  LOG("%s %d", live(graph, GRAPH), (int)flags);
  if (is_set("TROUBLE", "instantiate") && made[EXEC]) return NO_MEMORY;
  return *exec = copy_of(graph, EXEC), 0;
}

int cuGraphExecDestroy(Graph *exec) { return LOG("%s", live(exec, EXEC)), destroy(exec, EXEC), 0; }

static Node *in_executable(Graph *exec, Node *node) {
  Node *own = find_copy(exec, node);
  REQUIRE(own, "%s is not in %s", node_name(node), live(exec, EXEC));
  return own;
}

int cuGraphExecKernelNodeSetParams_v2(Graph *exec, Node *node, const Launch *launch) {
  return log_launch(__func__, live(exec, EXEC), launch), set_launch(in_executable(exec, node), launch), 0;
}

int cuGraphNodeSetEnabled(Graph *exec, Node *node, unsigned is_enabled) {
  return LOG("%s %s", live(exec, EXEC), node_name(node)),
         in_executable(exec, node)->is_disabled = !is_enabled, 0;
}

static int update(Graph *exec, const Graph *graph) {
  if (exec->count != graph->count) return UPDATE_FAILURE;
  for (size_t each = 0; each < exec->count; ++each) {
    Node *own = exec->nodes[each], *node = graph->nodes[each];
    if (own->type != node->type || own->after != node->after) return UPDATE_FAILURE;
    if (own->child && update(own->child, node->child)) return UPDATE_FAILURE;
    own->launch = node->launch;
  }
  return 0;
}

int cuGraphExecUpdate_v2(Graph *exec, Graph *graph) {
  return LOG("%s %s", live(exec, EXEC), live(graph, GRAPH)), update(exec, graph);
}

int cuGraphExecChildGraphNodeSetParams(Graph *exec, Node *node, Graph *child) {
  return LOG("%s %s", live(exec, EXEC), live(child, GRAPH)), update(in_executable(exec, node)->child, child);
}

// Runs one of the recorder's nodes if that is ready, and else the oldest that is.
static void run_graph(const Graph *graph, Stream *stream) {
  uint64_t done = 0, before[MOST_NODES] = {0};
  for (size_t turn = 0; turn < graph->count; ++turn) {
    size_t next = graph->count;
    for (size_t each = graph->count; each--;) {
      const Node *node = graph->nodes[each];
      if (node->bit & done || node->after & ~done) continue;
      next = each;
      if (node->launch.function && is_ours(node->launch.function)) break;
    }
    REQUIRE(next < graph->count, "%s has a cycle", graph->handle.name);
    const Node *node = graph->nodes[next];
    for (size_t other = 0; other < graph->count; ++other)
      if (node->after >> other & 1) before[next] |= before[other] | graph->nodes[other]->bit;
    done |= node->bit;
    if (node->event) node->event->ns = gpu_ns;
    if (node->is_disabled || !(node->type == KERNEL_NODE || node->child)) continue;
    if (node->child) {
      run_graph(node->child, stream);
      continue;
    }
    REQUIRE(node->was_patched || !node->launch.function->module->is_patched, "%s was patched",
            node->handle.name);
    running.graph = graph, running.node = node->bit, running.before = before[next];
    run(&node->launch, stream, node->callback_data);
    running.graph = NULL;
  }
  for (Recorded *each = recorded; each->head; ++each) each->last_graph = NULL;
}

int cuGraphLaunch(Graph *exec, Stream *stream) {
  LOG("%s %s", live(exec, EXEC), stream_name(stream));
  return stream_of(stream)->place.capture ? NOT_SUPPORTED : (run_graph(exec, stream_of(stream)), 0);
}

int cuStreamBeginCapture_v2(Stream *stream) {
  LOG("%s", stream_name(stream));
  return stream_of(stream)->place.capture = make(GRAPH, sizeof(Graph)), 0;
}

int cuStreamEndCapture(Stream *stream, Graph **graph) {
  LOG("%s", stream_name(stream));
  *graph = stream_of(stream)->place.capture;
  for (Stream **each = streams; *each; ++each)
    if ((*each)->place.capture == *graph) (*each)->place.capture = NULL, (*each)->place.nodes = 0;
  return 0;
}

static void capture(Place *place, const Launch *launch) {
  REQUIRE(!is_ours(launch->function), "%s went into the program's graph", launch->function->name);
  Node *node = add_node(place->capture, KERNEL_NODE, place->nodes);
  set_launch(node, launch), place->nodes = node->bit;
}

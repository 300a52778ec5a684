// What kernels do. The program's print their second argument. The recorder's must come in their order, and
// answer as if every counter had run once.
//
// With $SHARING, an instrumented kernel's blocks also store at its first argument: all to one word if that
// is `gpu`, and each to its own if it is `block`. The thread that stored then runs the fence, or with
// $FENCER=other its neighbour does. With $COUNTS, `fenced` adds 1 to the first word there.
#pragma once
#include "../../../device/layout.h"
#include "memory.h"
#include "modules.h"

enum { SLOW_NS = 2000000, FAST_NS = 1000000 };

// A `CUDA_KERNEL_NODE_PARAMS`.
typedef struct {
  Function *function;
  unsigned blocks[3], threads[3], shared_bytes;
  void **arguments, **extra, *kernel, *context;
} Launch;

// The steps of a recorded launch.
typedef enum { CLEAN, BEGUN, RAN, SWEPT } Phase;

// An arena, and what has happened there since `sa_begin`.
typedef struct {
  void *head;
  Phase phase;
  SaSetup setup;
  uint64_t address, kernel_ns;
  unsigned stores;
  // The work that left it so. Null once the host can know that it is free.
  Stream *last_stream;
  unsigned last_time;
  const void *last_graph;
  uint64_t last_node;
} Recorded;

static Recorded recorded[MOST_ALLOCATIONS];
// The graph that is running, its node, and those that come before that.
static _Thread_local struct {
  const void *graph;
  uint64_t node, before;
} running;

// With no head, the one that has begun, if any.
static Recorded *arena_at(void *head) {
  Recorded *each = recorded;
  while (each->head && (head ? each->head != head : each->phase != BEGUN)) ++each;
  if (head) each->head = head;
  return each;
}

static int is_ours(const Function *function) { return !strncmp(function->name, "sa_", 3); }
static const char *prefix(const Module *module) {
  return module->is_instrumented ? "instrumented " : module->is_patched ? "patched " : "";
}

static void log_launch(const char *call, const char *where, const Launch *launch) {
  if (!getenv("DRIVER_LOG")) return;
  const Function *function = launch->function;
  unsigned arguments = 0;
  for (int each = 0; launch->arguments && function->parameters[each]; ++each)
    arguments = 31 * arguments + digest(launch->arguments[each], function->parameters[each]);
  log_line(call, "%s %s%s <<<%u,%u,%u>>> %08x", where, prefix(function->module), function->name,
           *launch->blocks, *launch->threads, launch->shared_bytes, arguments);
}

static void send(const SaSetup *setup, SaEvent event) {
  SaRing *ring = (SaRing *)setup->events;
  if (!ring) return;
  while (ring->head - __atomic_load_n((uint64_t *)ring->host_address, __ATOMIC_ACQUIRE) >= ring->capacity)
    usleep(100);
  SaEvent *entry = (SaEvent *)(ring->host_address + SA_RING_HEADER_BYTES) + ring->head % ring->capacity;
  event.time_ns = ++ring->head * 1000, *entry = event;
  __atomic_store_n(&entry->sequence, ring->head, __ATOMIC_RELEASE);
}

// `group` is null, or has the words of one group, whose only class is the first.
static void publish(const SaSetup *setup, uint64_t kernel_ns, const uint64_t *group) {
  SaRing *ring = (SaRing *)setup->results;
  uint64_t *words = (uint64_t *)(ring->host_address + SA_RING_HEADER_BYTES), first = ring->head;
  uint64_t group_at = SA_RESULT_HEADER + setup->counters + setup->banks;
  uint64_t length = group_at + (group ? SA_GROUP_HEADER + setup->banks : 0);
#define WORD(at) words[(first + (at)) % ring->capacity]
  ring->head += length;
  WORD(SA_RESULT_TICKET) = setup->ticket, WORD(SA_RESULT_KERNEL_NS) = kernel_ns;
  if (is_set("TROUBLE", "split")) WORD(SA_RESULT_TROUBLE) = SA_LANES_SPLIT;
  for (uint32_t counter = 0; counter < setup->counters; ++counter) WORD(SA_RESULT_HEADER + counter) = 1;
  if (group) WORD(SA_RESULT_GROUPS) = WORD(group_at + SA_GROUP_HEADER) = 1;
  for (int word = 0; group && word < SA_GROUP_HEADER; ++word) WORD(group_at + word) = group[word];
  send(setup, (SaEvent){.kind = SA_EVENT_END, .address = setup->ticket});
  __atomic_store_n(&WORD(0), length, __ATOMIC_RELEASE);
}

static void publish_recorded(const Recorded *launch) {
  int is_shared = is_set("SHARING", "gpu");
  uint64_t group[] = {is_shared ? SA_LEVEL_GPU : SA_LEVEL_BLOCK, is_shared ? 1 : launch->stores,
                      launch->address, launch->address + 4 * (is_shared ? 1 : launch->stores)};
  int has_shadow = !launch->setup.events || launch->setup.trace_mode & SA_TRACE_AND_SHADOW;
  if (!is_set("TROUBLE", "endless"))
    publish(&launch->setup, launch->kernel_ns, launch->stores && has_shadow ? group : NULL);
}

static void (*on_publish)(const Recorded *) = publish_recorded;

static void advance(Recorded *launch, Stream *stream, const char *kernel, Phase from, Phase to) {
  REQUIRE(holding(launch->head)->was_cleared, "%s finds the shadow dirty", kernel);
  REQUIRE(launch->phase == from, "%s finds the shadow in phase %d", kernel, launch->phase);
  const Stream *last = launch->last_stream;
  int is_in_order = !last || stream->place.clock[last->handle.number] >= launch->last_time;
  if (running.graph && launch->last_graph == running.graph)
    is_in_order &= running.node == launch->last_node || running.before & launch->last_node;
  REQUIRE(is_in_order, "%s races for the shadow", kernel);
  launch->phase = to, launch->last_graph = running.graph, launch->last_node = running.node;
  launch->last_time = stream->place.clock[stream->handle.number];
  launch->last_stream = to == CLEAN && !is_set("TROUBLE", "endless") ? NULL : stream;
}

static void run_ours(const char *name, void **arguments, Stream *stream) {
  Allocation *shadow = holding(*(void **)arguments[0]);
  if (!strcmp(name, "sa_clear")) {
    for (Recorded *each = recorded; each->head; ++each)
      if ((size_t)((char *)each->head - shadow->base) < shadow->bytes) each->phase = CLEAN;
    shadow->was_cleared = 1;
    return;
  }
  Recorded *launch = arena_at(*(void **)arguments[0]);
  const SaSetup *setup = arguments[1];
  if (!strcmp(name, "sa_begin")) {
    advance(launch, stream, name, CLEAN, BEGUN);
    launch->setup = *setup, launch->stores = 0;
    return send(setup, (SaEvent){.kind = SA_EVENT_BEGIN, .address = setup->ticket});
  }
  REQUIRE(!memcmp(setup, &launch->setup, sizeof *setup), "%s is of another launch", name);
  if (!strcmp(name, "sa_sweep")) advance(launch, stream, name, RAN, SWEPT);
  if (!strcmp(name, "sa_publish")) advance(launch, stream, name, SWEPT, CLEAN), on_publish(launch);
}

// A kernel gains only once all its fences are gone. With $TROUBLE=loss, it loses by that.
static uint64_t time_of(const Module *module) {
  if (!module->ptx || strstr(module->ptx, "membar.gl")) return SLOW_NS;
  return is_set("TROUBLE", "loss") ? 2 * SLOW_NS : FAST_NS;
}

// `patches_arena` is what the Sanitizer's callbacks were given.
static void run(const Launch *call, Stream *stream, void *patches_arena) {
  const Function *function = call->function;
  const Module *module = function->module;
  live(module, MODULE);
  add_work(stream);
  if (is_set("TROUBLE", "busy") || (is_set("TROUBLE", "spins") && !strcmp(function->name, "spinning")))
    is_busy = 1;
  if (!strcmp(function->name, "sa_pause")) {
    released = *(uint64_t **)call->arguments[0], paused_ticket = *(uint64_t *)call->arguments[1];
    return;
  }
  if (is_ours(function)) return run_ours(function->name, call->arguments, stream);
  gpu_ns += time_of(module);
  if (getenv("COUNTS") && !strcmp(function->name, "fenced")) ++**(int **)call->arguments[0];
  int last = 0;
  while (function->parameters[last + 1]) ++last;
  void *feeds = module->is_instrumented ? *(void **)call->arguments[last]
                : module->is_patched    ? patches_arena
                                        : NULL;
  if (!getenv("QUIET")) dprintf(1, "%s%s(%d)\n", prefix(module), function->name, *(int *)call->arguments[1]);
  // `verify` times kernels that have no hooks.
  if (!feeds && !getenv("SCOPE_ADVICE_VERIFY_PLAN")) return;
  Recorded *launch = arena_at(feeds);
  if (!launch->head) return;
  advance(launch, stream, function->name, BEGUN, RAN);
  launch->kernel_ns = time_of(module);
  if (!feeds || !getenv("SHARING")) return;
  launch->address = *(uint64_t *)call->arguments[0], launch->stores = *call->blocks;
  for (unsigned block = 0; block < launch->stores; ++block) {
    uint64_t address = launch->address + (is_set("SHARING", "gpu") ? 0 : 4 * block);
    uint32_t owner = block << SA_ZEROS_BITS | (SA_BLOCK_BITS - __builtin_popcount(block));
    send(&launch->setup, (SaEvent){.kind = SA_EVENT_ACCESS,
                                   .site = 1,
                                   .address = address,
                                   .bytes = 4,
                                   .block = block,
                                   .owner = owner});
    uint16_t thread = is_set("FENCER", "other");
    send(&launch->setup, (SaEvent){.kind = SA_EVENT_LANE_FENCE, .thread = thread, .site = 2, .block = block});
  }
}

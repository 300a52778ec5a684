// Contexts, streams and events. Work is done at once, and vector clocks say what a GPU would have ordered.
#pragma once
#include "handles.h"

enum { MOST_STREAMS = 32, MULTIPROCESSOR_COUNT = 16, COMPUTE_CAPABILITY_MAJOR = 75, RELAXED_CAPTURE = 2 };

typedef struct Graph Graph;

// A place in the order of work, or in a capture, where each bit of `nodes` is one that is waited for.
typedef struct {
  unsigned clock[MOST_STREAMS];
  Graph *capture;
  uint64_t nodes;
} Place;

// A stream's place is its end.
typedef struct {
  Handle handle;
  Place place;
  // When the event was recorded.
  uint64_t ns;
} Stream, Event;

// Each of two devices has one context.
static int contexts[2];
static _Thread_local int *context = contexts, *pushed[8], pushes, capture_mode;
static Stream default_stream = {{STREAM, 0, 1, "stream0"}}, *streams[MOST_STREAMS] = {&default_stream};
// What the host has waited for.
static Place finished;
static atomic_int is_busy;
// How long all kernels so far have taken.
static _Atomic uint64_t gpu_ns;
// `sa_pause` holds up all events until this word has its ticket. Here it never gives up.
static const uint64_t *released;
static uint64_t paused_ticket;

GIVES(cuDriverGetVersion, int, 13000)
GIVES(cuCtxGetCurrent, void *, context)
GIVES(cuCtxGetDevice, int, context - contexts)
GIVES(cuDevicePrimaryCtxRetain, void *, contexts + device, int device)
GIVES(cuDeviceGetAttribute, int,
      which == COMPUTE_CAPABILITY_MAJOR ? 9
      : which == MULTIPROCESSOR_COUNT   ? atoi(getenv("MULTIPROCESSORS") ?: "1")
                                        : 0,
      int which)

int cuCtxGetId(int *handle, uint64_t *id) { return LOG(), *id = 1 + ((handle ?: context) - contexts), 0; }
int cuCtxPushCurrent_v2(int *next) { return LOG(), pushed[pushes++] = context, context = next, 0; }
int cuCtxPopCurrent_v2(void) { return LOG(), context = pushed[--pushes], 0; }
int cuDeviceGetName(char *name) { return LOG(), strcpy(name, "Stand-in"), 0; }

// 0, 1 and 2 are the default streams.
static Stream *stream_of(Stream *handle) { return (uintptr_t)handle <= 2 ? &default_stream : handle; }
static const char *stream_name(Stream *handle) { return live(stream_of(handle), STREAM); }

static void join(Place *place, const Place *other) {
  for (int stream = 0; stream < MOST_STREAMS; ++stream)
    if (other->clock[stream] > place->clock[stream]) place->clock[stream] = other->clock[stream];
}

static void add_work(Stream *stream) {
  join(&stream->place, &finished);
  ++stream->place.clock[stream->handle.number];
}

static void refuse_beside_capture(const char *call) {
  for (int stream = 0; streams[stream] && capture_mode != RELAXED_CAPTURE; ++stream)
    REQUIRE(!streams[stream]->place.capture, "%s ends a capture", call);
}

static int finish(const Place *place) {
  REQUIRE(!place->capture, "a wait or a query ends a capture");
  return join(&finished, place), 0;
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
  int before = capture_mode;
  return LOG("%d", *mode), capture_mode = *mode, *mode = before, 0;
}

int cuStreamCreate(Stream **stream) {
  *stream = make(STREAM, sizeof(Stream));
  REQUIRE((*stream)->handle.number + 1 < MOST_STREAMS, "too many streams");
  return LOG("%s", stream_name(*stream)), streams[(*stream)->handle.number] = *stream, 0;
}

int cuStreamDestroy_v2(Stream *stream) { return LOG("%s", end(stream, STREAM)), 0; }
int cuStreamGetCtx(Stream *stream, void **result) {
  return LOG("%s", stream_name(stream)), *result = context, 0;
}
int cuStreamGetFlags(Stream *stream, unsigned *flags) {
  return LOG("%s", stream_name(stream)), *flags = 1, 0;
}

int cuStreamIsCapturing(Stream *stream, int *status) {
  return LOG("%s", stream_name(stream)), *status = stream_of(stream)->place.capture != NULL, 0;
}

int cuStreamSynchronize(Stream *stream) {
  return LOG("%s", stream_name(stream)), finish(&stream_of(stream)->place);
}

int cuStreamQuery(Stream *stream) {
  LOG("%s", stream_name(stream));
  return is_busy ? NOT_READY : finish(&stream_of(stream)->place);
}

int cuCtxSynchronize(void) {
  LOG();
  for (int stream = 0; streams[stream]; ++stream) finish(&streams[stream]->place);
  return 0;
}

int cuEventCreate(Event **event) {
  return *event = make(EVENT, sizeof(Event)), LOG("%s", live(*event, EVENT)), 0;
}
int cuEventDestroy_v2(Event *event) { return LOG("%s", end(event, EVENT)), 0; }
int cuEventSynchronize(Event *event) { return LOG("%s", live(event, EVENT)), finish(&event->place); }
int cuEventQuery(Event *event) {
  int is_paused = released && __atomic_load_n(released, __ATOMIC_ACQUIRE) < paused_ticket;
  return LOG("%s", live(event, EVENT)), is_busy || is_paused ? NOT_READY : finish(&event->place);
}

int cuEventRecord(Event *event, Stream *stream) {
  LOG("%s %s", live(event, EVENT), stream_name(stream));
  return event->place = stream_of(stream)->place, event->ns = gpu_ns, 0;
}

int cuEventElapsedTime(float *ms, Event *start, Event *end) {
  return LOG("%s %s", live(start, EVENT), live(end, EVENT)), *ms = (end->ns - start->ns) / 1e6, 0;
}

int cuStreamWaitEvent(Stream *stream, Event *event) {
  LOG("%s %s", stream_name(stream), live(event, EVENT));
  Place *place = &stream_of(stream)->place;
  REQUIRE(event->place.capture || !place->capture, "a capture waits for work outside it");
  place->capture = event->place.capture, place->nodes |= event->place.nodes;
  return join(place, &event->place), 0;
}

// The Compute Sanitizer's API. It is part of the driver, whose launches it must see.
#pragma once
#include "kernels.h"

enum { LAUNCH_DOMAIN = 5, LAUNCH_BEGIN = 1, CODE_ADDRESS = 0x10000, CODE_BYTES = 0x1000 };

// A `Sanitizer_LaunchData`.
typedef struct {
  void *context, *stream, *stream_handle, *module, *function, *name;
  unsigned blocks[3], threads[3], cluster[3];
  uint64_t grid_id;
  void *handle, *rest[4];
} LaunchData;

static void (*subscriber)(void *data, int domain, int call, const LaunchData *);
static void *subscriber_data;
static int hears_launches, has_patches;

// Returns the arena that the kernel's patches were given.
static void *tell_subscriber(const Launch *launch) {
  void *shadow = NULL;
  LaunchData data = {.function = launch->function, .handle = &shadow};
  memcpy(data.blocks, launch->blocks, sizeof data.blocks),
      memcpy(data.threads, launch->threads, sizeof data.threads);
  if (hears_launches) subscriber(subscriber_data, LAUNCH_DOMAIN, LAUNCH_BEGIN, &data);
  return shadow;
}

static int set_patched(Module *module, int is_patched) {
  REQUIRE(has_patches && module->is_patched != is_patched, "%s cannot change so", module->handle.name);
  for (Stream **each = streams; *each; ++each) finish(&(*each)->place);
  return module->is_patched = is_patched, 0;
}

int sanitizerSubscribe(void **handle, void *callback, void *data) {
  return LOG(), *handle = &subscriber, subscriber = callback, subscriber_data = data, 0;
}

int sanitizerEnableCallback(int enable, void *handle, int domain, int call) {
  REQUIRE(handle == &subscriber && domain == LAUNCH_DOMAIN && call == LAUNCH_BEGIN, "no such callback");
  return LOG("%d", enable), hears_launches = enable, 0;
}

int sanitizerAddPatches(const char *cubin) { return LOG(), !(has_patches = !strncmp(cubin, "\177ELF", 4)); }
int sanitizerPatchModule(Module *module) { return LOG("%s", live(module, MODULE)), set_patched(module, 1); }
int sanitizerUnpatchModule(Module *module) { return LOG("%s", live(module, MODULE)), set_patched(module, 0); }

int sanitizerPatchInstructions(int kind, Module *module, const char *callback) {
  return LOG("%d %s %s", kind, live(module, MODULE), callback), 0;
}

int sanitizerGetFunctionPcAndSize(Module *module, const char *name, uint64_t *address, uint64_t *bytes) {
  return LOG("%s %s", live(module, MODULE), name), *address = CODE_ADDRESS, *bytes = CODE_BYTES, 0;
}

int sanitizerSetLaunchCallbackData(void **launch, Function *function, void *stream, void *data) {
  return LOG("%s %p", live(function, FUNCTION), data), *launch = data, 0;
}

int sanitizerSetCallbackData(Function *function, void *data) {
  return LOG("%s %p", live(function, FUNCTION), data), function->callback_data = data, 0;
}

SUCCEEDS(sanitizerGetCallbackState)
SUCCEEDS(sanitizerGetResultString)

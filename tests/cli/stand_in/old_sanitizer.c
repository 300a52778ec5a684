// Answers as the Compute Sanitizer's library of CUDA 12.8 does, which knows 782 of the driver's calls.
#include <stdio.h>
#include <stdlib.h>

#ifndef KNOWN_CALLS
#define KNOWN_CALLS 782
#endif

enum { SUCCESS, INVALID_PARAMETER };

int sanitizerGetCallbackState(unsigned *enabled, void *subscriber, int domain, unsigned call) {
  return call < KNOWN_CALLS ? SUCCESS : INVALID_PARAMETER;
}

static void wait_for_kernels(void) { puts("the Sanitizer waits for all kernels"); }

__attribute__((constructor)) static void load(void) { atexit(wait_for_kernels); }

#define SUCCEEDS(name)                                                                                       \
  int name(void) { return SUCCESS; }

SUCCEEDS(sanitizerAddPatches)
SUCCEEDS(sanitizerEnableCallback)
SUCCEEDS(sanitizerGetFunctionPcAndSize)
SUCCEEDS(sanitizerGetResultString)
SUCCEEDS(sanitizerPatchInstructions)
SUCCEEDS(sanitizerPatchModule)
SUCCEEDS(sanitizerSetCallbackData)
SUCCEEDS(sanitizerSetLaunchCallbackData)
SUCCEEDS(sanitizerSubscribe)
SUCCEEDS(sanitizerUnpatchModule)

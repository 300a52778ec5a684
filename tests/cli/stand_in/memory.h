// Device memory. Its addresses are the same in each run, and none is used twice.
#pragma once
#include "streams.h"
#include <sys/mman.h>

enum { MOST_ALLOCATIONS = 256, PAGE = 2 << 20, SMALL = 4096 };

typedef struct {
  char *base;
  size_t bytes;
  int is_freed;
  // For a shadow.
  int was_cleared;
} Allocation;

static Allocation allocations[MOST_ALLOCATIONS];
static atomic_int allocation_count;
static _Atomic uintptr_t next_address = (uintptr_t)1 << 45;

static Allocation *holding(const void *address) {
  for (Allocation *each = allocations; each < allocations + allocation_count; ++each)
    if ((size_t)((const char *)address - each->base) < each->bytes && !each->is_freed) return each;
  REQUIRE(0, "%p is not allocated", address);
  return NULL;
}

// Nothing runs here that would touch a large one.
int cuMemAlloc_v2(void **base, size_t bytes) {
  LOG("%zu", bytes);
  refuse_beside_capture("an allocation");
  if (is_set("TROUBLE", "memory") && bytes > SMALL) return NO_MEMORY;
  REQUIRE(allocation_count < MOST_ALLOCATIONS, "too many allocations");
  void *wanted = (void *)atomic_fetch_add(&next_address, (bytes / PAGE + 1) * PAGE);
  *base = mmap(wanted, bytes, bytes > SMALL ? PROT_NONE : PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  allocations[allocation_count++] = (Allocation){*base, bytes};
  return 0;
}

int cuMemFree_v2(void *base) {
  LOG("%p", base);
  refuse_beside_capture("a free");
  return holding(base)->is_freed = 1, 0;
}

int cuMemcpyHtoDAsync_v2(char *to, void *from, size_t bytes, Stream *stream) {
  LOG("%p %zu %s", to, bytes, stream_name(stream));
  REQUIRE(holding(to) == holding(to + bytes - 1), "a copy leaves its allocation");
  return memcpy(to, from, bytes), 0;
}

int cuMemcpyDtoDAsync_v2(char *to, char *from, size_t bytes, Stream *stream) {
  REQUIRE(holding(from) == holding(from + bytes - 1), "a copy leaves its allocation");
  return cuMemcpyHtoDAsync_v2(to, from, bytes, stream);
}

SUCCEEDS(cuMemsetD8_v2)
SUCCEEDS(cuMemHostRegister_v2)
SUCCEEDS(cuPointerGetAttributes)
SUCCEEDS(cuTensorMapEncodeTiled)
GIVES(cuMemGetInfo_v2, size_t, 1 << 30)
GIVES(cuMemHostGetDevicePointer_v2, void *, host, void *host)

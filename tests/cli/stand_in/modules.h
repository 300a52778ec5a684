// Modules and their functions.
#pragma once
#include "streams.h"
#include <alloca.h>

enum { REGISTERS = 4, MOST_PARAMETERS = 4 };

typedef struct {
  Handle handle;
  // Null for machine code.
  char *ptx;
  int is_instrumented, is_patched;
} Module;

typedef struct {
  Handle handle;
  Module *module;
  char *name;
  void *callback_data;
  // In bytes, up to the first zero.
  int parameters[MOST_PARAMETERS + 1];
} Function;

static int load(Module **module, const char *image) {
  const char *ptx = strncmp(image, "\177ELF", 4) ? image : NULL;
  int is_instrumented = ptx && strstr(ptx, "$sa_launch");
  log_line("cuModuleLoadDataEx", "%08x", ptx ? digest(ptx, strlen(ptx)) : 0);
  if (is_busy) puts("a load waits for ever");
  if (is_instrumented && is_set("TROUBLE", "deep compiler")) memset(alloca(1 << 20), 0, 1 << 20);
  if (is_instrumented && (is_set("TROUBLE", "compiler") || strncmp(ptx, ".version 9.0", 12) > 0))
    return BAD_PTX;
  *module = make(MODULE, sizeof(Module));
  (*module)->ptx = ptx ? strdup(ptx) : NULL, (*module)->is_instrumented = is_instrumented;
  return 0;
}

int cuModuleLoadDataEx(Module **module, const char *image) { return load(module, image); }
int cuModuleLoadData(Module **module, const char *image) { return load(module, image); }
int cuModuleUnload(Module *module) { return LOG("%s", end(module, MODULE)), 0; }

// `list` is at the start of an entry's parameters, which are arrays of bytes, or have 32 or 64 bits.
static void read_parameters(const char *list, int *sizes) {
  const char *close = strchr(list, ')');
  while ((list = strstr(list + 1, ".param")) && list < close) {
    char *text = strndupa(list, strcspn(list, ",)"));
    *sizes++ = strchr(text, '[') ? atoi(strchr(text, '[') + 1) : strstr(text, "64 ") ? 8 : 4;
  }
}

int cuModuleGetFunction(Function **found, Module *module, const char *name) {
  LOG("%s %s", live(module, MODULE), name);
  char entry[256];
  snprintf(entry, sizeof entry, ".entry %s(", name);
  // Machine code is taken to have the usual parameters.
  const char *list = module->ptx ? strstr(module->ptx, entry) : "(.param .u64 out, .param .u32 value)";
  if (!list) return NOT_FOUND;
  *found = make(FUNCTION, sizeof(Function));
  (*found)->module = module, (*found)->name = strdup(name);
  read_parameters(list, (*found)->parameters);
  return 0;
}

// With $GREEDY, a kernel takes many more once it has no fence, unless it is given a limit.
static int is_greedy(const Function *function) {
  const char *ptx = function->module->ptx;
  return getenv("GREEDY") && ptx && !strstr(ptx, "membar.gl") && !strstr(ptx, ".maxnreg");
}

int cuFuncGetAttribute(int *value, int which, Function *function) {
  LOG("%d %s", which, live(function, FUNCTION));
  return *value = which != REGISTERS ? 0 : is_greedy(function) ? 255 : 16, 0;
}

GIVES(cuFuncGetModule, Module *, function->module, Function *function)
GIVES(cuOccupancyMaxActiveBlocksPerMultiprocessor, int, is_greedy(function) ? atoi(getenv("GREEDY")) : 8,
      Function *function)

// Opens, runs and closes each library that is named.
#include <cstdio>
#include <dlfcn.h>

int main(int argc, char **argv) {
  for (int argument = 1; argument < argc; ++argument) {
    void *library = dlopen(argv[argument], RTLD_NOW);
    void *entry = library ? dlsym(library, "run_plugin") : nullptr;
    if (!entry) return fprintf(stderr, "%s\n", dlerror()), 1;
    reinterpret_cast<void (*)()>(entry)();
    dlclose(library);
  }
  puts("ok");
}

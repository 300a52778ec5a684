// One child is forked before CUDA starts and uses it. Another is forked afterwards and only exits.
#include "patterns.cuh"
#include <sys/wait.h>
#include <unistd.h>

__global__ void count(Locks locks) {
  locks.add([] { __threadfence(); }); //~ block
}

void launch() {
  Locks locks;
  count<<<BLOCKS, THREADS>>>(locks);
  REQUIRE_EQUAL(locks.total(), WARPS);
}

void in_child(void (*work)()) {
  pid_t child = fork();
  if (child == 0) {
    work();
    exit(0);
  }
  int status;
  REQUIRE_EQUAL(waitpid(child, &status, 0), child);
  REQUIRE_EQUAL(status, 0);
}

int main() {
  in_child(launch);
  launch();
  in_child([] {});
  REQUIRE_EQUAL(system("true"), 0);
  launch();
  puts("ok");
}

// With linked_callee.cu, a program whose kernel synchronizes only in another translation unit.
#include <cassert>
#include <cstdio>

__device__ void publish(int *flag);

__global__ void produce(int *data, int *flag, int divisor) {
  assert(divisor != 0);
  if (divisor < 0) printf("%d\n", divisor);
  data[0] = data[1] / static_cast<long>(divisor);
  publish(flag); // first call
  data[2] = 1;
  publish(flag + 1); // second call
}

__global__ void idle(int *data) { data[0] = 1; }

int main() {
  produce<<<1, 1>>>(nullptr, nullptr, 1);
  idle<<<1, 1>>>(nullptr);
}

// The smallest kernel, for tests of its containers.
__global__ void idle(int *data) { data[0] = 1; }

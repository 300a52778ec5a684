__device__ void publish(int *data, int *flag) {
  *data = 1;
  __threadfence();
  atomicExch(flag, 1);
}

__device__ void only_fence(int *, int *) { __threadfence_system(); }

__device__ void (*roles[])(int *, int *) = {publish, only_fence};

extern "C" __global__ void play(int *data, int *flag) { roles[blockIdx.x](data, flag); }

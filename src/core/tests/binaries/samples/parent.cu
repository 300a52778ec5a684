extern "C" __global__ void child(int *count) { atomicAdd(count, 1); }

extern "C" __global__ void parent(int *count) { child<<<2, 32>>>(count); }

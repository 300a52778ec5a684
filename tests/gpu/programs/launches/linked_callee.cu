// The other half of linked.cu.
__device__ int read_elsewhere(const int *word) { return *word; }

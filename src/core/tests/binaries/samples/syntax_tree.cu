struct Node {
  Node *left, *right;
  __device__ virtual int value(int *visits) = 0;
  __device__ virtual ~Node() {}
};

template <int KIND> struct Operator : Node {
  __device__ int value(int *visits) override {
    atomicAdd(visits, KIND);
    return left ? left->value(visits) + right->value(visits) : KIND;
  }
};

template <int KIND> __device__ Node *make(int kind) {
  if constexpr (KIND > 1)
    if (kind != KIND) return make<KIND - 1>(kind);
  return new Operator<KIND>;
}

__global__ void build(Node **root, int kind) { *root = make<12>(kind); }

extern "C" __global__ void evaluate(Node **root, int *visits) {
  visits[1] = (*root)->value(visits);
  delete *root;
}

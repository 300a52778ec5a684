// Row-major factors whose product is exact in any order of addition, and a check of that product.
#pragma once
#include "harness.cuh"

template <class T> T *small_integers(size_t count, uint64_t seed) {
  return generate<T>(count, [=] __device__(size_t index) { return T(int(scramble(index + seed) % 7) - 3); });
}

// Whether c, of rows x columns, is a (rows x depth) times b (depth x columns).
template <class T, class Factor>
bool is_product(const T *c, const Factor *a, const Factor *b, size_t rows, size_t columns, size_t depth) {
  return holds_for_all(rows * columns, [=] __device__(size_t index) {
    T sum = 0;
    for (size_t k = 0; k < depth; ++k)
      sum += T(a[index / columns * depth + k]) * T(b[k * columns + index % columns]);
    return c[index] == sum;
  });
}

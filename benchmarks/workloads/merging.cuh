// Stable merging of two sorted runs by many threads: where `less` ties, the first run goes first.
#pragma once

// How many of the first `count` merged items come from `a`.
template <class T, class Less>
__device__ int taken_from_first(const T *a, int a_size, const T *b, int b_size, int count, Less less) {
  int low = max(0, count - b_size), high = min(count, a_size);
  while (low < high) {
    int middle = (low + high) / 2;
    if (less(b[count - 1 - middle], a[middle]))
      high = middle;
    else
      low = middle + 1;
  }
  return low;
}

// The item at `place` of the merged run.
template <class T, class Less>
__device__ T merged_item(const T *a, int a_size, const T *b, int b_size, int place, Less less) {
  int from_a = taken_from_first(a, a_size, b, b_size, place, less), from_b = place - from_a;
  bool take_b = from_a == a_size || (from_b < b_size && less(b[from_b], a[from_a]));
  return take_b ? b[from_b] : a[from_a];
}

// The item at `place` once each pair of neighbouring runs of length `run` is merged.
template <class T, class Less> __device__ T merged_pairwise(const T *items, int run, int place, Less less) {
  const T *pair = items + place / (2 * run) * (2 * run);
  return merged_item(pair, run, pair + run, run, place % (2 * run), less);
}

// Usage: random_copies SEED [TRIAL]. Writes a line for each trial to results.jsonl.
//
// A trial makes its copy twice. First a kernel with no fence, which is not recorded, shows which words
// the hardware really touches. Then a recorded kernel makes the copy in one block while another block
// stores to just those words: the copy must appear on all of them, and on no others.
#include "shapes.cuh"
#include <array>
#include <set>
#include <string>
#include <utility>

constexpr int PLAIN_TRIALS = 3 * 5 * 4, MULTICAST_TRIALS = 5, IM2COL_TRIALS = 3;
constexpr int TRIALS = PLAIN_TRIALS + MULTICAST_TRIALS + IM2COL_TRIALS;

__host__ __device__ constexpr Kind kind_of(int trial) {
  if (trial < PLAIN_TRIALS) return {Operation(trial % 3), trial / 3 % 5 + 1, Place(trial / 15)};
  trial -= PLAIN_TRIALS;
  if (trial < MULTICAST_TRIALS) return {MULTICAST, trial + 1, PARAMETER};
  return {IM2COL, trial - MULTICAST_TRIALS + 3, PARAMETER};
}

__global__ void probe(const __grid_constant__ Copy copy, Kind kind, unsigned *out) {
  const unsigned *box = make_copy(kind, copy);
  if (blockIdx.x == gridDim.x - 1)
    for (int word = threadIdx.x; word < BOX_BYTES / 4; word += THREADS) out[word] = box[word];
}

// A kernel for each trial, as the recording merges a kernel's launches.
template <int TRIAL>
__global__ void recorded(const __grid_constant__ Copy copy, int *arena, const int *words, int count) {
  constexpr Kind kind = kind_of(TRIAL);
  if (blockIdx.x < kind.cluster()) make_copy(kind, copy);
  if (blockIdx.x == kind.cluster()) {
#pragma unroll 1
    for (int at = threadIdx.x; at < count; at += THREADS) arena[words[at]] = 0;
  }
  __threadfence();
}

template <int... TRIAL> auto recorded_kernels(std::integer_sequence<int, TRIAL...>) {
  return std::array<void (*)(Copy, int *, const int *, int), TRIALS>{recorded<TRIAL>...};
}

template <class Kernel, class... Arguments>
void launch(Kernel kernel, Kind kind, int clusters, const Shape &shape, Arguments... arguments) {
  CUDA(cudaMemcpy(shape.copy.global_map, &shape.initial_map, sizeof(CUtensorMap), cudaMemcpyHostToDevice));
  if (kind.place == CONSTANT) CUDA(cudaMemcpyToSymbol(constant_map, &shape.copy.map, sizeof(CUtensorMap)));
  cudaLaunchAttribute pairs{cudaLaunchAttributeClusterDimension};
  pairs.val.clusterDim = {2, 1, 1};
  cudaLaunchConfig_t config{clusters * kind.cluster(), THREADS, 0, 0, &pairs, kind.cluster() > 1};
  CUDA(cudaLaunchKernelEx(&config, kernel, shape.copy, arguments...));
}

using Bytes = std::vector<unsigned char>;

Bytes fetch(const void *memory, size_t count) {
  Bytes bytes(count);
  CUDA(cudaMemcpy(bytes.data(), memory, count, cudaMemcpyDeviceToHost));
  return bytes;
}

std::set<int> words_written(Kind kind, const Shape &shape, char *arena, unsigned *box) {
  CUDA(cudaMemset(arena, 0, ARENA_BYTES));
  launch(probe, kind, 1, shape, kind, box);
  Bytes bytes = fetch(arena, ARENA_BYTES);
  std::set<int> words;
  for (int byte = 0; byte < ARENA_BYTES; ++byte)
    if (bytes[byte]) words.insert(byte / 4);
  return words;
}

// Three loads, in which each byte of the arena holds one byte of its word's number.
std::set<int> words_read(Kind kind, const Shape &shape, char *arena, unsigned *box) {
  std::vector<int> origins(BOX_BYTES);
  std::vector<unsigned> digits(ARENA_BYTES / 4);
  for (int shift : {0, 8, 16}) {
    for (size_t word = 0; word < digits.size(); ++word) digits[word] = (word >> shift & 255) * 0x01010101u;
    CUDA(cudaMemcpy(arena, digits.data(), ARENA_BYTES, cudaMemcpyHostToDevice));
    launch(probe, kind, 1, shape, kind, box);
    Bytes bytes = fetch(box, BOX_BYTES);
    for (int byte = 0; byte < BOX_BYTES; ++byte) origins[byte] |= bytes[byte] << shift;
  }
  std::set<int> words(origins.begin(), origins.end());
  words.erase(0);
  return words;
}

template <class Number> std::string list(const Number *numbers, int count) {
  std::string text;
  for (int at = 0; at < count; ++at) text += (at ? ", " : "") + std::to_string(numbers[at]);
  return "[" + text + "]";
}

void describe(FILE *results, int trial, const Shape &shape, const char *arena,
              const std::vector<int> &words) {
  constexpr const char *OPERATIONS[] = {"load", "store", "reduce", "multicast", "im2col"};
  constexpr const char *PLACES[] = {"parameter", "constant", "global", "device-built"};
  Kind kind = kind_of(trial);
  const Copy &copy = shape.copy;
  fprintf(results, R"({"trial": %d, "operation": "%s", "map": "%s", "element_bytes": %d, )", trial,
          OPERATIONS[kind.operation], PLACES[kind.place], shape.element.bytes);
  fprintf(results, R"("sizes": %s, "strides": %s, "box": %s, "steps": %s, "coordinates": %s, )",
          list(copy.sizes, kind.rank).c_str(), list(copy.strides, kind.rank - 1).c_str(),
          list(shape.box, kind.rank).c_str(), list(shape.steps, kind.rank).c_str(),
          list(copy.coordinates, kind.rank).c_str());
  fprintf(results,
          R"("base": %zu, "arena_end": %zu, "words": %zu, "lowest": %zu})"
          "\n",
          size_t(copy.base), size_t(arena + ARENA_BYTES), words.size(),
          words.empty() ? 0 : size_t(arena + 4 * words[0]));
  fflush(results);
}

int main(int argc, char **argv) {
  REQUIRE_EQUAL(argc > 1, true);
  int first = argc > 2 ? atoi(argv[2]) : 0, end = argc > 2 ? first + 1 : TRIALS;
  REQUIRE_EQUAL(first >= 0 && end <= TRIALS, true);
  FILE *results = fopen("results.jsonl", "w");
  REQUIRE_EQUAL(results != nullptr, true);
  auto kernels = recorded_kernels(std::make_integer_sequence<int, TRIALS>());
  char *arena = zeroed<char>(ARENA_BYTES + sizeof(CUtensorMap));
  unsigned *box = zeroed<unsigned>(BOX_BYTES / 4);
  int *listed = zeroed(BOX_BYTES);
  for (int trial = first; trial < end; ++trial) {
    Kind kind = kind_of(trial);
    Shape shape(kind, atoi(argv[1]) * TRIALS + trial, arena);
    std::set<int> touched = (kind.loads() ? words_read : words_written)(kind, shape, arena, box);
    std::vector<int> words(touched.begin(), touched.end());
    describe(results, trial, shape, arena, words);
    CUDA(cudaMemcpy(listed, words.data(), words.size() * sizeof(int), cudaMemcpyHostToDevice));
    launch(kernels[trial], kind, 2, shape, (int *)arena, listed, int(words.size()));
  }
  CUDA(cudaDeviceSynchronize());
  puts("ok");
}

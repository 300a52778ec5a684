// What every benchmark program shares: its options, its timing, its data and its one line of JSON.
//
//   PROGRAM [--size small|normal|large] [--repeats N] [--turn SOCKET]
//
// The work runs once to warm up and then N more times. The exit status is 0 only if the result is right.
// No kernel here synchronizes, so scope-advice records only the program's own.
#pragma once
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>
#include <string>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <vector>

[[noreturn]] inline void fail(const std::string &why) {
  fprintf(stderr, "error: %s\n", why.c_str());
  exit(2);
}

inline void check_cuda(cudaError_t status, const char *call) {
  if (status != cudaSuccess) fail(std::string(call) + ": " + cudaGetErrorString(status));
}
#define CUDA(call) check_cuda((call), #call)

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffff;

// The SplitMix64 generator's n-th output: the same test data on the host and on the GPU.
__host__ __device__ inline uint64_t scramble(uint64_t n) {
  n = (n + 1) * 0x9e3779b97f4a7c15;
  n = (n ^ n >> 30) * 0xbf58476d1ce4e5b9;
  n = (n ^ n >> 27) * 0x94d049bb133111eb;
  return n ^ n >> 31;
}

inline unsigned blocks_for(size_t count, size_t per_block) { return (count + per_block - 1) / per_block; }

template <class T> void clear(T *memory, size_t count) {
  CUDA(cudaMemsetAsync(memory, 0, count * sizeof(T)));
}

// Device memory lives until the program exits.
template <class T> T *zeroed(size_t count) {
  T *memory;
  CUDA(cudaMalloc(&memory, count * sizeof(T)));
  clear(memory, count);
  return memory;
}

template <class T> T *upload(const std::vector<T> &host) {
  T *memory = zeroed<T>(host.size());
  CUDA(cudaMemcpy(memory, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice));
  return memory;
}

template <class T> std::vector<T> download(const T *memory, size_t count) {
  std::vector<T> host(count);
  CUDA(cudaMemcpy(host.data(), memory, count * sizeof(T), cudaMemcpyDeviceToHost));
  return host;
}

template <class Body> __global__ void for_each_index(size_t count, Body body) {
  size_t index = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (index < count) body(index);
}

template <class T, class Value> struct Assign {
  T *memory;
  Value value;
  __device__ void operator()(size_t index) const { memory[index] = value(index); }
};

template <class Predicate> struct Refute {
  int *refuted;
  Predicate holds;
  __device__ void operator()(size_t index) const {
    if (!holds(index)) *refuted = 1;
  }
};

// A device array of value(0), value(1), ...
template <class T, class Value> T *generate(size_t count, Value value) {
  T *memory = zeroed<T>(count);
  for_each_index<<<blocks_for(count, 256), 256>>>(count, Assign<T, Value>{memory, value});
  CUDA(cudaGetLastError());
  return memory;
}

template <class Predicate> bool holds_for_all(size_t count, Predicate holds) {
  int *refuted = zeroed<int>(1);
  for_each_index<<<blocks_for(count, 256), 256>>>(count, Refute<Predicate>{refuted, holds});
  CUDA(cudaGetLastError());
  return download(refuted, 1)[0] == 0;
}

// The GPU to itself, for one of many programs that set up side by side. The program connects when it is
// ready, starts on a byte, answers with a byte, and then stays quiet until the other end closes.
class Turn {
public:
  explicit Turn(const std::string &path) {
    if (path.empty()) return;
    sockaddr_un address = {AF_UNIX, {}};
    if (path.size() >= sizeof address.sun_path) fail("the socket's path is too long: " + path);
    path.copy(address.sun_path, path.size());
    connection = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(connection, reinterpret_cast<sockaddr *>(&address), sizeof address) != 0 || !wait())
      fail("no turn was given at " + path);
  }

  ~Turn() {
    if (connection < 0) return;
    if (write(connection, ".", 1) == 1) wait();
    close(connection);
  }

private:
  bool wait() {
    char byte;
    return TEMP_FAILURE_RETRY(read(connection, &byte, 1)) == 1;
  }

  int connection = -1;
};

class Benchmark {
public:
  Benchmark(int argc, char **argv) {
    for (int index = 1; index < argc; index += 2) {
      std::string option = argv[index], value = index + 1 < argc ? argv[index + 1] : "";
      bool is_count =
          !value.empty() && value.size() < 5 && value.find_first_not_of("0123456789") == value.npos;
      if (option == "--size" && (value == "small" || value == "normal" || value == "large"))
        size = value;
      else if (option == "--repeats" && is_count)
        repeats = std::stoi(value);
      else if (option == "--turn" && !value.empty())
        turn_socket = value;
      else
        fail("cannot use '" + option + " " + value +
             "'; the options are --size small|normal|large, --repeats 0..9999 and --turn SOCKET");
    }
  }

  size_t by_size(size_t small, size_t normal) const {
    if (size == "large") fail("only the programs in cost/ have a large size");
    return size == "small" ? small : normal;
  }

  // For programs whose large size is ten times the normal one.
  size_t by_size_or_tenfold(size_t small, size_t normal) const {
    return size == "large" ? 10 * normal : by_size(small, normal);
  }

  // Times `work` by events in the default stream. `reset` comes before each run, and is not timed.
  template <class Reset, class Work> void time(Reset reset, Work work) {
    std::vector<cudaEvent_t> events(2 * (repeats + 1));
    for (cudaEvent_t &event : events) CUDA(cudaEventCreate(&event));
    auto enqueue = [&](int run) {
      reset();
      CUDA(cudaEventRecord(events[2 * run]));
      work();
      CUDA(cudaGetLastError());
      CUDA(cudaEventRecord(events[2 * run + 1]));
    };
    CUDA(cudaDeviceSynchronize());
    {
      Turn turn(turn_socket);
      auto start = std::chrono::steady_clock::now();
      enqueue(0);
      CUDA(cudaDeviceSynchronize());
      first_ms = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
      // Queued back to back, so that the GPU does not wait for the host between two events.
      for (int run = 1; run <= repeats; ++run) enqueue(run);
      CUDA(cudaDeviceSynchronize());
    }
    for (int run = repeats > 0 ? 1 : 0; run <= repeats; ++run)
      CUDA(cudaEventElapsedTime(&runs_ms.emplace_back(), events[2 * run], events[2 * run + 1]));
  }

  template <class Work> void time(Work work) {
    time([] {}, work);
  }

  // Prints the result, and returns the exit status.
  int finish(bool correct) {
    std::sort(runs_ms.begin(), runs_ms.end());
    printf("{\"ok\": %s, \"kernel_ms\": %.5f, \"min_ms\": %.5f, \"max_ms\": %.5f, \"first_ms\": %.3f}\n",
           correct ? "true" : "false", runs_ms[runs_ms.size() / 2], runs_ms.front(), runs_ms.back(),
           first_ms);
    return correct ? 0 : 1;
  }

private:
  std::string size = "normal", turn_socket;
  int repeats = 5;
  double first_ms = 0;
  std::vector<float> runs_ms;
};

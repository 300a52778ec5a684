// Several streams: their launches are narrowed when something orders them, and kept when not.
#include "patterns.cuh"

constexpr int ROUNDS = 8;

__global__ void ordered_by_events(Locks locks) {
  locks.add([] { __threadfence(); }); //~ block
}

__global__ void ordered_by_host(Locks locks) {
  locks.add([] { __threadfence(); }); //~ block
}

__global__ void ordered_by_default_stream(Locks locks) {
  locks.add([] { __threadfence(); }); //~ block
}

__global__ void sender(Mail mail) {
  mail.send([] { __threadfence(); }); //~ keep, releases
}

__global__ void receiver(Mail mail) {
  mail.receive([] { __threadfence(); }); //~ keep, acquires
}

__global__ void sender_to_stream(Mail mail) {
  mail.send([] { __threadfence(); }); //~ keep, releases
}

void ordered() {
  Locks locks;
  cudaStream_t streams[] = {new_stream(), new_stream()}, blocking;
  cudaEvent_t done;
  CUDA(cudaEventCreateWithFlags(&done, cudaEventDisableTiming));
  for (int round = 0; round < ROUNDS; ++round) {
    ordered_by_events<<<BLOCKS, THREADS, 0, streams[round % 2]>>>(locks);
    CUDA(cudaEventRecord(done, streams[round % 2]));
    CUDA(cudaStreamWaitEvent(streams[1 - round % 2], done));
  }
  REQUIRE_EQUAL(locks.total(), ROUNDS * WARPS);

  for (int round = 0; round < ROUNDS; ++round) {
    ordered_by_host<<<BLOCKS, THREADS, 0, streams[round % 2]>>>(locks);
    CUDA(cudaStreamSynchronize(streams[round % 2]));
  }
  REQUIRE_EQUAL(locks.total(), 2 * ROUNDS * WARPS);

  CUDA(cudaStreamCreate(&blocking));
  for (int round = 0; round < ROUNDS; ++round)
    ordered_by_default_stream<<<BLOCKS, THREADS, 0, round % 2 ? blocking : cudaStreamLegacy>>>(locks);
  REQUIRE_EQUAL(locks.total(), 3 * ROUNDS * WARPS);
}

// The sender may well be done before the receiver starts, but nothing says so.
void unordered() {
  Mail mail;
  load(sender, receiver);
  sender<<<BLOCKS, THREADS, 0, new_stream()>>>(mail);
  receiver<<<BLOCKS, THREADS, 0, new_stream()>>>(mail);
  REQUIRE_EQUAL(mail.delivered(), true);
}

// A stream waits for the kernel's flag and copies its letter.
void stream_memory_operation() {
  Mail mail;
  int *copy = zeroed(1);
  load(sender_to_stream);
  cudaStream_t sending = new_stream(), waiting = new_stream();
  sender_to_stream<<<BLOCKS, THREADS, 0, sending>>>(mail);
  DRIVER(cuStreamWaitValue32(waiting, (CUdeviceptr)mail.flags, 1, CU_STREAM_WAIT_VALUE_EQ));
  CUDA(cudaMemcpyAsync(copy, mail.letters, sizeof(int), cudaMemcpyDeviceToDevice, waiting));
  REQUIRE_EQUAL(device_sum(copy, 1), 1);
}

int main() {
  ordered();
  unordered();
  stream_memory_operation();
  puts("ok");
}

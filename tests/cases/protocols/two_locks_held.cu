// Transfers between accounts. A thread holds both locks, and waits for each in another way.
#include "case.cuh"

struct Account {
  int lock;
  volatile int balance;
};

__device__ void take_after_a_look(int *lock) {
  for (unsigned pause = 8; atomicCAS(lock, 0, 1) != 0; pause = min(2 * pause, 256u))
    while (*(volatile int *)lock != 0) __nanosleep(pause);
}

__global__ void transfer(Account *accounts, const int *payers) {
  if (threadIdx.x % 32) return;
  for (int round = 0; round < 20; ++round) {
    int low = (payers[blockIdx.x] + blockIdx.x + round) % (BLOCKS - 1);
    Account &from = accounts[low], &to = accounts[low + 1];
    take_after_a_look(&from.lock);
    while (atomicExch(&to.lock, 1) == 1) {}
    __threadfence(); //~ keep, acquire
    from.balance = from.balance - 1;
    to.balance = to.balance + 2;
    __threadfence(); //~ keep, release
    atomicExch(&to.lock, 0);
    *(volatile int *)&from.lock = 0;
  }
}

int main() {
  Account *accounts = zeroed<Account>(BLOCKS);
  transfer<<<BLOCKS, THREADS>>>(accounts, zeroed(BLOCKS));
  return expect(device_sum((int *)accounts, 2 * BLOCKS), CELLS / 32 * 20);
}

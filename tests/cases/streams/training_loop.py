"""Two Triton kernels in an ordinary loop: after a cuDNN call, and beside a stream that fetches the next batch."""

import torch
import triton
import triton.language as tl

PROGRAMS, WIDTH, BINS, STEPS = 64, 128, 32, 10


@triton.jit
def histogram(values: tl.tensor, bins: tl.tensor, WIDTH: tl.constexpr) -> None:
    value = tl.load(values + tl.program_id(0) * WIDTH + tl.arange(0, WIDTH))
    tl.atomic_add(bins + value, 1)  # ~ keep, relaxed


@triton.jit
def locked_add(lock: tl.tensor, row: tl.tensor, WIDTH: tl.constexpr) -> None:
    cells = row + tl.arange(0, WIDTH)
    while tl.atomic_cas(lock, 0, 1) == 1:  # ~ keep, acquire
        pass
    tl.store(cells, tl.load(cells) + 1)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)  # ~ keep, release


def step() -> None:
    histogram[(PROGRAMS,)](values, bins, WIDTH)
    locked_add[(PROGRAMS,)](lock, row, WIDTH)


bins, row, lock = (
    torch.zeros(count, dtype=torch.int32, device="cuda") for count in (BINS, WIDTH, 1)
)
values = torch.arange(PROGRAMS * WIDTH, dtype=torch.int32, device="cuda") % BINS
torch.nn.functional.conv2d(
    torch.ones(1, 8, 8, 8, device="cuda"), torch.ones(8, 8, 3, 3, device="cuda")
).cpu()
side, host, batch = (
    torch.cuda.Stream(),
    torch.ones(1024).pin_memory(),
    torch.empty(1024, device="cuda"),
)
for _ in range(STEPS):
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.stream(side):
        batch.copy_(host, non_blocking=True)
    step()
assert bins.sum().item() == row.sum().item() == STEPS * PROGRAMS * WIDTH
print("ok")

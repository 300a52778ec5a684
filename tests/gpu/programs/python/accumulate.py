"""Adds 64M floats to as many others with Triton's default atomic, which is acq_rel."""

import torch
import triton
import triton.language as tl

COUNT, WIDTH, ROUNDS = 1 << 26, 1024, 20


@triton.jit
def accumulate(values: tl.tensor, totals: tl.tensor, WIDTH: tl.constexpr) -> None:
    cells = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    tl.atomic_add(totals + cells, tl.load(values + cells))


values, totals = torch.ones(COUNT, device="cuda"), torch.zeros(COUNT, device="cuda")
for _ in range(ROUNDS):
    accumulate[(COUNT // WIDTH,)](values, totals, WIDTH)
assert (totals[::4099].cpu() == ROUNDS).all()
print("ok")

"""Sums 64 rows of 1M floats with Triton's default atomic, which is acq_rel.

The totals fit in L2. Were they as large as the input, memory would be the limit, whatever the order.
"""

import torch
import triton
import triton.language as tl

ROWS, COLUMNS, WIDTH, ROUNDS = 64, 1 << 20, 1024, 20


@triton.jit
def accumulate(
    values: tl.tensor, totals: tl.tensor, COLUMNS: tl.constexpr, WIDTH: tl.constexpr
) -> None:
    cells = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    tl.atomic_add(totals + cells % COLUMNS, tl.load(values + cells))


values, totals = torch.ones(ROWS * COLUMNS, device="cuda"), torch.zeros(COLUMNS, device="cuda")
for _ in range(ROUNDS):
    accumulate[(ROWS * COLUMNS // WIDTH,)](values, totals, COLUMNS, WIDTH)
assert (totals.cpu() == ROWS * ROUNDS).all()
print("ok")

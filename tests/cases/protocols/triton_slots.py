"""Each program takes an output slot from one counter. The slot's number is the whole message."""

import torch
import triton
import triton.language as tl

PROGRAMS = 4096


@triton.jit
def compact(values: tl.tensor, count: tl.tensor, out: tl.tensor) -> None:
    value = tl.load(values + tl.program_id(0))
    if value > 0:
        slot = tl.atomic_add(count, 1)  # ~ keep, likely-relaxed
        tl.store(out + slot, value)


values = torch.arange(PROGRAMS, dtype=torch.int32, device="cuda") % 2
count, out = torch.zeros(1, dtype=torch.int32, device="cuda"), torch.zeros_like(values)
compact[(PROGRAMS,)](values, count, out)
assert count.item() == out.sum().item() == PROGRAMS // 2
print("ok")

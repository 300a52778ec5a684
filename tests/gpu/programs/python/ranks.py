"""For torchrun. In rank 0 each block has its own counter, and in rank 1 two share one."""

import os

import torch
import triton
import triton.language as tl

PROGRAMS = 64


@triton.jit(do_not_specialize=["sharers"])
def count(counters: tl.tensor, sharers: tl.tensor) -> None:
    tl.atomic_add(counters + tl.program_id(0) // sharers, 1)  # ~ keep, relaxed


rank = int(os.environ["RANK"])
counters = torch.zeros(PROGRAMS, dtype=torch.int32, device="cuda")
count[(PROGRAMS,)](counters, rank + 1)
assert counters.cpu().sum() == PROGRAMS
if rank == 0:
    print("ok")

"""Dependent launches from Triton. Only one kernel loads its input before it waits."""

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

COUNT = 3_000_000
TILE = 1024


@triton.jit
def produce(data: tl.tensor, count: tl.tensor, TILE: tl.constexpr) -> None:
    gdc_launch_dependents()
    cells = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.store(data + cells, 1.0, mask=cells < count)  # ~ race


@triton.jit
def waits_in_time(
    weights: tl.tensor, data: tl.tensor, out: tl.tensor, count: tl.tensor, TILE: tl.constexpr
) -> None:
    cells = tl.program_id(0) * TILE + tl.arange(0, TILE)
    weight = tl.load(weights + cells, mask=cells < count)
    gdc_wait()
    tl.store(out + cells, weight * tl.load(data + cells, mask=cells < count), mask=cells < count)


@triton.jit
def waits_too_late(
    weights: tl.tensor, data: tl.tensor, out: tl.tensor, count: tl.tensor, TILE: tl.constexpr
) -> None:
    cells = tl.program_id(0) * TILE + tl.arange(0, TILE)
    value = tl.load(data + cells, mask=cells < count)  # ~ race
    gdc_wait()
    tl.store(out + cells, value * tl.load(weights + cells, mask=cells < count), mask=cells < count)


def main() -> None:
    weights, data, out = torch.ones(3, COUNT, device="cuda")
    grid = (triton.cdiv(COUNT, TILE),)
    for consume in (waits_in_time, waits_too_late):
        produce[grid](data, COUNT, TILE)
        consume[grid](weights, data, out, COUNT, TILE, launch_pdl=True)
    assert bool((out.cpu() == 1).all())
    print("ok")


main()

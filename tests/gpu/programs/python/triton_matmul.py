"""TMA matrix products in Triton: autotuned with the host's descriptors, and
warp-specialised with descriptors made on the device. Writes results.json."""

import json
from pathlib import Path

import torch
import triton
import triton.language as tl
from triton.language import inline_asm_elementwise as asm
from triton.tools.tensor_descriptor import TensorDescriptor

SIZE, EDGE, DEPTH = 1024, 128, 64
FENCE = tl.constexpr("mov.b32 $0, $1; fence.acq_rel.gpu;")


@triton.autotune(
    [triton.Config({}, num_warps=4, num_stages=3), triton.Config({}, num_warps=8)],
    key=[],
    reset_to_zero=["done"],
    do_bench=lambda call, quantiles: triton.testing.do_bench(call, 1, 2, None, quantiles),
)
@triton.jit
def from_host_maps(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    c: tl.tensor_descriptor,
    done: tl.tensor,
    size: tl.tensor,
    EDGE: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    row, column = tl.program_id(0) * EDGE, tl.program_id(1) * EDGE
    total = tl.zeros((EDGE, EDGE), tl.float32)
    for k in range(0, size, DEPTH):
        total = tl.dot(a.load([row, k]), b.load([column, k]).T, total)
    c.store([row, column], total.to(tl.float16))
    tl.atomic_add(done, 1)  # ~ keep, relaxed


@triton.jit
def fenced(value: tl.tensor) -> tl.tensor:
    # Triton 3.6 drops an atomic whose result a specialised loop does not use.
    return asm(FENCE, "=r,r", [value], tl.int32, True, 1)  # ~ block-or-remove


@triton.jit
def from_device_maps(
    a_base: tl.tensor,
    b_base: tl.tensor,
    c_base: tl.tensor,
    size: tl.tensor,
    EDGE: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    a = tl.make_tensor_descriptor(a_base, [size, size], [size, 1], [EDGE, DEPTH])
    b = tl.make_tensor_descriptor(b_base, [size, size], [size, 1], [EDGE, DEPTH])
    c = tl.make_tensor_descriptor(c_base, [size, size], [size, 1], [EDGE, EDGE])
    across = size // EDGE
    first, step = tl.program_id(0), tl.num_programs(0)
    for tile in tl.range(first, across * across, step, warp_specialize=True):
        row, column = fenced(tile) // across * EDGE, tile % across * EDGE
        total = tl.zeros((EDGE, EDGE), tl.float32)
        for k in range(size // DEPTH):
            left, right = a.load([row, k * DEPTH]), b.load([column, k * DEPTH])
            total = tl.dot(left, right.T, total)
        c.store([row, column], total.to(tl.float16))


def scratch(size: int, _alignment: int, _stream: int | None) -> torch.Tensor:
    return torch.empty(size, dtype=torch.int8, device="cuda")


def main() -> None:
    torch.manual_seed(1)
    triton.set_allocator(scratch)
    # Small integers keep every sum exact, whichever configuration wins.
    left, right = torch.randint(-1, 2, (2, SIZE, SIZE)).float()
    a, b = left.half().cuda(), right.half().cuda()
    first, second = torch.zeros_like(a), torch.zeros_like(a)
    done = torch.zeros(1, dtype=torch.int32, device="cuda")

    maps = [TensorDescriptor.from_tensor(t, [EDGE, DEPTH]) for t in (a, b)]
    maps.append(TensorDescriptor.from_tensor(first, [EDGE, EDGE]))
    tiles = SIZE // EDGE
    from_host_maps[(tiles, tiles)](*maps, done, SIZE, EDGE, DEPTH)
    specialised = from_device_maps[(16,)](a, b, second, SIZE, EDGE, DEPTH)

    assert "setmaxnreg" in specialised.asm["ptx"], "its warps are not specialised"
    assert done.item() == tiles * tiles
    products = [product.cpu().float() for product in (first, second)]
    assert all(torch.equal(product, left @ right.T) for product in products)
    sums = [float(row) for product in products for row in product.sum(1)]
    Path("results.json").write_text(json.dumps(sums))
    print("ok")


if __name__ == "__main__":
    main()

"""A persistent Triton product whose tiles go in and out by TMA, with no fence or atomic of its own."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

SIZE, EDGE, DEPTH = 2048, 128, 64


@triton.jit
def product(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    c: tl.tensor_descriptor,
    size: tl.tensor,
    EDGE: tl.constexpr,
    DEPTH: tl.constexpr,
) -> None:
    across = size // EDGE
    for tile in range(tl.program_id(0), across * across, tl.num_programs(0)):
        row, column = tile // across * EDGE, tile % across * EDGE
        total = tl.zeros((EDGE, EDGE), tl.float32)
        for k in range(0, size, DEPTH):
            total = tl.dot(a.load([row, k]), b.load([column, k]).T, total)
        c.store([row, column], total.to(tl.float16))


def main() -> None:
    torch.manual_seed(1)
    # Small integers keep every sum exact.
    left, right = torch.randint(-1, 2, (2, SIZE, SIZE)).half().cuda()
    result = torch.zeros_like(left)
    maps = [TensorDescriptor.from_tensor(it, [EDGE, DEPTH]) for it in (left, right)]
    maps.append(TensorDescriptor.from_tensor(result, [EDGE, EDGE]))
    for _ in range(10):
        product[(128,)](*maps, SIZE, EDGE, DEPTH)
    assert torch.equal(result, left @ right.T)
    print("ok")


if __name__ == "__main__":
    main()

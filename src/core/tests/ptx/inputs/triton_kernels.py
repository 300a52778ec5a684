"""Remakes the triton_*.ptx beside this file. It needs Triton 3.6 and no GPU."""

import re
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def locked_sum(
    x: tl.tensor, out: tl.tensor, lock: tl.tensor, n: tl.tensor, size: tl.constexpr
) -> None:
    tl.device_assert(n > 0, "n is positive")
    at = tl.program_id(0) * size + tl.arange(0, size)
    value = tl.load(x + at, mask=at < n, other=0.0)
    tl.atomic_add(out + at % 1024, value, mask=at < n, sem="relaxed")
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(out + 1024, tl.load(out + 1024) + tl.sum(value))
    tl.atomic_xchg(lock, 0, sem="release")


@triton.jit
def built_maps(
    x: tl.tensor, y: tl.tensor, done: tl.tensor, rows: tl.tensor, size: tl.constexpr
) -> None:
    source = tl.make_tensor_descriptor(x, [rows, 256], [256, 1], [size, size])
    target = tl.make_tensor_descriptor(y, [rows, 256], [256, 1], [size, size])
    row = tl.program_id(0) * size
    target.atomic_add([row, 0], source.load([row, 0]))
    tl.atomic_add(done, 1)


@triton.jit
def specialised(x: tl.tensor, y: tl.tensor, z: tl.tensor, n: tl.tensor, size: tl.constexpr) -> None:
    a = tl.make_tensor_descriptor(x, [n, n], [n, 1], [128, size])
    b = tl.make_tensor_descriptor(y, [n, n], [n, 1], [size, size])
    c = tl.make_tensor_descriptor(z, [n, n], [n, 1], [128, size])
    for tile in tl.range(tl.program_id(0), n // 128, tl.num_programs(0), warp_specialize=True):
        total = tl.zeros((128, size), tl.float32)
        for k in range(0, n, size):
            total = tl.dot(a.load([tile * 128, k]), b.load([0, k]).T, total)
        c.store([tile * 128, 0], total.to(tl.float16))


@triton.jit
def in_tensor_memory(
    x: tl.tensor, y: tl.tensor, z: tl.tensor, n: tl.tensor, size: tl.constexpr
) -> None:
    a = tl.make_tensor_descriptor(x, [n, n], [n, 1], [128, size])
    b = tl.make_tensor_descriptor(y, [n, n], [n, 1], [size, size])
    total = tl.zeros((128, size), tl.float32)
    for k in range(0, n, size):
        total = tl.dot(a.load([tl.program_id(0) * 128, k]), b.load([0, k]).T, total)
    tl.atomic_add(z, tl.sum(total))


def write(
    kernel: triton.JITFunction, types: list[str], size: int, *, debug: bool = False, arch: int = 90
) -> None:
    signature = dict(zip(kernel.arg_names, [*types, "constexpr"], strict=True))
    aligned = {
        (index,): [["tt.divisibility", 16]] for index, own in enumerate(types) if own[0] in "*i"
    }
    source = ASTSource(kernel, signature, {"size": size}, aligned)
    options = {"debug": debug, "num_stages": 2}
    ptx = triton.compile(source, target=GPUTarget("cuda", arch, 32), options=options).asm["ptx"]
    # Leave out the debug sections' contents and this machine's folders.
    ptx = re.sub(r"(?m)^\.b(8|32|64) .*\n", "", ptx)
    ptx = re.sub(r'(\.file\s+\d+ ")[^"]*/', r"\1", ptx)
    Path(__file__).with_name(f"triton_{kernel.__name__}.ptx").write_text(ptx)


write(locked_sum, ["*fp32", "*fp32", "*i32", "i32"], 512, debug=True)
write(built_maps, ["*fp32", "*fp32", "*i32", "i32"], 16)
write(specialised, ["*fp16", "*fp16", "*fp16", "i32"], 16)
write(in_tensor_memory, ["*fp16", "*fp16", "*fp32", "i32"], 16, arch=100)

"""lock_kernel.cu in a load_inline extension. With no PyTorch header, it builds fast."""

import ctypes
import os
from pathlib import Path

import torch
from torch.utils.cpp_extension import load_inline

BLOCKS, THREADS = 64, 128

source = Path(__file__).resolve().parents[1] / "lock_kernel.cu"
launcher = f"""
#include "{source}"
extern "C" void launch(int *locks, int *counters) {{
  count_under_locks<<<{BLOCKS}, {THREADS}>>>(locks, counters);
}}
"""
os.environ["TORCH_CUDA_ARCH_LIST"] = "9.0"
load_inline(
    "locks",
    cpp_sources="",
    cuda_sources=launcher,
    extra_cuda_cflags=["-lineinfo"],
    build_directory=str(Path.cwd()),
    is_python_module=False,
    no_implicit_headers=True,
)
locks, counters = torch.zeros(2, BLOCKS, dtype=torch.int32, device="cuda")
pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (locks, counters)]
ctypes.CDLL(str(Path.cwd() / "locks.so")).launch(*pointers)
assert counters.cpu().sum() == BLOCKS * THREADS // 32
print("ok")

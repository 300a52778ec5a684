"""lock_kernel.cu as a CuPy raw kernel. The arguments are options for NVRTC."""

import sys
from pathlib import Path

import cupy

BLOCKS, THREADS = 64, 128

source = Path(__file__).resolve().parents[1] / "lock_kernel.cu"
text = f'#line 1 "{source}"\n{source.read_text()}'
kernel = cupy.RawKernel(text, "count_under_locks", tuple(sys.argv[1:]))
locks, counters = (cupy.zeros(BLOCKS, cupy.int32) for _ in range(2))
kernel((BLOCKS,), (THREADS,), (locks, counters))
assert counters.get().sum() == BLOCKS * THREADS // 32
print("ok")

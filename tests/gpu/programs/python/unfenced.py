"""Times PyTorch kernels that do not synchronize. Usage: unfenced.py [NAME PROCESSES].

That many copies in one folder take turns on one core, so that they meet the same machine. Each
writes NAME.json.
"""

import fcntl
import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

ROUNDS = 15
name, processes = (sys.argv[1], int(sys.argv[2])) if sys.argv[1:] else ("alone", 1)


def meet(stage: str) -> None:
    Path(f"{name}.{stage}").touch()
    while len(list(Path().glob(f"*.{stage}"))) < processes:
        time.sleep(0.02)


@contextmanager
def turn() -> Iterator[None]:
    with open("turn.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    # Lets the next one in.
    time.sleep(0.001)


def best_seconds(cells: torch.Tensor, launches: int) -> float:
    times = []
    for _ in range(ROUNDS):
        with turn():
            start = time.perf_counter()
            for _ in range(launches):
                cells.add_(1)
            torch.cuda.synchronize()
            times.append(time.perf_counter() - start)
    assert cells[-1].item() == ROUNDS * launches
    return min(times)


small, large = torch.zeros(1 << 10, device="cuda"), torch.zeros(1 << 24, device="cuda")
small.add_(0)
torch.cuda.synchronize()
results = {"ready_at": time.time()}
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
meet("ready")
results["launch_bound"] = best_seconds(small, 1500)
meet("between")
results["memory_bound"] = best_seconds(large, 150)
meet("done")
Path(f"{name}.json").write_text(json.dumps(results))
print("ok")

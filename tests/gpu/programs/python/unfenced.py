"""Times PyTorch kernels that do not synchronize. Writes results.json."""

import json
import time
from pathlib import Path

import torch

ROUNDS = 15


def best_seconds(cells: torch.Tensor, launches: int) -> float:
    times = []
    for _ in range(ROUNDS):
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
results = {
    "ready_at": time.time(),
    "launch_bound": best_seconds(small, 3000),
    "memory_bound": best_seconds(large, 300),
}
Path("results.json").write_text(json.dumps(results))
print("ok")

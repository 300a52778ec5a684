"""Sums, scans, sorts and histograms in CuPy, on two arrays in two streams."""

import json
from pathlib import Path

import cupy
import cupyx
import numpy as np

COUNT, BINS, ROUNDS = 1 << 20, 256, 3


def statistics(values: cupy.ndarray) -> cupy.ndarray:
    keys = (values * BINS).astype(cupy.int32)
    totals = cupy.zeros(BINS)
    cupyx.scatter_add(totals, keys, values)
    square = values.reshape(1024, -1)
    return cupy.stack(
        [
            values.sum(),
            values.cumsum()[COUNT // 2],
            cupy.sort(values)[COUNT // 3],
            cupy.bincount(keys, minlength=BINS).std(),
            cupy.histogram(values, BINS)[0].std(),
            totals.max(),
            cupy.linalg.norm(square[:64] @ square[:64].T),
        ]
    )


def main() -> None:
    random = np.random.default_rng(1)
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in range(2)]
    found = []
    for stream in streams * ROUNDS:
        with stream:
            found.append(statistics(cupy.asarray(random.random(COUNT))))
    cupy.cuda.Device().synchronize()
    Path("results.json").write_text(json.dumps(cupy.concatenate(found).tolist()))
    print("ok")


if __name__ == "__main__":
    main()

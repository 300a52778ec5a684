"""What the tool costs, beside its targets. Times are printed, and never fail a test."""

import json
import time
from collections.abc import Iterator

from ..job import Job, Test, on, require
from ..program import Program, cuda, python

FEW, MANY = 10_000, 100_000
# Allocators round up, so flat is not quite equal. This is 190 bytes for each launch.
FLAT_MB = 16


def unrecorded_pytorch(program: Program, job: Job) -> None:
    start = time.time()
    job.launch(program)
    native = json.loads(job.results(tag=".native"))
    native_start = native["ready_at"] - start
    start = time.time()
    recording = job.observe(program).recording
    watched = json.loads(job.results())
    added = watched["ready_at"] - start - native_start
    job.remarks.append(f"start-up: {added:+.2f} s on {native_start:.2f} s (target: under 1 s)")
    for loop in ("launch_bound", "memory_bound"):
        ratio = watched[loop] / native[loop]
        job.remarks.append(f"{loop} loop: {ratio:.3f}x native (target: 1.05x)")
    require(recording.runs[0]["launches"], "the tool saw no launch")
    require(not recording.recorded_launches, "a kernel was recorded")


def many_launches(program: Program, job: Job) -> None:
    job.launch(program.given(str(MANY)))
    native = json.loads(job.results(tag=".native"))
    costs = {}
    for launches in (FEW, MANY):
        observed = job.observe(program.given(str(launches)), tag=f".{launches}")
        costs[launches] = json.loads(job.results(tag=f".{launches}"))
        recorded = observed.recording.recorded_launches
        require(recorded == launches + 1, f"{recorded} launches were recorded")
    added = costs[MANY]["launch_us"] - native["launch_us"]
    job.remarks.append(
        f"each launch: {added:+.1f} us on {native['launch_us']:.1f} us (target: under 30 us)"
    )
    for memory in ("host_mb", "device_mb"):
        growth = costs[MANY][memory] - costs[FEW][memory]
        job.remarks.append(f"{memory}: {growth:+.1f} for ten times the launches")
        require(growth < FLAT_MB, "memory is not flat")


def tests() -> Iterator[Test]:
    yield on(python("python/unfenced.py"), "pytorch", unrecorded_pytorch, alone=True)
    yield on(cuda("launch_rate.cu"), "launches", many_launches, alone=True)

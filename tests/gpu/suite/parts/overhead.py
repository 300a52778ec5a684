"""What the tool costs, beside its targets. Times are printed, and never fail a test."""

import json
import time
from collections.abc import Iterator

from ..job import Job, Test, on, require
from ..program import Program, cuda, python

RECORDERS = (None, "auto", "ptx")
TURNS = 3
FEW, MANY = 10_000, 100_000
# Allocators round up, so flat is not quite equal. This is 190 bytes for each launch.
FLAT_MB = 16


def pytorch_times(program: Program, job: Job, recorder: str | None, turn: int) -> dict[str, float]:
    start, tag = time.time(), f".{recorder or 'native'}{turn}"
    if recorder is None:
        job.launch(program)
    else:
        recording = job.observe(program, "--recorder", recorder, tag=tag).recording
        require(recording.runs[0]["launches"], "the tool saw no launch")
        require(not recording.recorded_launches, "a kernel was recorded")
    times: dict[str, float] = json.loads(job.results(tag=tag))
    return {**times, "start": times["ready_at"] - start}


def unrecorded_pytorch(program: Program, job: Job) -> None:
    """Processes differ by several percent, so each figure is the best of some, taken in turn."""
    turns = [
        {recorder: pytorch_times(program, job, recorder, turn) for recorder in RECORDERS}
        for turn in range(TURNS)
    ]

    def best(recorder: str | None, figure: str) -> float:
        return min(turn[recorder][figure] for turn in turns)

    for recorder in filter(None, RECORDERS):
        added = best(recorder, "start") - best(None, "start")
        job.remarks.append(f"{recorder}: start-up {added:+.2f} s (target: under 1 s)")
        for loop in ("launch_bound", "memory_bound"):
            ratio = best(recorder, loop) / best(None, loop)
            job.remarks.append(f"{recorder}: {loop} loop {ratio:.3f}x native (target: 1.05x)")


def many_launches(program: Program, job: Job) -> None:
    job.launch(program.given(str(MANY)))
    native = json.loads(job.results(tag=".native"))
    costs = {}
    for launches in (FEW, MANY):
        observed = job.observe(program.given(str(launches)), tag=f".{launches}")
        costs[launches] = json.loads(job.results(tag=f".{launches}"))
        # The program is told that the shadow is free memory.
        costs[launches]["device_mb"] += observed.recording.runs[0]["costs"]["tool_bytes"] / 2**20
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

"""TMA copies, held against what the hardware did. random_copies.cu has the method."""

import json
from collections.abc import Iterator
from dataclasses import replace

from ..job import Job, Test, on, require
from ..program import CUBIN_FLAGS, Program, cuda
from ..results import Json, Recording, trace_rows

SEEDS = (1, 2, 3)
# Plain sm_90, which -arch=sm_90a also builds, cannot change a tensor map.
FLAGS = (*CUBIN_FLAGS, "-gencode", "arch=compute_90a,code=compute_90a")


def read_trials(job: Job) -> list[Json]:
    trials = [json.loads(line) for line in job.results("results.jsonl").splitlines()]
    empty = sum(trial["words"] == 0 for trial in trials)
    require(2 * empty < len(trials), "most copies touched nothing")
    return trials


def kernel_name(trial: Json) -> str:
    return f"recordedILi{trial['trial']}E"


def fault_of(trial: Json, recording: Recording) -> str | None:
    kernel = recording.kernel(kernel_name(trial))
    if kernel["gaps"] or len(kernel["facts"]) != 1:
        return f"not recorded: {[gap['reason'] for gap in kernel['gaps']]}"
    operations = [site["op"] for site in kernel["graph"]["sites"]]
    accesses = [op["access"] for op in operations if "access" in op]
    copies = {access["class"] for access in accesses if access["asynchronous"]}
    # A map in global memory lies after the tensors, and may count as read.
    groups = [
        group
        for group in kernel["facts"][0]["groups"]
        if copies & set(group["classes"]) and group["address"] < trial["arena_end"]
    ]
    # The other block stores to just the words that the hardware touched.
    found = sum(group["words"] for group in groups if set(group["classes"]) - copies)
    beyond = sum(group["words"] for group in groups) - found
    # An im2col copy may be taken to cover its whole tensor.
    if found != trial["words"] or (beyond and trial["operation"] != "im2col"):
        return f"{found} of its words recorded, and {beyond} others"
    return None


def resolved_exactly(program: Program, job: Job) -> None:
    recording = job.observe(program).recording
    trials = read_trials(job)
    faults = [f"{f}: {trial}" for trial in trials if (f := fault_of(trial, recording))]
    require(not faults, "\n".join([f"{len(faults)} copies are wrong", *faults[:4]]))


def traced_once(program: Program, job: Job) -> None:
    folder = job.folder / "trace"
    job.launch(program, [job.tool, "trace", "--out", folder, "--"])
    rows = [row for row in trace_rows(folder) if row["coordinates"]]
    rows = [row for row in rows if row["kernel"] != "probe"]
    traced = [[int(at) for at in row["coordinates"].strip("()").split()] for row in rows]
    made = [trial["coordinates"] for trial in read_trials(job)]
    require(sorted(traced) == sorted(made), f"traced {traced[:6]}, made {made[:6]}")


def tests() -> Iterator[Test]:
    program = cuda("tma/random_copies.cu", FLAGS)
    for seed in SEEDS:
        yield on(program.given(str(seed)), f"seed-{seed}", resolved_exactly)
    # Each of its instrumented kernels takes the driver half a second to compile.
    yield on(replace(program.given(str(SEEDS[0])), limit_s=120), "trace", traced_once)

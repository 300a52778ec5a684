"""Other people's kernels keep their results, and get verdicts."""

from collections import Counter
from collections.abc import Iterator

from ..job import Job, Test, on, require
from ..program import Program, cuda, python
from ..results import recorded_launches


def cub(program: Program, job: Job) -> None:
    observed = job.observe(program)
    for name in ("DeviceScanKernel", "Onesweep"):
        kernel = observed.recording.kernel(name)
        require(recorded_launches(kernel), f"{name} was not recorded: {kernel['gaps']}")
    require(not observed.report.races, "a race is reported")


def fences_are_judged(program: Program, job: Job) -> None:
    sites = job.observe(program).report.sites
    fences = [s for s in sites if s["kind"] == "fence" and s["status"] != "unreached"]
    job.remarks.append(f"fences that ran: {dict(Counter(s['status'] for s in fences))}")
    require(fences, "no fence ran")
    for fence in fences:
        reason = f"a fence is {fence['status']} with no witness: {fence.get('caveats')}"
        # Block scope is the narrowest, and needs no witness.
        judged = fence.get("advice") or fence.get("witnesses")
        require(judged or (fence["scope"], fence["status"]) == ("block", "needed"), reason)


def profiler_works(program: Program, job: Job) -> None:
    """The program checks what its profiler saw."""
    recording = job.observe(program, "--recorder", "ptx").recording
    require(recording.kernel("reduce_kernel")["gaps"], "the sum is not marked unseen")


def tests() -> Iterator[Test]:
    yield on(cuda("cub.cu"), "cub", cub)
    closed = python("python/closed_library.py")
    for call in ("sum", "trsv", "dgemm"):
        yield on(closed.given(call), call, fences_are_judged)
    yield on(closed.given("profiler"), "profiler", profiler_works)

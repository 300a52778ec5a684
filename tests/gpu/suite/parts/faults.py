"""When something goes wrong the program runs on, and the report says what was lost."""

import re
import signal
from collections.abc import Iterator
from dataclasses import replace

from ..job import Job, Test, on, require
from ..program import Program, cuda
from ..results import is_narrowed, recorded_launches
from .cases import case, preload_path


def says(pattern: str, text: str) -> None:
    found = re.search(pattern, text, re.IGNORECASE)
    require(found, f"the report does not say {pattern!r}: {text[-400:]!r}")


def kept_and_marked(program: Program, job: Job) -> None:
    observed = job.observe(program)
    recording = observed.recording
    require(recorded_launches(recording.kernel("before_trouble")) == 1, "its facts are lost")
    outcomes = [run["outcome"] for run in recording.runs]
    require("complete" not in outcomes, f"the outcomes are {outcomes}")
    says("recorded only in part", observed.finished.stderr)


def status_is_passed_on(program: Program, job: Job) -> None:
    recording = job.observe(program).recording
    require(recording.recorded_launches == 1, "the launch was not recorded")


def filled(program: Program, job: Job, *options: str) -> bool:
    """Whether the launch was recorded in full. If not, the report must say why."""
    observed = job.observe(program, *options)
    fences = observed.report.sites_at(program.source, "//~ keep")
    require(not any(map(is_narrowed, fences)), "a needed fence is narrowed")
    kernel = observed.recording.kernel("fill")
    exact = [facts for facts in kernel["facts"] if not facts["coarse"]]
    whole = bool(exact and not kernel["gaps"])
    if not whole:
        says("budget|out of memory|no memory|ran out", observed.finished.stderr)
    megabytes = observed.recording.runs[0]["costs"]["tool_bytes"] >> 20
    job.remarks.append(f"recorded in full: {whole}; the tool held {megabytes} MB")
    return whole


def tiny_budget(program: Program, job: Job) -> None:
    require(not filled(program, job, "--budget", "1M"), "256 MB were shadowed in 1 MB")


def little_memory(program: Program, job: Job) -> None:
    filled(program, job)


def unwritable_recording(program: Program, job: Job) -> None:
    (job.folder / "file").touch()
    path = job.folder / "file/kept.sarec"
    env = {"LD_PRELOAD": preload_path(job), "SCOPE_ADVICE_RECORD": str(path)}
    stderr = job.launch(program, env=env).stderr
    says(r"file/kept\.sarec", stderr)
    says("__threadfence_block", stderr)


def full_disk(program: Program, job: Job) -> None:
    """A limit on the program's file sizes fails its writes as a full disk would."""
    limited = ["env", "--ignore-signal=XFSZ", "prlimit", "--fsize=400"]
    stderr = job.launch(program, [job.tool, "run", "--", *limited]).stderr
    says("too large|lost|only in part", stderr)


def tests() -> Iterator[Test]:
    faults = cuda("faults.cu")
    for name, number in (("abort", signal.SIGABRT), ("kill", signal.SIGKILL)):
        dying = replace(faults.given(name), status=128 + number)
        yield on(dying, name, kept_and_marked)
    yield on(faults.given("trap"), "trap", kept_and_marked)
    yield on(replace(faults, status=7), "exit-status", status_is_passed_on)
    yield on(faults.given("fill"), "budget", tiny_budget)
    yield on(faults.given("exhaust"), "no-memory", little_memory, alone=True)
    yield on(faults.given("hold"), "holds-60gb", little_memory, alone=True)
    yield on(case("block_lock.cu"), "unwritable", unwritable_recording)
    yield on(case("block_lock.cu"), "full-disk", full_disk)

"""Traces fold to the shadow's facts, and their files are well-formed."""

import json
from collections.abc import Iterator

from ..checks import graded, trace_agrees_with_shadow
from ..job import Job, Test, on, require
from ..program import Program, cuda
from ..results import Recording, Report, advice, trace_rows
from .cases import ALL_CASES, case

BLOCKS = 64
SMALL_BUFFER = ("--buffer", "4K")


def traced(program: Program, job: Job, *options: str) -> tuple[Report, Recording]:
    report, recording = job.file(".json"), job.file(".sarec")
    keep = ["--out", "trace", "--json", str(report), "--record", str(recording)]
    job.launch(program, [job.tool, "trace", *keep, *options, "--"])
    return Report(report), Recording(recording)


def files_are_whole(program: Program, job: Job, *options: str) -> None:
    report, _ = traced(program, job, *options)
    report.hold_to_labels(program.source)
    rows = trace_rows(job.folder / "trace")
    fences = [row for row in rows if row["event"] == "fence"]
    # One thread of each block passes the first fence, and the last of them the second.
    require(len(fences) == BLOCKS + 1, f"the CSV has {len(fences)} fences")
    require({row["scope"] for row in fences} == {"gpu"}, "a fence has the wrong scope")
    (timeline,) = (job.folder / "trace").glob("*.json")
    events = json.loads(timeline.read_text())
    timed = [event for event in events if event["ph"] != "M"]
    require(all(event["ts"] >= 0 for event in timed), "an event has a negative time")
    tracks = {(event["pid"], event["tid"]) for event in timed}
    require(len(tracks) >= BLOCKS, f"the timeline has {len(tracks)} tracks")


def full_buffer_waits(program: Program, job: Job) -> None:
    files_are_whole(program, job, *SMALL_BUFFER)


def drops_cost_safety(program: Program, job: Job) -> None:
    report, recording = traced(program, job, *SMALL_BUFFER, "--when-full", "drop")
    said = [*recording.notes, *(gap["reason"] for gap in recording.gaps)]
    require(any("drop" in text for text in said), f"no drop is counted: {said}")
    require(report.sites and not advice(report.sites), "there is safe advice")


def naive_level(program: Program, job: Job) -> None:
    graded(program, job, "--level", "naive")


def sampling_is_never_safe(program: Program, job: Job) -> None:
    sites = job.observe(program, "--level", "sampling").report.sites
    require(advice(sites, "review"), "there is no advice for review")
    require(not advice(sites), "there is safe advice")


def paper_follows_threads(program: Program, job: Job) -> None:
    """Only a trace shows that the lanes at the idle fences touch no shared word."""
    ours = {}
    for level, idle in (("full", 0), ("naive", 2), ("para", 2)):
        options = ("--level", level, "--rules", "paper")
        report = job.observe(program, *options, tag=f".{level}").report
        for text, wanted in (("// idle", idle), ("// working", 0)):
            found = len(advice(report.sites_at(program.source, text), "paper"))
            require(found == wanted, f"{level}: {found} of the fences at {text!r} are reported")
        has_help = "--level para" in report.path.read_text()
        require(has_help == (level == "full"), f"{level}: the note on --level para is {has_help}")
        ours[level] = {
            (site["line"], *(it.get(key) for key in ("confidence", "scope", "order", "variant")))
            for site in report.sites
            for it in advice([site]) + advice([site], "review")
        }
    require(ours["full"] == ours["naive"] == ours["para"], f"our advice differs: {ours}")


def tests() -> Iterator[Test]:
    for source in ALL_CASES:
        yield on(case(source), f"agrees/{source.stem}", trace_agrees_with_shadow)
    reduction, lock = case("last_block_reduce.cu"), case("depends_on_input.cu")
    yield on(reduction, "files", files_are_whole)
    yield on(reduction, "waits", full_buffer_waits)
    yield on(lock, "drops", drops_cost_safety)
    yield on(lock, "naive", naive_level)
    yield on(case("block_lock.cu"), "sampling", sampling_is_never_safe)
    yield on(cuda("lane_fences.cu"), "paper", paper_follows_threads)

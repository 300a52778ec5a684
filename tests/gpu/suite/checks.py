"""Checks that several parts apply to a labelled program."""

import re

from .job import Job, Observed, Variables, require
from .program import Program

CROSS_CHECK = {"SCOPE_ADVICE_CROSS_CHECK": "1"}


def graded(program: Program, job: Job, *options: str, env: Variables | None = None) -> Observed:
    """Runs the program under the tool, and holds the report to its labels."""
    paper = re.search(r"~ .*paper", program.source.read_text())
    rules = ["--rules", "paper"] if paper else []
    # Triton's cache would give the file name of any other case with the same kernel.
    env = {"TRITON_CACHE_DIR": job.folder / "triton", **(env or {})}
    observed = job.observe(program, *rules, *options, env=env)
    observed.report.hold_to_labels(program.source)
    return observed


def holds_labels(program: Program, job: Job) -> None:
    graded(program, job)


def no_wrong_advice(program: Program, job: Job, *options: str) -> None:
    report = job.observe(program, *options).report
    require(report.sites, "the report lists no site")
    report.hold_to_labels(program.source, only_wrong_advice=True)


def no_wrong_advice_through_sass(program: Program, job: Job) -> None:
    no_wrong_advice(program, job, "--recorder", "sass")


def trace_agrees_with_shadow(program: Program, job: Job) -> None:
    """Two runs can differ by their schedule, so both recorders watch the same one."""
    recording = graded(program, job, "--level", "para", env=CROSS_CHECK).recording
    notes = [note for note in recording.notes if note.startswith("trace and shadow")]
    differences = [n for n in notes if not n.startswith("trace and shadow agree")]
    require(not differences, "\n".join(differences)[:2000])
    require(notes or not recording.recorded_launches, "nothing was compared")

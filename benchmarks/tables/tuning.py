"""What `scope-advice tune` says that its diff gains, beside what a rebuild with that diff gains."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tables.gains import COMPARED, patched_copy
from tables.lab import Lab, Trial
from tables.processes import Command, Failure, output_of
from tables.programs import ROOT, Program
from tables.table import Table, ratio

PATCH = "tuned"
MOST_DIFFERENCE = 0.05


@dataclass(frozen=True)
class Tuned:
    diff: str
    seconds: float
    # For one run of the workload: the estimate, and the two ends of its interval.
    saved_ms: list[float]


def saved_ms(report: str, runs: int) -> list[float]:
    """The program's GPU time includes making and checking data, so only the difference compares."""
    measured = json.loads(report).get("measured")
    if not (measured and measured["program"]):
        return [0, 0, 0]
    speedups = [measured["program"][key] for key in ("speedup", "low", "high")]
    return [measured["gpu_ms"] * (1 - 1 / speedup) / runs for speedup in speedups]


def tune(lab: Lab, program: Program) -> Tuned:
    trial = Trial(program, COMPARED, PATCH)
    diff, report, recording = (lab.file(trial, kind) for kind in ("diff", "json", "sarec"))
    command: Command = [
        *(str(lab.tool), "tune", "--root", ROOT),
        *("--diff", diff, "--json", report, "--record", recording, "--"),
        *lab.commands[program, None],
        *("--repeats", str(COMPARED.repeats)),
    ]
    started = time.monotonic()
    output_of(command)
    seconds = time.monotonic() - started
    return Tuned(diff.read_text(), seconds, saved_ms(report.read_text(), COMPARED.repeats + 1))


def tuning(lab: Lab, programs: Sequence[Program]) -> list[Table]:
    tuned: dict[Program, Tuned] = {}
    for program in programs:
        if program.is_workload and not program.closed and (program, None) in lab.commands:
            lab.say(f"tuning {program.name}")
            try:
                tuned[program] = tune(lab, program)
            except Failure as failure:
                lab.complain(program.name, failure)

    def rebuild(program: Program) -> None:
        folder = lab.out / "patched" / f"{program.name}.{PATCH}"
        try:
            source: Path = patched_copy(program, tuned[program].diff, folder)
            lab.build(program, PATCH, source)
        except Failure as failure:
            lab.complain(program.name, failure)

    edited = [program for program in tuned if tuned[program].diff]
    lab.for_each(edited, rebuild)
    lab.run([Trial(program, COMPARED, patch) for program in edited for patch in (None, PATCH)])
    table = Table(
        "tune",
        "The speed-up of tune's diff",
        ["Application", "Seconds", "By tune", "Low", "High", "Rebuilt", "Agrees"],
        notes=[
            f"Agrees: the rebuild is within tune's interval, or {MOST_DIFFERENCE:.0%} of its figure.",
            "A row with no speed-up has an empty diff.",
        ],
    )
    for program, result in tuned.items():
        before, after = (lab.ms(program, COMPARED, patch) for patch in (None, PATCH))
        rebuilt = ratio(before, after)
        if not (before and rebuilt):
            table.add(program.name, result.seconds)
            continue
        said, low, high = (before / (before - saved) for saved in result.saved_ms)
        agrees = low <= rebuilt <= high or abs(rebuilt / said - 1) <= MOST_DIFFERENCE
        table.add(program.name, result.seconds, said, low, high, rebuilt, "yes" if agrees else "no")
    return [table]

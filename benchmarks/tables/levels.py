"""Figure 11: the slowdown at each of the paper's levels of optimisation, on small inputs."""

from collections.abc import Sequence

from tables.findings import OURS, named
from tables.lab import LEVELS, Lab, Setup
from tables.marks import Line
from tables.programs import PAPER_NOTE, Program
from tables.report import Advice, Report
from tables.table import Table, ratio

SMALL = Setup("small", size="small")
COLUMNS = {
    "naive": "Naive",
    "para": "Para",
    "sampling": "Para+Sampling",
    "full": "ScopeAdvice",
}


def advice_in(report: Report) -> set[tuple[Line, str, Advice]]:
    return {(s.line, s.kind, advice) for s in report.sites for advice in s.advised(*OURS)}


def disagreements(reports: dict[str, Report]) -> list[str]:
    """All levels but `sampling` must give the same advice, and that one no safe advice."""
    problems = []
    exact = {level: advice_in(report) for level, report in reports.items() if level != "sampling"}
    for level, advice in exact.items():
        if differing := advice ^ exact.get("full", advice):
            lines = named({line for line, _, _ in differing})
            problems.append(f"{level} and full give different advice at {lines}")
    sampled = advice_in(reports["sampling"]) if "sampling" in reports else set()
    if safe := {line for line, _, advice in sampled if advice.confidence == "safe"}:
        problems.append(f"sampling gives safe advice at {named(safe)}")
    return problems


def run_ms(lab: Lab, program: Program, setup: Setup) -> float | None:
    """A trace may still be being folded when its kernel ends, so the slower of the two counts."""
    kernel_ms, report = lab.ms(program, setup), lab.report(program, setup)
    if kernel_ms is None or report is None:
        return None
    if setup.name == "full":
        return kernel_ms
    return max(kernel_ms, report.costs.detection_ms / (setup.repeats + 1))


def figure11(lab: Lab, programs: Sequence[Program]) -> list[Table]:
    workloads = [program for program in programs if program.is_workload and not program.closed]
    lab.measure(workloads, SMALL, *LEVELS.values())
    table = Table(
        "figure11",
        "Figure 11: time over native at each level, on small inputs",
        ["Application", *COLUMNS.values(), "Native ms", "Paper"],
        1 + len(COLUMNS),
        notes=[f"{PAPER_NOTE} They are for its fastest level, end to end."],
    )
    for program in workloads:
        native_ms = lab.ms(program, SMALL)
        slowdowns = (ratio(run_ms(lab, program, setup), native_ms) for setup in LEVELS.values())
        table.add(
            program.name,
            *slowdowns,
            native_ms,
            program.paper.slowdown if program.paper else None,
        )
        reports = {level: r for level, setup in LEVELS.items() if (r := lab.report(program, setup))}
        table.problems += [f"{program.name}: {problem}" for problem in disagreements(reports)]
    try:
        from tables.figure import draw
    except ImportError:
        lab.say("matplotlib is not installed, so there is no figure11.svg")
    else:
        draw(table, lab.out / "figure11.svg")
    return [table]

"""Table 1: over-synchronization that is found, against what the sources mark as known."""

from collections.abc import Callable, Iterable, Sequence

from tables.lab import LEVELS, RECORDED, Lab, Setup, Trial
from tables.marks import Expected, Line, Marks, read_marks
from tables.programs import PAPER_NOTE, Program
from tables.report import Advice, Report, Site
from tables.table import Table

OURS = ("safe", "review")
ORIGINAL = ["Application", "Actual", "Reported", "Type"]

Reports = dict[Program, Report | None]


def counts(site: Site, advice: Advice) -> bool:
    """Whether the table counts it. Nearly every fence that is needed could have a weaker order."""
    if site.kind == "fence":
        return site.is_narrowed_by(advice) or advice.variant is not None
    return advice.order == "relaxed" and site.order != "relaxed"


def reported(report: Report, *confidences: str) -> dict[Line, list[Advice]]:
    found: dict[Line, list[Advice]] = {}
    for site in report.sites:
        for advice in site.advised(*confidences):
            if advice.confidence == "paper" or counts(site, advice):
                found.setdefault(site.line, []).append(advice)
    return found


def types(found: dict[Line, list[Advice]]) -> str:
    variants = {advice.variant for each in found.values() for advice in each}
    names = [f"Variant {variant}" for variant in sorted(filter(None, variants))]
    return " + ".join(names or (["Order"] if found else []))


def change(advice: Advice) -> str:
    return {"none": "remove", "block": "block", "cluster": "cluster"}.get(
        advice.scope, advice.order
    )


def meets(advice: Advice, expected: Expected) -> bool:
    certain_enough = advice.confidence in ("safe", expected.confidence)
    goes_further = (change(advice), expected.change) == ("remove", "block")
    return certain_enough and (change(advice) == expected.change or goes_further)


def named(lines: Iterable[Line]) -> str:
    return ", ".join(f"{file}:{number}" for file, number in sorted(lines))


def paper_count(program: Program) -> int | None:
    return program.paper.fences if program.paper else None


def known_among(found: dict[Line, list[Advice]], marks: Marks) -> int:
    return len(found.keys() & marks.expected.keys()) + min(marks.in_library, len(found))


def add_ours(table: Table, program: Program, marks: Marks, report: Report) -> None:
    found = reported(report, *OURS)
    fences = [site for site in report.sites if site.kind == "fence"]
    table.add(
        program.name,
        marks.known,
        len(found),
        types(found),
        known_among(found, marks),
        len(reported(report, "safe")),
        sum(site.line not in found and bool(site.advised(*OURS)) for site in fences),
        sum(site.status == "unknown" for site in report.sites),
        paper_count(program),
    )
    for line, expected in sorted(marks.expected.items()):
        if not any(meets(advice, expected) for advice in found.get(line, [])):
            given = [a for site in report.sites if site.line == line for a in site.advised(*OURS)]
            got = " and ".join(f"{a.confidence} {change(a)}" for a in given) or "no advice"
            wanted = f"{expected.confidence} {expected.change}"
            table.notes.append(f"{program.name}: {named([line])} is marked {wanted}, got {got}")
    if unmarked := found.keys() - marks.expected.keys():
        table.notes.append(f"{program.name}: found, and not marked: {named(unmarked)}")
    narrowed = {s.line for s in fences if any(map(s.is_narrowed_by, s.advised(*OURS)))}
    if wrong := narrowed & marks.needed:
        table.problems.append(f"{program.name}: advice narrows a needed fence: {named(wrong)}")
    if report.races:
        table.problems.append(f"{program.name}: {report.races} possible races are reported")


def add_published(table: Table, program: Program, marks: Marks, report: Report) -> None:
    found = reported(report, "paper")
    table.add(
        program.name,
        marks.known,
        len(found),
        types(found),
        known_among(found, marks),
        len(found.keys() & marks.needed),
        paper_count(program),
    )
    if not report.follows_threads:
        table.notes.append(f"{program.name}: follows the control flow, and not each thread")
    if kept := marks.expected.keys() - found.keys():
        table.notes.append(f"{program.name}: known, and not reported: {named(kept)}")


def filled(
    table: Table, add: Callable[[Table, Program, Marks, Report], None], reports: Reports
) -> Table:
    for program, report in reports.items():
        marks = read_marks(program)
        if report:
            add(table, program, marks, report)
        else:
            table.add(program.name, marks.known)
    return table


def tabulate_ours(reports: Reports) -> Table:
    ours = Table(
        "table1",
        "Table 1: over-synchronization, known and found",
        [*ORIGINAL, "Known found", "Safe", "Weaker order only", "Unknown", "Paper"],
        len(ORIGINAL),
        notes=[PAPER_NOTE],
    )
    return filled(ours, add_ours, reports)


def tabulate_published(reports: Reports) -> Table:
    published = Table(
        "table1-paper-rules",
        "Table 1 under --rules paper, from traces of the small inputs",
        [*ORIGINAL, "Known found", "Needed fences flagged", "Paper"],
        len(ORIGINAL),
        notes=[PAPER_NOTE],
    )
    return filled(published, add_published, reports)


def published_setup(program: Program) -> Setup:
    """Only a trace follows each thread, as the original does, and machine code has none."""
    return RECORDED if program.closed else LEVELS["para"]


def table1(lab: Lab, programs: Sequence[Program]) -> list[Table]:
    workloads = [program for program in programs if program.is_workload]
    lab.measure(workloads, RECORDED)
    lab.run([Trial(program, published_setup(program)) for program in workloads])
    return [
        tabulate_ours({it: lab.report(it, RECORDED) for it in workloads}),
        tabulate_published({it: lab.report(it, published_setup(it)) for it in workloads}),
    ]

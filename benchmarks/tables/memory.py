"""Table 3: the tool's GPU memory over the application's."""

from collections.abc import Sequence

from tables.lab import RECORDED, Lab
from tables.programs import PAPER_NOTE, Program
from tables.report import Report
from tables.table import Table, ratio

ORIGINAL = ["Application", "Metadata", "Fence", "Sampling", "TraceFilter"]
MIB = 1 << 20


def tabulate(reports: dict[Program, Report | None]) -> Table:
    table = Table(
        "table3",
        "Table 3: the tool's GPU memory over the application's",
        [*ORIGINAL, "Total", "Application MiB", "Tool MiB"],
        len(ORIGINAL),
        notes=[
            "Metadata: shadow cells. Fence: counters. Sampling: the trace buffer. TraceFilter: the rest.",
            f"The paper's metadata alone is 3x. {PAPER_NOTE}",
        ],
    )
    for program, report in reports.items():
        if not report:
            table.add(program.name)
            continue
        costs = report.costs
        parts = [costs.cell_bytes, costs.counter_bytes, costs.trace_bytes]
        parts += [costs.tool_bytes - sum(parts), costs.tool_bytes]
        shares = (ratio(part, costs.application_bytes) for part in parts)
        table.add(program.name, *shares, costs.application_bytes / MIB, costs.tool_bytes / MIB)
    return table


def table3(lab: Lab, programs: Sequence[Program]) -> list[Table]:
    workloads = [program for program in programs if program.is_workload]
    lab.measure(workloads, RECORDED)
    return [tabulate({program: lab.report(program, RECORDED) for program in workloads})]

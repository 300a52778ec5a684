"""The parts of the tool's JSON report that the tables use."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tables.marks import Line

SCOPES = ("none", "block", "cluster", "gpu", "sys")


@dataclass(frozen=True)
class Advice:
    confidence: str
    scope: str
    order: str
    variant: int | None


@dataclass(frozen=True)
class Site:
    # Code without line information has its kernel and offset in place of the file and the line.
    line: Line
    kind: str
    scope: str
    order: str
    status: str
    advice: tuple[Advice, ...]

    def advised(self, *confidences: str) -> list[Advice]:
        return [advice for advice in self.advice if advice.confidence in confidences]

    def is_narrowed_by(self, advice: Advice) -> bool:
        return SCOPES.index(advice.scope) < SCOPES.index(self.scope)


@dataclass(frozen=True)
class Costs:
    detection_ms: float
    application_bytes: int
    tool_bytes: int
    cell_bytes: int
    counter_bytes: int
    trace_bytes: int


@dataclass(frozen=True)
class Report:
    sites: tuple[Site, ...]
    races: int
    # How many distinct kernels had a launch recorded, and how many launches of them were not.
    recorded_kernels: int
    unrecorded_launches: int
    costs: Costs
    # Whether the paper's advice comes from each thread's own accesses.
    follows_threads: bool = True


def read_site(site: dict[str, Any]) -> Site:
    file = site.get("file")
    line = (Path(file).name, site["line"]) if file else (site["kernel"], site["offset"])
    advice = tuple(
        Advice(each["confidence"], each["scope"], each["order"], each.get("variant"))
        for each in site.get("advice", [])
    )
    return Site(line, site["kind"], site["scope"], site["order"], site["status"], advice)


def unrecorded_launches(kernel: dict[str, Any]) -> int:
    """A launch that other work could run beside has a gap even if it was recorded."""
    in_gaps: int = sum(gap["launches"] for gap in kernel["gaps"])
    overlapping: int = sum(gap["launches"] for gap in kernel["gaps"] if gap["cause"] == "overlap")
    recorded: int = kernel["recorded_launches"]
    return in_gaps - min(overlapping, recorded)


def read_report(text: str) -> Report:
    report = json.loads(text)
    # A Python program may start other processes. The one that holds the data is the benchmark.
    costs = max((run["costs"] for run in report["runs"]), key=lambda c: c["application_bytes"])
    return Report(
        sites=tuple(map(read_site, report["sites"])),
        races=len(report["races"]),
        recorded_kernels=sum(kernel["recorded_launches"] > 0 for kernel in report["kernels"]),
        unrecorded_launches=sum(map(unrecorded_launches, report["kernels"])),
        costs=Costs(**{name: costs[name] for name in Costs.__annotations__}),
        follows_threads=not any("published rules" in it["text"] for it in report["notices"]),
    )

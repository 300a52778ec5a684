"""What each operation costs one warp: the figures behind src/core/analysis/solve/cost.rs."""

import json

from tables.lab import Lab
from tables.processes import Command, Failure, output_of
from tables.programs import BENCHMARKS
from tables.table import Table

SOURCE = BENCHMARKS / "cycles/one_warp.cu"
LEAST_ARCH = 90
RELAXED = "mbarrier relaxed.cluster, relaxed.cluster"
# Each is the first loop's cycles less the second's.
COSTS = {
    "a block fence": ("fence.sc.cta", "none"),
    "the order of an atomic at block scope": ("atom.acq_rel.cta", "atom.relaxed.cta"),
    "an acquire above block scope": ("fence.acquire.gpu", "none"),
    "a release at cluster or gpu scope": ("fence.release.gpu", "none"),
    "a release at sys scope": ("fence.release.sys", "none"),
    "a strong load above block scope": ("ld.relaxed.gpu", "ld.relaxed.cta"),
    "a proxy fence for the block's shared memory": ("fence.proxy.async.shared::cta", "none"),
    "a proxy fence for global memory": ("fence.proxy.async.global", "none"),
    "a proxy fence for the cluster's or all memory": ("fence.proxy.async", "none"),
    "an mbarrier's release at cluster scope": (
        "mbarrier release.cluster, relaxed.cluster",
        RELAXED,
    ),
    "an mbarrier's acquire at cluster scope": (
        "mbarrier relaxed.cluster, acquire.cluster",
        RELAXED,
    ),
    "the cluster barrier's release": (
        "barrier.cluster.arrive.release",
        "barrier.cluster.arrive.relaxed",
    ),
}


def build(lab: Lab) -> Command | None:
    if lab.compiler.arch < LEAST_ARCH:
        lab.say(f"cycles: needs sm_{LEAST_ARCH} or newer")
        return None
    return lab.compiler.compile(SOURCE, lab.out / "bin" / SOURCE.stem)


def tabulate(measured: dict[str, float]) -> list[Table]:
    loops = Table(
        "cycles",
        "One warp's cycles for a store, the operation and a load",
        ["Operation", "Cycles"],
    )
    for operation, count in measured.items():
        loops.add(operation, round(count))
    costs = Table(
        "cycles-costs",
        "The costs by which findings are ranked",
        ["Cost of", "Loop", "Less", "Cycles"],
    )
    for cost, (loop, less) in COSTS.items():
        costs.add(cost, loop, less, round(measured[loop] - measured[less]))
    return [loops, costs]


def cycles(lab: Lab) -> list[Table]:
    try:
        program = build(lab)
        return tabulate(json.loads(output_of(program))) if program else []
    except Failure as failure:
        lab.complain("cycles", failure)
        return []

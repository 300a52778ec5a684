"""Each way to touch global memory is recorded, or makes the verdict unknown."""

import re
from collections.abc import Iterator

from ..checks import (
    graded,
    holds_labels,
    no_wrong_advice_through_sass,
    trace_agrees_with_shadow,
)
from ..job import Job, Test, on, require
from ..program import Program, cuda

CLASSES_IN_A_WORD = 64


def stores(program: Program, job: Job) -> None:
    kernel = graded(program, job).recording.kernel("many_classes_neighbour")
    classes = kernel["graph"]["class_count"]
    require(classes > CLASSES_IN_A_WORD, f"the kernel has only {classes} classes")


def surfaces(program: Program, job: Job) -> None:
    for site in job.observe(program).report.sites_at(program.source, "__threadfence"):
        require(site["status"] == "unknown", f"a fence is {site['status']}")
        reason = " ".join(site["caveats"])
        require(re.search("surface|suld|sust", reason), f"the reason is {reason!r}")


def tests() -> Iterator[Test]:
    for name in ("stores", "loads", "atomics", "module_data"):
        program = cuda(f"accesses/{name}.cu")
        yield on(program, f"ptx/{name}", stores if name == "stores" else holds_labels)
        yield on(program, f"sass/{name}", no_wrong_advice_through_sass)
        yield on(program, f"trace/{name}", trace_agrees_with_shadow)
    program = cuda("accesses/surfaces.cu")
    yield on(program, "ptx/surfaces", surfaces)
    yield on(program, "sass/surfaces", no_wrong_advice_through_sass)

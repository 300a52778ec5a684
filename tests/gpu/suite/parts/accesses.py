"""Each way to touch global memory is recorded, or makes the verdict unknown."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

from ..checks import (
    graded,
    holds_labels,
    no_wrong_advice_through_sass,
    trace_agrees_with_shadow,
)
from ..job import Job, Test, on, require
from ..program import Program, cuda
from ..results import Json

CLASSES_IN_A_WORD = 64
WORDS_IN_A_LINE = 32


def stores(program: Program, job: Job) -> None:
    kernel = graded(program, job).recording.kernel("many_classes_neighbour")
    classes = kernel["graph"]["class_count"]
    require(classes > CLASSES_IN_A_WORD, f"the kernel has only {classes} classes")


def surfaces(program: Program, job: Job) -> None:
    for site in job.observe(program).report.sites_at(program.source, "__threadfence"):
        require(site["status"] == "unknown", f"a fence is {site['status']}")
        reason = " ".join(site["caveats"])
        require(re.search("surface|suld|sust", reason), f"the reason is {reason!r}")


def facts_by_kernel(program: Program, job: Job, *options: str) -> dict[str, Json]:
    recording = job.observe(program, *options, tag=f".{options[-1]}").recording
    require(not recording.gaps, f"{options}: there are gaps: {recording.gaps}")
    facts = {kernel["name"]: kernel["facts"][0] for kernel in recording.kernels}
    require(not any(it["coarse"] for it in facts.values()), f"{options}: some facts are coarse")
    return facts


def words_by_level(groups: list[Json]) -> Counter[str]:
    return sum((Counter({group["level"]: group["words"]}) for group in groups), Counter())


def words_by_classes(groups: list[Json]) -> list[tuple[str, list[int], int]]:
    return sorted((group["level"], group["classes"], group["words"]) for group in groups)


def same_as_a_trace(recorder: str, program: Program, job: Job) -> None:
    """A trace has hooks of its own, so this takes two runs. Machine code has classes of its own."""
    traced = facts_by_kernel(program, job, "--level", "para")
    recorded = facts_by_kernel(program, job, "--recorder", recorder)
    require(traced and traced.keys() == recorded.keys(), "other kernels were recorded")
    summary = words_by_level if recorder == "sass" else words_by_classes
    for name, facts in recorded.items():
        # A trace also has the loads from read-only memory that the recorder skips.
        skipped = set(facts["quiet"] if recorder == "ptx" else ())
        got, wanted = (
            summary([group for group in it["groups"] if not skipped.issuperset(group["classes"])])
            for it in (facts, traced[name])
        )
        require(wanted and got == wanted, f"{name}: {got} against the trace's {wanted}"[:2000])


def mere_readers(program: Program, job: Job) -> None:
    """The second launch rightly reads by lines, the third wrongly, and the fourth by words again."""
    facts = job.observe(program, "--recorder", "sass").recording.kernel("pass_on")["facts"]
    launches = {it["coarse"]: it["launches"] for it in facts}
    require(launches == {False: 3, True: 1}, f"by whether they are coarse, launches are {launches}")
    exact = next(it["groups"] for it in facts if not it["coarse"])
    stored, read = sorted(group["words"] for group in exact)
    require(read == stored * WORDS_IN_A_LINE, f"{read} words were read, and {stored} stored")
    require({group["level"] for group in exact} == {"block"}, f"the groups are {exact}")


def tests() -> Iterator[Test]:
    for name in ("stores", "loads", "atomics", "module_data"):
        program = cuda(f"accesses/{name}.cu")
        yield on(program, f"ptx/{name}", stores if name == "stores" else holds_labels)
        yield on(program, f"sass/{name}", no_wrong_advice_through_sass)
        yield on(program, f"trace/{name}", trace_agrees_with_shadow)
    # With blocks of whole warps the recorder expects lines, and otherwise words too.
    for recorder, threads in (("ptx", "128"), ("ptx", "144"), ("sass", "144")):
        program = cuda("accesses/shapes.cu").given(threads)
        yield on(program, f"{recorder}/shapes-{threads}", partial(same_as_a_trace, recorder))
    yield on(cuda("accesses/readers.cu"), "sass/readers", mere_readers)
    program = cuda("accesses/surfaces.cu")
    yield on(program, "ptx/surfaces", surfaces)
    yield on(program, "sass/surfaces", no_wrong_advice_through_sass)

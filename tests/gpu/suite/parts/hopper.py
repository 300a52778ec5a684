"""Advice for Hopper's synchronization: what the patched cases gain, and other people's pipelines."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..job import Job, Test, Words, on, require
from ..program import DEFAULT_FLAGS, Program, cuda, python
from .cases import HOPPER_CASES, case

# A patched case may take this many times as long as its right form.
SLOWEST = 1.1
KINDS = {"mbarrier-arrive", "mbarrier-wait", "proxy-fence"}


def patched(source: Path, job: Job) -> Program:
    recording = job.file_of(f"cases:default/{source.stem}", ".sarec")
    patch: Words = [job.tool, "patch", "--include", "review", recording]
    diff = job.execute(patch, cwd=source.parent).expect().stdout
    job.file(".diff").write_text(diff)
    for file in (source, *source.parent.glob("*.cuh")):
        shutil.copy(file, job.folder)
    if diff:
        job.execute(["git", "apply", job.file(".diff")]).expect()
    return case(job.folder / source.name)


def patch_holds(source: Path, job: Job) -> None:
    job.observe(patched(source, job), "--fail-on", "race")


def median_us(program: Program, job: Job) -> float:
    found = re.search(r"median ([\d.]+) us", job.launch(program.given("time")).stderr)
    require(found, "it printed no time")
    return float(found[1]) if found else 0


def compare_times(source: Path, job: Job) -> None:
    forms = (case(source), case(source, (*DEFAULT_FLAGS, "-DFIXED")), patched(source, job))
    written, fixed, edited = (median_us(form, job) for form in forms)
    late = "" if edited <= SLOWEST * fixed else ", which is too slow"
    job.remarks.append(f"{written} us as written, {fixed} by hand, {edited} patched{late}")


def verifies(program: Program, job: Job) -> None:
    result = job.file(".json")
    options: Words = ["--include", "review", "--all", "--runs", "3", "--json", result]
    job.execute([job.tool, "verify", *options, "--", *job.command(program)], of=program).expect()
    (experiment,) = json.loads(result.read_text())["experiments"]
    require(not experiment["mismatch"], "the outputs differ")
    require(all(it.get("speedup") for it in experiment["kernels"]), "a kernel was not timed")
    job.remarks += [
        *experiment["changes"],
        *(f"{it['verdict']}, {it['speedup']}" for it in experiment["kernels"]),
    ]


def judges_each_line(program: Program, job: Job) -> None:
    report = job.observe(program, "--fail-on", "race").report
    sites = [site for site in report.sites if site["kind"] in KINDS and site["file"]]
    require({site["kind"] for site in sites} == KINDS, "some kinds of operation are not listed")
    require(all(site["status"] != "unknown" for site in sites), "an operation is unknown")
    job.remarks.append(", ".join(f"{site['kind']} {site['status']}" for site in sites))


def tests() -> Iterator[Test]:
    for source in HOPPER_CASES:
        text, name = source.read_text(), source.stem
        if "~ race" in text:
            continue
        yield Test(f"patch/{name}", partial(patch_holds, source), after=[f"cases:default/{name}"])
        if "run(argv" in text:
            after = [f"hopper:patch/{name}"]
            yield Test(f"time/{name}", partial(compare_times, source), after=after, alone=True)
            yield on(case(source), f"verify/{name}", verifies, alone=True)
    yield on(python("hopper/triton_product.py"), "triton", judges_each_line)
    if headers := os.environ.get("CUTLASS_INCLUDE"):
        flags = (*DEFAULT_FLAGS, "-DNDEBUG", "--expt-relaxed-constexpr", f"-I{headers}")
        yield on(cuda("hopper/cutlass_gemm.cu", flags), "cutlass", judges_each_line)

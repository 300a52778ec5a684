"""Python programs run unmodified, and give the same results as without the tool."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace

from ..checks import graded, holds_labels
from ..job import Job, Test, on, require
from ..program import PROGRAMS, Program, python, torchrun
from ..results import is_narrowed, safe_scope

# Gradients are summed by atomics, in an order that varies from run to run.
TRAINING_TOLERANCE = 1e-4


def same_without_the_tool(program: Program, tolerance: float, job: Job) -> None:
    recorded = json.loads(job.results())
    job.launch(program)
    native = json.loads(job.results(tag=".native"))
    for got, want in zip(recorded, native, strict=True):
        require(math.isclose(got, want, rel_tol=tolerance), f"{got}, natively {want}")


def matrix_products(program: Program, job: Job) -> None:
    graded(program, job)
    same_without_the_tool(program, 0, job)


def training(program: Program, job: Job) -> None:
    observed = job.observe(program)
    same_without_the_tool(program, TRAINING_TOLERANCE, job)
    compiled = [k for k in observed.recording.kernels if k["name"].startswith("triton_")]
    require(any(kernel["facts"] for kernel in compiled), "no compiled kernel was recorded")


def fences_narrowed(program: Program, job: Job) -> None:
    sites = job.observe(program).report.sites
    scopes = [safe_scope(site) for site in sites if site["kind"] == "fence"]
    require(scopes == ["block"] * 2, f"the fences' scopes are {scopes}")


def ranks_merge(program: Program, job: Job) -> None:
    folder = job.folder / "recordings"
    job.launch(program, [job.tool, "run", "--record", f"{folder}/", "--"])
    files = sorted(folder.glob("*.sarec"))
    alone = [job.report(file, tag=f".{n}").sites_in(program.source) for n, file in enumerate(files)]
    narrowed = sorted(is_narrowed(site) for sites in alone for site in sites)
    require(narrowed == [False, True], f"each rank alone is narrowed: {narrowed}")
    job.report(folder).hold_to_labels(program.source)


def tests() -> Iterator[Test]:
    yield on(python("python/transformer.py"), "transformer", training)
    yield on(python("python/triton_matmul.py"), "triton-matmul", matrix_products)

    labels = PROGRAMS / "lock_kernel.cu"
    extension = replace(python("python/inline_extension.py"), source=labels)
    cupy = replace(python("python/cupy_kernel.py"), source=labels)
    yield on(extension, "load-inline", holds_labels)
    yield on(cupy.given("-lineinfo"), "cupy-lineinfo", holds_labels)
    yield on(cupy, "cupy-sass", fences_narrowed)

    yield on(torchrun(python("python/ranks.py"), 2), "torchrun", ranks_merge)

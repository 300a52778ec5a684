"""Training jobs keep their results, and nearly all their kernels are recorded and judged."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace

from ..job import Job, Test, on, require
from ..program import Program, python, torchrun
from ..results import Recording, recorded_launches

# Gradients are summed by atomics in an order that varies, and libraries choose kernels by timing them.
TOLERANCE = 2e-2
LEAST_RECORDED, MOST_UNKNOWN = 0.95, 0.05
LIMIT_S = 240


def keeps_its_result(program: Program, job: Job) -> None:
    job.launch(program, [job.tool, "run", "--record", f"{job.file('.recordings')}/", "--"])
    recorded = json.loads(job.results())
    job.launch(program)
    native = json.loads(job.results(tag=".native"))
    for got, want in zip(recorded, native, strict=True):
        require(math.isclose(got, want, rel_tol=TOLERANCE), f"{got}, natively {want}")


def is_covered(program: Program, job: Job) -> None:
    keeps_its_result(program, job)
    folder = job.file(".recordings")
    kernels = [k for path in folder.glob("*.sarec") for k in Recording(path).kernels]
    launched = [k for k in kernels if k["facts"] or any(gap["launches"] for gap in k["gaps"])]
    names = {kernel["name"] for kernel in launched}
    recorded = {kernel["name"] for kernel in launched if recorded_launches(kernel)}
    report = job.report(folder)
    sites = [site for site in report.sites if site["kind"] != "proxy-fence"]
    unknown = [site for site in sites if site["status"] == "unknown"]
    job.remarks.append(
        f"{len(recorded)} of {len(names)} kernels recorded, "
        f"{len(unknown)} of {len(sites)} operations unknown"
    )
    require(names and len(recorded) >= LEAST_RECORDED * len(names), "too few are recorded")
    require(len(unknown) < MOST_UNKNOWN * len(sites), "too many are unknown")


def tests() -> Iterator[Test]:
    llama, resnet = python("jobs/llama.py"), python("jobs/resnet.py")
    parallel = python("jobs/data_parallel.py")
    programs = {
        **{f"llama-{mode}": llama.given(mode) for mode in ("eager", "compile", "graphs")},
        **{name: resnet.given(name) for name in ("resnet18", "resnet50")},
        "jax": python("jobs/jax_step.py"),
        "cupy": python("jobs/cupy_statistics.py"),
        "nccl-one-rank": torchrun(parallel, 1),
        "nccl-two-ranks": torchrun(parallel, 2),
    }
    for name, program in programs.items():
        yield on(replace(program, limit_s=LIMIT_S), name, is_covered)

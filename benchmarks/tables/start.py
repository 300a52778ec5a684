"""How long a first run takes with nothing in any cache, and how long a second."""

import importlib.util
import json
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tables.lab import Lab
from tables.processes import Command, Failure, output_of
from tables.programs import BENCHMARKS, ROOT, Program
from tables.table import Table

# Those with the largest kernels.
PROGRAMS = ("cub_scan", "cub_sort", "cutlass_split_k", "cutlass_stream_k")
SOURCES = (ROOT / "tests/cases/large/many_barriers.cu", BENCHMARKS / "start/many_kernels.cu")
JOBS = ROOT / "tests/gpu/programs/jobs"
# By name: the package that it needs, its script and its argument.
TRAINING = {
    "Llama": ("transformers", "llama.py", "eager"),
    "ResNet-50": ("timm", "resnet.py", "resnet50"),
}


@dataclass(frozen=True)
class Start:
    name: str
    command: Command


def seconds(command: Command, folder: Path) -> float:
    """Of the first step if the program tells that, and else of the whole command."""
    caches = [f"{name}={folder / name}" for name in ("CUDA_CACHE_PATH", "XDG_CACHE_HOME")]
    start = time.monotonic()
    output_of(["env", *caches, *command], cwd=folder)
    told = folder / "first_step_s"
    return float(told.read_text()) if told.exists() else time.monotonic() - start


def measure(lab: Lab, it: Start) -> tuple[float | int | None, ...]:
    lab.say(f"starting {it.name}")
    with tempfile.TemporaryDirectory() as native, tempfile.TemporaryDirectory() as recorded:
        report = Path(recorded, "report.json")
        command = [str(lab.tool), "run", "--json", report, "--", *it.command]
        try:
            times = [seconds(it.command, Path(native))]
            times += [seconds(command, Path(recorded)) for _ in ("cold", "warm")]
        except Failure as failure:
            lab.complain(it.name, failure)
            return ()
        kernels = json.loads(report.read_text())["kernels"]
    return *times, sum(kernel["recorded_launches"] > 0 for kernel in kernels), len(kernels)


def build(lab: Lab) -> list[Start]:
    def one(source: Path) -> Start:
        binary = lab.out / "bin" / source.stem
        return Start(source.stem, lab.compiler.compile(source, binary))

    return lab.for_each(SOURCES, one)


def start(lab: Lab, programs: Sequence[Program]) -> list[Table]:
    table = Table(
        "start",
        "Seconds for a short run, or for a training job's first step",
        ["Program", "Native", "Cold caches", "Second run", "Kernels recorded", "Of"],
    )
    built = [p for p in programs if p.name in PROGRAMS and (p, None) in lab.commands]
    for it in [Start(p.name, lab.commands[p, None]) for p in built] + build(lab):
        table.add(it.name, *measure(lab, it))
    jobs = []
    for name, (package, script, argument) in TRAINING.items():
        if importlib.util.find_spec(package):
            jobs.append(Start(name, [sys.executable, JOBS / script, argument]))
        else:
            lab.say(f"{name}: needs {package}")
    # Side by side, as their imports take longer than their steps.
    for it, figures in zip(jobs, lab.for_each(jobs, lambda it: measure(lab, it)), strict=True):
        table.add(it.name, *figures)
    return [table]

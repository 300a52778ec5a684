"""Builds the tool and the programs. A program is rebuilt only if its sources or flags changed."""

import hashlib
import importlib.util
import json
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tables.marks import sources
from tables.processes import Command, Failure, output_of
from tables.programs import ROOT, Program


class Unavailable(Failure):
    """This machine lacks what the program needs, which is no fault of the program or the tool."""


def build_tool() -> Path:
    command = ["cargo", "build", "--release", "--locked", "--bin", "scope-advice"]
    messages = output_of([*command, "--message-format=json-render-diagnostics"], cwd=ROOT)
    built = [json.loads(line).get("executable") for line in messages.splitlines()]
    return Path(next(filter(None, built)))


def first_gpu() -> tuple[str, int]:
    """Its name, and 90 for compute capability 9.0."""
    listed = output_of(["nvidia-smi", "--query-gpu=name,compute_cap", "--format=csv,noheader"])
    name, capability = listed.splitlines()[0].rsplit(",", 1)
    return name, int(capability.replace(".", ""))


def cublas_flags() -> list[str]:
    """From the toolkit that nvcc belongs to, or else from NVIDIA's Python package."""
    nvcc = shutil.which("nvcc")
    homes = [Path(nvcc).resolve().parent.parent] if nvcc else []
    homes += [Path(folder, "nvidia/cu13") for folder in sys.path if folder]
    for home in homes:
        libraries = sorted(home.glob("lib*/libcublas.so*"))
        if libraries and (home / "include/cublas_v2.h").exists():
            folder = libraries[0].parent
            # Last among the headers, so that the package does not shadow the toolkit's own.
            include = f"-Xcompiler=-idirafter,{home / 'include'}"
            return [
                include,
                f"-L{folder}",
                f"-l:{libraries[0].name}",
                f"-Xlinker=-rpath={folder}",
            ]
    raise Unavailable("needs cuBLAS, from the CUDA toolkit or `pip install nvidia-cublas`")


def cutlass_flags() -> list[str]:
    """From `CUTLASS_INCLUDE`, or else from NVIDIA's Python package."""
    folders = [Path(folder, "cutlass_library/source/include") for folder in sys.path if folder]
    if chosen := os.environ.get("CUTLASS_INCLUDE"):
        folders = [Path(chosen)]
    for folder in folders:
        if (folder / "cutlass").is_dir():
            return [f"-isystem={folder}", "--expt-relaxed-constexpr"]
    raise Unavailable("needs CUTLASS's headers: `pip install nvidia-cutlass`, or CUTLASS_INCLUDE")


@dataclass(frozen=True)
class Compiler:
    arch: int
    warnings_fail: bool = False

    def build(self, program: Program, source: Path, binary: Path) -> Command:
        """Returns the command that runs `source`, which is the program's own or a patched copy."""
        if self.arch < program.least_arch:
            raise Unavailable(f"needs sm_{program.least_arch} or newer")
        if program.is_python:
            if not all(map(importlib.util.find_spec, ("torch", "triton"))):
                raise Unavailable("needs PyTorch and Triton")
            return [sys.executable, source]
        libraries = cublas_flags() if program.closed else []
        libraries += cutlass_flags() if program.needs_cutlass else []
        return self.compile(source, binary, libraries)

    def compile(self, source: Path, binary: Path, libraries: Sequence[str] = ()) -> Command:
        flags = [
            "-O3",
            "-std=c++17",
            "-lineinfo",
            "--extended-lambda",
            f"-arch=sm_{self.arch}",
        ]
        if self.warnings_fail:
            flags += ["-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra,-Werror"]
        command = ["nvcc", str(source), "-o", str(binary), *flags, *libraries]
        inputs = [output_of(["nvcc", "--version"]), *command]
        inputs += [path.read_text() for path in sources(source)]
        digest = hashlib.sha256("\0".join(inputs).encode()).hexdigest()
        stamp = binary.with_name(f"{binary.name}.sha256")
        if not (binary.exists() and stamp.exists() and stamp.read_text() == digest):
            binary.parent.mkdir(parents=True, exist_ok=True)
            stamp.unlink(missing_ok=True)
            output_of(command)
            stamp.write_text(digest)
        return [binary]

"""Test programs, and a parallel nvcc that keeps what it has built."""

import hashlib
import os
import re
import runpy
import subprocess
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]
CASES = REPOSITORY / "tests/cases"
PROGRAMS = REPOSITORY / "tests/gpu/programs"
GRADER = runpy.run_path(str(CASES / "grade.py"))

DEFAULT_FLAGS = ("-O3", "-arch=sm_90a", "-lineinfo")
CUBIN_FLAGS = ("-O3", "-lineinfo", "-gencode", "arch=compute_90a,code=sm_90a")
DEBUG_FLAGS = ("-G", "-arch=sm_90a")
ARCH_SPECIFIC = re.compile(r"__CUDA_ARCH_(FEAT|SPECIFIC|FAMILY)")


class Failure(Exception):
    """A test did not hold. The text says how."""


@dataclass(frozen=True)
class Binary:
    """What nvcc makes of one source file. `flags` may name further files."""

    source: Path
    flags: tuple[str, ...] = DEFAULT_FLAGS


@dataclass(frozen=True)
class Program:
    """A command that checks its own results and prints `ok`."""

    command: tuple["str | Binary", ...]
    # The file whose labels describe the report.
    source: Path
    status: int = 0
    limit_s: float = 30

    @property
    def binaries(self) -> list[Binary]:
        return [word for word in self.command if isinstance(word, Binary)]

    @property
    def is_python(self) -> bool:
        return self.command[0] == "python3"

    def given(self, *arguments: "str | Binary") -> "Program":
        return replace(self, command=(*self.command, *arguments))


def cuda(source: str | Path, flags: tuple[str, ...] = DEFAULT_FLAGS) -> Program:
    path = PROGRAMS / source
    return Program((Binary(path, flags),), path)


def python(source: str | Path) -> Program:
    path = PROGRAMS / source
    return Program(("python3", str(path)), path, limit_s=120)


def torchrun(program: Program, ranks: int) -> Program:
    launcher = ("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")
    command = ("python3", *launcher, f"--nproc-per-node={ranks}", str(program.source))
    return replace(program, command=command)


def _make_driver_stub(folder: Path) -> None:
    """A libcuda to link against, as the machine may have no driver."""
    folder.mkdir(parents=True, exist_ok=True)
    source = folder / "stub.c"
    source.write_text("#include <cuda.h>\n")
    header = subprocess.check_output(["nvcc", "-E", source], text=True)
    names = sorted(set(re.findall(r"CUresult\s+(cu\w+)\s*\(", header)))
    source.write_text("".join(f"void {name}(void) {{}}\n" for name in names))
    shared = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"]
    subprocess.check_call(["cc", *shared, source, "-o", folder / "libcuda.so"])


def _headers() -> list[Path]:
    return sorted([*CASES.rglob("*.cuh"), *CASES.glob("*/parts/*"), *PROGRAMS.rglob("*.cuh")])


def _for_checking(binary: Binary) -> Binary:
    """Flags that find the same errors sooner.

    nvcc's `-O` is for the host alone. And `-arch=sm_90a` compiles twice, also for plain sm_90, which
    accepts less. That one is enough unless the source tells the two apart.
    """
    sooner = {"-O3": "-O0"}
    if not any(map(ARCH_SPECIFIC.search, map(Path.read_text, [binary.source, *_headers()]))):
        sooner["-arch=sm_90a"] = "-arch=sm_90"
    return replace(binary, flags=tuple(sooner.get(flag, flag) for flag in binary.flags))


class Builder:
    """Builds each binary once, in the order in which they are first asked for."""

    def __init__(self, cache: Path, checked_as: dict[Binary, Binary] | None = None) -> None:
        """With `checked_as`, nothing will run, and those binaries' stand-ins are built for them."""
        self._cache = cache
        self._checked_as = checked_as
        self._pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        self._started: dict[Binary, Future[Path]] = {}
        self._lock = threading.Lock()
        version = subprocess.check_output(["nvcc", "--version"])
        self._common = version + b"".join(path.read_bytes() for path in _headers())
        self._stubs = cache / f"stubs-{hashlib.sha256(version).hexdigest()[:16]}"
        if not (self._stubs / "libcuda.so").exists():
            _make_driver_stub(self._stubs)

    def start(self, binary: Binary) -> Future[Path]:
        if self._checked_as is not None:
            binary = _for_checking(self._checked_as.get(binary, binary))
        with self._lock:
            if binary not in self._started:
                self._started[binary] = self._pool.submit(self._build, binary)
            return self._started[binary]

    def stop(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _build(self, binary: Binary) -> Path:
        sources = [binary.source, *(Path(f) for f in binary.flags if f.endswith(".cu"))]
        text = b"".join(source.read_bytes() for source in sources)
        key = hashlib.sha256(self._common + repr(binary).encode() + text).hexdigest()
        output = self._cache / key[:16] / binary.source.stem
        if output.exists():
            return output
        output.parent.mkdir(parents=True, exist_ok=True)
        partial = output.with_suffix(f".{os.getpid()}")
        flags = ["-std=c++17", f"-I{CASES}", f"-I{PROGRAMS}", *binary.flags]
        flags += [f"-L{self._stubs}", "-lcuda"]
        # The programs that are already on the GPU get the processor first.
        command = ["nice", *GRADER["build_command"](binary.source, partial, flags)]
        done = subprocess.run(
            command, cwd=binary.source.parent, capture_output=True, text=True, check=False
        )
        if done.returncode or done.stderr:
            raise Failure(f"nvcc on {binary.source.name}: {done.stderr[-1500:]}")
        partial.rename(output)
        return output

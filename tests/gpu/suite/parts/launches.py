"""Each way to load and launch a kernel. The programs check their own results."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..checks import graded, holds_labels, no_wrong_advice, no_wrong_advice_through_sass
from ..job import Job, Test, on, require
from ..program import CASES, DEFAULT_FLAGS, PROGRAMS, Binary, Program, cuda
from ..results import Recording, recorded_launches


def records(kernel: str, launches: int, program: Program, job: Job) -> None:
    recorded = recorded_launches(graded(program, job).recording.kernel(kernel))
    require(recorded == launches, f"{recorded} of {launches} launches were recorded")


def lists_every_fence(program: Program, job: Job) -> None:
    listed = {site["line"] for site in graded(program, job).report.sites_in(program.source)}
    for number, line in enumerate(program.source.read_text().splitlines(), 1):
        require("__threadfence" not in line or number in listed, f"no site at line {number}")


def linked_kernels(program: Program, job: Job) -> None:
    lists_every_fence(program, job)
    kernel = Recording(job.file(".sarec")).kernel("calls_other_file")
    require(recorded_launches(kernel) == 1, f"the caller's gaps are {kernel['gaps']}")


def copies_share_variables(program: Program, job: Job) -> None:
    recording = job.observe(program, "--recorder", "sass").recording
    counts = [recorded_launches(recording.kernel(f"on_{it}")) for it in ("variables", "constants")]
    require(counts == [3, 0], f"{counts} launches were recorded: {recording.gaps}")


def profiler_range(program: Program, job: Job) -> None:
    kernels = graded(program, job, "--profile-from-start", "off").recording.kernels
    counts = sorted(map(recorded_launches, kernels))
    require(counts in ([1, 1], [0, 1, 1]), f"the kernels' recorded launches are {counts}")


def loading(host: str, *binaries: Binary) -> Program:
    """A program whose kernels, and so its labels, are in the files that it is given."""
    return replace(cuda(host).given(*binaries), source=binaries[0].source)


def tests(prebuilt: Path | None) -> Iterator[Test]:
    for name in ("grids", "streams", "graphs", "memory_kinds"):
        yield on(cuda(f"launches/{name}.cu"), name, holds_labels)
    for name in ("grids", "streams", "graphs", "asynchronous", "contexts"):
        yield on(cuda(f"launches/{name}.cu"), f"sass/{name}", no_wrong_advice_through_sass)
    for name, kernel, launches in (
        ("asynchronous", "seen_before", 101),
        ("contexts", "count", 6),
        ("fork", "count", 3),
        ("threads", "into_one_stream", 240),
    ):
        yield on(cuda(f"launches/{name}.cu"), name, partial(records, kernel, launches))

    flags = (*DEFAULT_FLAGS, "--default-stream=per-thread")
    yield on(cuda("launches/threads.cu", flags), "per-thread-streams", holds_labels)

    callee = str(PROGRAMS / "launches/linked_callee.cu")
    linked = cuda("launches/linked.cu", (*DEFAULT_FLAGS, "-rdc=true", callee))
    parent = cuda("launches/plain_parent.cu", (*DEFAULT_FLAGS, "-rdc=true", "-lcudadevrt"))
    yield on(parent, "plain-parent", holds_labels)
    yield on(parent, "sass/plain-parent", no_wrong_advice_through_sass)
    yield on(cuda("launches/token_server.cu"), "token-server", no_wrong_advice)
    yield on(linked, "linked", linked_kernels)
    yield on(cuda("launches/graph_variables.cu"), "sass/graph-variables", copies_share_variables)
    yield on(cuda("launches/profiler_range.cu"), "profiler-range", profiler_range)

    for kind in ("ptx", "cubin", "fatbin"):
        image = Binary(PROGRAMS / "lock_kernel.cu", (*DEFAULT_FLAGS, f"-{kind}"))
        check = partial(records, "count_under_locks", 8)
        yield on(loading("launches/driver.cu", image), f"driver-{kind}", check)

    library = (*DEFAULT_FLAGS, "-shared", "-Xcompiler=-fPIC,-fno-gnu-unique")
    private = Binary(PROGRAMS / "launches/plugin.cu", library)
    sharing = Binary(private.source, (*library, "-DSHARES"))
    plugins = loading("launches/plugin_host.cu", private, sharing, private)
    yield on(plugins, "dlopen", holds_labels)

    # Each is named CASE-BUILD.
    for path in sorted(prebuilt.glob("*-cuda*")) if prebuilt else []:
        source = CASES / f"{path.name.partition('-')[0]}.cu"
        program = Program((str(path.resolve()),), source)
        yield on(program, f"prebuilt/{path.name}", holds_labels)

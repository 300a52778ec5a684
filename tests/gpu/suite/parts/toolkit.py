"""Programs from `build-newest-toolkit` get the advice that they get from the installed toolkit."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..checks import graded, holds_labels
from ..job import Job, Test, on, require
from ..program import CASES, PROGRAMS, Program, cuda
from ..results import Report

# Of the tensor in tma_own_tile.cu, and of its output.
TILE_WORDS = 64 * 128


def verdicts(report: Report, source: Path) -> set[str]:
    """A set, because compilers differ in how many copies of a line they make."""
    return {
        f"{site['line']}: {site['kind']} {site.get('scope')} is {site['status']}"
        + "".join(
            f", {entry['confidence']} {entry['scope']} {entry.get('order')}"
            for entry in site.get("advice", [])
        )
        for site in report.sites_in(source)
    }


def same_advice(newest: Program, installed: Program, job: Job) -> None:
    got = verdicts(graded(newest, job).report, newest.source)
    wanted = verdicts(graded(installed, job).report, newest.source)
    require(got, "the report lists no site")
    require(got == wanted, f"newest: {sorted(got - wanted)}\ninstalled: {sorted(wanted - got)}")


def tma_loads_are_seen(library: Path, program: Program, job: Job) -> None:
    """Each block loads one tile, and only its store is left unseen."""
    observed = job.observe(program, "--recorder", "sass", env={"SCOPE_ADVICE_SANITIZER": library})
    observed.report.hold_to_labels(program.source, only_wrong_advice=True)
    (facts,) = observed.recording.kernel("relay")["facts"]
    tiles = [group for group in facts["groups"] if group["words"] == TILE_WORDS]
    require(len(facts["unseen"]) == 1 and len(tiles) == 2, f"the facts are {facts}")


def tests(prebuilt: Path | None) -> Iterator[Test]:
    yield on(cuda("launches/host_functions.cu"), "host-functions", holds_labels)
    if prebuilt and (library := prebuilt / "newest/lib/libsanitizer-public.so").exists():
        check_loads = partial(tma_loads_are_seen, library.resolve())
        yield on(cuda(CASES / "tma_own_tile.cu"), "newest/tma-loads", check_loads)
    # Each is named SOURCE-BUILD.
    for path in sorted(prebuilt.glob("newest/*-*")) if prebuilt else []:
        name = f"{path.name.partition('-')[0]}.cu"
        source = CASES / name if (CASES / name).exists() else PROGRAMS / "launches" / name
        newest, installed = Program((str(path.resolve()),), source), cuda(source)
        check = partial(same_advice, newest, installed)
        yield Test(f"newest/{path.name}", check, [newest, installed])

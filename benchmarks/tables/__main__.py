"""The command line of benchmarks/run.sh."""

import argparse
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

from tables import cycles, findings, gains, growth, inspection, levels, memory, speed, start, tuning
from tables.build import Compiler, build_tool, first_gpu
from tables.lab import Lab
from tables.processes import Failure
from tables.programs import BENCHMARKS, ROOT, select
from tables.table import Table

# In the order in which they run: `speed` must come first to warm the cache that it speaks of.
DEFAULT_PARTS = (
    "speed",
    "table1",
    "table2",
    "table3",
    "figure11",
    "scaling",
    "start",
    "growth",
    "inspect",
    "cycles",
    "tune",
)
PARTS_WITHOUT_TOOL = ("build", "native", "cycles")
# These have a program of their own.
PARTS_WITHOUT_WORKLOADS = {"growth", "inspect", "cycles"}
SKIPPABLE = ("warm-up", "sass", "memcheck", "ncu")


def words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def architecture(text: str) -> int:
    return int(text.removeprefix("sm_").replace(".", ""))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benchmarks/run.sh",
        description="Builds the benchmarks and writes their tables, as text and as CSV.",
    )
    add = parser.add_argument
    add(
        "parts",
        nargs="*",
        metavar="PART",
        help=f"{', '.join(DEFAULT_PARTS)} (default: all these); "
        "build, which only compiles and needs no GPU; native, which times without the tool",
    )
    add(
        "--tool",
        type=Path,
        help="the scope-advice to use (default: build it with cargo)",
    )
    add(
        "--only",
        default="workloads,cost",
        metavar="NAMES",
        help="such as locked_product,streaming or cost",
    )
    add(
        "--skip",
        type=words,
        default=[],
        metavar="STEPS",
        help=f"any of {','.join(SKIPPABLE)}",
    )
    add(
        "--out",
        type=Path,
        default=BENCHMARKS / "results",
        help="default: benchmarks/results",
    )
    add("--refresh-patches", action="store_true", help="copy table2's diffs to patches/")
    add("--arch", type=architecture, help="such as 90 or sm_90 (default: the first GPU's)")
    add(
        "--jobs",
        type=int,
        default=min(os.cpu_count() or 1, 16),
        help="processes at a time",
    )
    add(
        "--limit",
        type=float,
        default=30,
        metavar="SECONDS",
        help="for one program's kernels",
    )
    add("--warnings-fail", action="store_true", help="take compiler warnings as errors")
    options = parser.parse_intermixed_args()
    options.parts = options.parts or DEFAULT_PARTS
    for given, known in (
        (options.parts, DEFAULT_PARTS + PARTS_WITHOUT_TOOL),
        (options.skip, SKIPPABLE),
    ):
        if unknown := set(given) - set(known):
            parser.error(f"{min(unknown)!r} is not one of {', '.join(known)}")
    if options.jobs < 1 or options.limit <= 0:
        parser.error("--jobs and --limit must be above 0")
    if options.refresh_patches and "table2" not in options.parts:
        parser.error("--refresh-patches needs the part table2")
    if options.tool and not (options.tool.is_file() and os.access(options.tool, os.X_OK)):
        parser.error(f"--tool {options.tool} is not a program")
    try:
        options.programs = select(options.only)
    except ValueError as error:
        parser.error(str(error))
    return options


def open_lab(options: argparse.Namespace) -> Lab:
    arch = options.arch
    if not set(options.parts) <= {"build", "inspect"} or not arch:
        try:
            name, own_arch = first_gpu()
        except Failure as failure:
            raise Failure(f"found no GPU ({failure}); `build --arch 90` needs none") from failure
        print(f"GPU: {name}\n", flush=True)
        arch = arch or own_arch
    tool = options.tool and options.tool.resolve()
    lab = Lab(
        options.out.resolve(),
        Compiler(arch, options.warnings_fail),
        tool,
        options.jobs,
        options.limit,
    )
    lab.out.mkdir(parents=True, exist_ok=True)
    if not tool and set(options.parts) - set(PARTS_WITHOUT_TOOL):
        lab.say("building scope-advice")
        lab.tool = build_tool()
    return lab


def main() -> int:
    options = parse_options()
    # The benchmarks have process groups of their own, so they must be stopped on the way out.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    lab, programs = open_lab(options), options.programs
    if all(part.startswith(("table", "figure", "tune")) for part in options.parts):
        programs = [program for program in programs if program.is_workload]
    elif set(options.parts) == {"scaling"}:
        programs = [program for program in programs if not program.is_workload]
    elif set(options.parts) == {"start"}:
        programs = [program for program in programs if program.name in start.PROGRAMS]
    elif set(options.parts) <= PARTS_WITHOUT_WORKLOADS:
        programs = []
    lab.say(f"building {len(programs)} programs for sm_{lab.compiler.arch}")
    # CUB's programs are last, and take longest.
    lab.for_each(reversed(programs), lab.build)
    if "build" in options.parts:
        start.build(lab)
        growth.build(lab)
        cycles.build(lab)

    parts: dict[str, Callable[[], list[Table]]] = {
        "native": lambda: speed.native(lab, programs),
        "speed": lambda: speed.speed(lab, programs, options.skip),
        "table1": lambda: findings.table1(lab, programs),
        "table2": lambda: gains.table2(lab, programs, profile="ncu" not in options.skip),
        "table3": lambda: memory.table3(lab, programs),
        "figure11": lambda: levels.figure11(lab, programs),
        "scaling": lambda: speed.scaling(lab, programs),
        "start": lambda: start.start(lab, programs),
        "growth": lambda: growth.growth(lab),
        "inspect": lambda: inspection.inspection(lab),
        "cycles": lambda: cycles.cycles(lab),
        "tune": lambda: tuning.tuning(lab, programs),
    }
    for name, part in parts.items():
        for table in part() if name in options.parts else []:
            table.write(lab.out)
            print(table.text(), flush=True)
            lab.problems += table.problems
    if options.refresh_patches:
        gains.refresh_patches(lab, programs, ROOT / "patches")

    lab.say(f"done; the results are in {lab.out}")
    for problem in lab.problems:
        print(f"FAILED {problem}", file=sys.stderr)
    return 1 if lab.problems else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failure, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)

"""Chooses tests, runs them side by side, and prints a line for each."""

import argparse
import csv
import fnmatch
import math
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
import traceback
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from .job import Job, Suite, Test
from .parts import (
    accesses,
    cases,
    faults,
    hopper,
    instrumented,
    jobs,
    launches,
    libraries,
    overhead,
    processes,
    python,
    tma,
    toolkit,
    trace,
    unchanged,
    workflow,
)
from .program import REPOSITORY, Builder, Failure, Program
from .units import units

TARGET = REPOSITORY / "target/gpu-tests"


@dataclass(frozen=True)
class Outcome:
    name: str
    passed: bool
    # In the test's commands, without waiting for builds or for a turn.
    seconds: float


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tests/gpu/run", description="Runs the tests that need an sm_90 GPU."
    )
    add = parser.add_argument
    add("tests", nargs="*", metavar="PART[:TEST]", help="TEST is a prefix or a glob")
    add("--tool", type=Path, help="default: build scope-advice with cargo")
    add("--out", type=Path, default=TARGET / "out", help="for recordings and logs")
    add("--cache", type=Path, default=TARGET / "cache", help="for built programs")
    add("--prebuilt", type=Path, help="from build-old-runtimes and build-newest-toolkit")
    add("--skip", action="append", default=[], metavar="PART[:TEST]")
    add("--jobs", type=int, default=8, help="CUDA programs at once (default: 8)")
    add("--time-limit", type=float, default=math.inf, metavar="SECONDS")
    add("--update-fixtures", action="store_true", help="keep the cases' recordings")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--native", action="store_true", help="run the programs without the tool")
    mode("--build-only", action="store_true", help="compile the programs; needs no GPU")
    mode("--check-build", action="store_true", help="the same sooner, but no run uses the result")
    mode("--list", action="store_true", help="print the tests' names")
    arguments = parser.parse_args()
    arguments.build_only |= arguments.check_build
    return arguments


def all_tests(arguments: argparse.Namespace) -> list[Test]:
    parts = {
        "cases": cases.tests(),
        "python": python.tests(),
        "libraries": libraries.tests(),
        "jobs": jobs.tests(),
        "tma": tma.tests(),
        "accesses": accesses.tests(),
        "hopper": hopper.tests(),
        "launches": launches.tests(arguments.prebuilt),
        "instrumented": instrumented.tests(),
        "toolkit": toolkit.tests(arguments.prebuilt),
        "trace": trace.tests(),
        "workflow": workflow.tests(),
        "faults": faults.tests(),
        "processes": processes.tests(),
        "unchanged": unchanged.tests(),
        "overhead": overhead.tests(),
    }
    return [
        replace(test, name=f"{part}:{test.name}") for part, tests in parts.items() for test in tests
    ]


def matching(tests: list[Test], patterns: list[str]) -> set[str]:
    names: set[str] = set()
    for pattern in patterns:
        glob = pattern + ("*" if ":" in pattern else ":*")
        found = fnmatch.filter([test.name for test in tests], glob)
        if not found:
            sys.exit(f"no test matches {pattern}; --list prints them all")
        names.update(found)
    return names


def choose(tests: list[Test], patterns: list[str], skip: list[str]) -> list[Test]:
    names = matching(tests, patterns or ["*"]) - matching(tests, skip)
    for test in reversed(tests):
        if test.name in names:
            names.update(test.after)
    return [test for test in tests if test.name in names]


def without_the_tool(tests: list[Test], build_only: bool) -> list[Test]:
    """One test for each distinct program, which checks the program itself."""

    def check(program: Program, job: Job) -> None:
        if build_only:
            job.command(program)
        else:
            job.launch(program)
            for results in job.folder.glob("results.*"):
                job.results(results.name)

    distinct: dict[object, Test] = {}
    for test in tests:
        for number, program in enumerate(test.programs):
            key = tuple(program.binaries) if build_only else program
            name = test.name + (f"-{number + 1}" if number else "")
            if key:
                alone = test.alone and not build_only
                new = Test(name, partial(check, program), [program], alone=alone)
                distinct.setdefault(key, new)
    return list(distinct.values())


def run_test(suite: Suite, test: Test, earlier: list[Future[Outcome]]) -> Outcome:
    wait(earlier)
    job = Job(suite, test.name)
    fault = None
    try:
        test.check(job)
    except Failure as failure:
        fault = str(failure)
    except Exception as error:  # noqa: BLE001 (one test must not stop the others)
        job.log(traceback.format_exc())
        fault = f"{type(error).__name__}: {error}"
    details = "\n".join([*job.remarks, *([] if fault is None else [fault])])
    job.log(details)
    heading = f"{'ok  ' if fault is None else 'FAIL'} {test.name} ({job.seconds:.1f} s)"
    text = f"{heading}\n{textwrap.indent(details, ' ' * 7)}".rstrip()
    print(text + "\n", end="", flush=True)
    return Outcome(test.name, fault is None, job.seconds)


def run_tests(suite: Suite, tests: list[Test]) -> list[Outcome]:
    for test in tests:
        for program in test.programs:
            for binary in program.binaries:
                suite.builder.start(binary)
    started: dict[str, Future[Outcome]] = {}
    # A thread for each test: the suite's slots bound what really runs.
    with ThreadPoolExecutor(max(len(tests), 1)) as pool:
        try:
            for test in sorted(tests, key=lambda test: test.alone):
                names = started if test.alone else test.after
                earlier = [started[name] for name in names]
                started[test.name] = pool.submit(run_test, suite, test, earlier)
            return [future.result() for future in started.values()]
        finally:
            suite.stopping.set()
            suite.builder.stop()


def build_tool() -> Path:
    if not shutil.which("cargo"):
        sys.exit("cargo is not on PATH: install Rust, or pass --tool")
    if subprocess.call(["cargo", "build", "--release"], cwd=REPOSITORY):
        sys.exit("scope-advice did not build")
    target = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target")
    return target / "release/scope-advice"


def main() -> int:
    arguments = parse_arguments()
    tests = choose(all_tests(arguments), arguments.tests, arguments.skip)
    if arguments.list:
        print("\n".join(test.name for test in tests))
        return 0
    if arguments.update_fixtures and (arguments.native or arguments.build_only):
        sys.exit("--update-fixtures needs a run under the tool")
    if not shutil.which("nvcc"):
        sys.exit("nvcc is not on PATH")
    if arguments.native or arguments.build_only:
        tests, tool = without_the_tool(tests, arguments.build_only), Path()
    else:
        tool = (arguments.tool or build_tool()).resolve()
        if not tool.is_file():
            sys.exit(f"{tool} is not a file")

    out, cache = arguments.out.resolve(), arguments.cache.resolve()
    out.mkdir(parents=True, exist_ok=True)
    binaries = [it for test in tests for program in test.programs for it in program.binaries]
    checked_as = units(binaries, cache / "units") if arguments.check_build else None
    start = time.monotonic()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        suite = Suite(
            tool=tool,
            out=out,
            scratch=Path(scratch),
            builder=Builder(cache, checked_as),
            deadline=start + arguments.time_limit,
            cuda_slots=threading.Semaphore(arguments.jobs),
            python_slots=threading.Semaphore(arguments.jobs),
        )
        outcomes = run_tests(suite, tests)

    with (out / "timings.csv").open("w", newline="") as file:
        rows = [(o.name, o.passed, f"{o.seconds:.2f}") for o in outcomes]
        csv.writer(file).writerows([("test", "passed", "seconds"), *rows])
    passed = [outcome.name for outcome in outcomes if outcome.passed]
    if arguments.update_fixtures:
        print(f"{cases.update_fixtures(out, passed)} fixtures updated")
    failed = len(outcomes) - len(passed)
    print(f"{time.monotonic() - start:.0f} s; recordings and logs are in {out}")
    print(f"{len(passed)} passed, {failed} failed")
    return 1 if failed else 0

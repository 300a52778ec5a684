"""Builds and measures programs for the tables. Each measurement is made once, and then shared."""

import shutil
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from tables.build import Compiler, Unavailable
from tables.processes import Command, Failure, Job, Timing, output_of, run_batch
from tables.programs import Program
from tables.report import Report, read_report

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Setup:
    """One way to run a program."""

    name: str
    size: str = "normal"
    repeats: int = 5
    # The options of `scope-advice run`, or None to run without the tool.
    tool: tuple[str, ...] | None = None
    # Another program to run it under.
    wrapper: tuple[str, ...] = ()
    # Whether it gets the GPU to itself.
    timed: bool = True


NATIVE = Setup("native")
RECORDED = Setup("recorded", tool=())
LEVELS = {
    level: Setup(
        level,
        size="small",
        repeats=5 if level == "full" else 1,
        tool=("--level", level),
    )
    for level in ("naive", "para", "sampling", "full")
}


@dataclass(frozen=True)
class Trial:
    program: Program
    setup: Setup
    # Which patch of the program to run, if any.
    patch: str | None = None

    @property
    def name(self) -> str:
        return ".".join(filter(None, (self.program.name, self.patch, self.setup.name)))


@dataclass
class Lab:
    out: Path
    compiler: Compiler
    tool: Path | None
    jobs: int
    limit_s: float
    # Each of these fails the run.
    problems: list[str] = field(default_factory=list)
    commands: dict[tuple[Program, str | None], Command] = field(default_factory=dict)
    timings: dict[Trial, Timing | None] = field(default_factory=dict)
    reports: dict[Trial, Report | None] = field(default_factory=dict)
    started: float = field(default_factory=time.monotonic)

    def say(self, text: str) -> None:
        print(
            f"[{time.monotonic() - self.started:5.1f} s] {text}",
            file=sys.stderr,
            flush=True,
        )

    def complain(self, name: str, failure: Failure) -> None:
        self.say(f"{name}: {failure}")
        if not isinstance(failure, Unavailable):
            self.problems.append(f"{name}: {failure}")

    def for_each(self, items: Iterable[Item], step: Callable[[Item], Result]) -> list[Result]:
        with ThreadPoolExecutor(self.jobs) as pool:
            return list(pool.map(step, items))

    def build(self, program: Program, patch: str | None = None, source: Path | None = None) -> None:
        name = ".".join(filter(None, (program.name, patch)))
        try:
            command = self.compiler.build(program, source or program.path, self.out / "bin" / name)
            self.commands[program, patch] = command
        except Failure as failure:
            self.complain(name, failure)

    def file(self, trial: Trial, extension: str) -> Path:
        (self.out / "runs").mkdir(parents=True, exist_ok=True)
        return self.out / "runs" / f"{trial.name}.{extension}"

    def job(self, trial: Trial) -> Job:
        setup = trial.setup
        command: list[str | Path] = [*setup.wrapper]
        if setup.tool is not None:
            recording = self.file(trial, "sarec")
            recording.unlink(missing_ok=True)
            command += [str(self.tool), "run", "--record", recording, *setup.tool, "--"]
        command += self.commands[trial.program, trial.patch]
        command += ["--size", setup.size, "--repeats", str(setup.repeats)]
        return Job(command, self.file(trial, "log"))

    def measure(self, programs: Iterable[Program], *setups: Setup) -> None:
        self.run([Trial(program, setup) for program in programs for setup in setups])

    def run(self, trials: Sequence[Trial]) -> None:
        new = [t for t in trials if t not in self.timings and (t.program, t.patch) in self.commands]
        for timed in (False, True):
            # Python takes longest to start, so all its runs should wait together.
            waiting = [trial for trial in new if trial.setup.timed == timed]
            waiting.sort(key=lambda trial: trial.program.is_python)
            batches = -(-len(waiting) // self.jobs)
            for number in range(batches):
                start, end = (len(waiting) * n // batches for n in (number, number + 1))
                self.run_together(waiting[start:end], timed)

    def run_together(self, trials: Sequence[Trial], timed: bool) -> None:
        self.say("running " + " ".join(trial.name for trial in trials))
        results = run_batch([self.job(trial) for trial in trials], self.limit_s, in_turns=timed)
        for trial, result in zip(trials, results, strict=True):
            self.timings[trial] = None if isinstance(result, Failure) else result
            if isinstance(result, Failure):
                # That another vendor's tool cannot run here is no fault of ours.
                failure = Unavailable(str(result)) if trial.setup.wrapper else result
                self.complain(trial.name, failure)

    def has(self, program: str) -> bool:
        if not (found := shutil.which(program)):
            self.say(f"{program} is not on PATH, so its columns stay empty")
        return bool(found)

    def timing(self, program: Program, setup: Setup, patch: str | None = None) -> Timing | None:
        return self.timings.get(Trial(program, setup, patch))

    def ms(self, program: Program, setup: Setup, patch: str | None = None) -> float | None:
        timing = self.timing(program, setup, patch)
        return timing.kernel_ms if timing else None

    def ask_tool(self, verb: str, trial: Trial, *options: str) -> str:
        return output_of([str(self.tool), verb, self.file(trial, "sarec"), *options])

    def report(self, program: Program, setup: Setup) -> Report | None:
        """Of a run under the tool that went well. It has the paper's advice as well as ours."""
        trial = Trial(program, setup)
        if trial not in self.reports and self.timings.get(trial):
            self.reports[trial] = None
            try:
                text = self.ask_tool("report", trial, "--format", "json", "--rules", "paper")
                self.file(trial, "json").write_text(text)
                self.reports[trial] = read_report(text)
            except Failure as failure:
                self.complain(trial.name, failure)
            except (KeyError, TypeError, ValueError) as error:
                self.complain(trial.name, Failure(f"cannot read its report: {error!r}"))
        return self.reports.get(trial)

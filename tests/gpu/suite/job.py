"""What a test can do: run commands under a time limit, and keep what they leave."""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from .program import Binary, Builder, Failure, Program
from .results import Recording, Report

Words = Sequence[str | Path]
Variables = Mapping[str, str | Path]


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Failure(otherwise)


@dataclass(frozen=True)
class Test:
    name: str
    check: Callable[["Job"], None]
    # Built before the test starts. `--native` runs these instead of the test.
    programs: Sequence[Program] = ()
    # Tests, as PART:TEST, whose files this one reads.
    after: Sequence[str] = ()
    # It measures time or fills the GPU's memory, so nothing else may run beside it.
    alone: bool = False


def on(
    program: Program,
    name: str,
    check: Callable[[Program, "Job"], None],
    alone: bool = False,
) -> Test:
    """A test of one program."""
    return Test(name, partial(check, program), [program], alone=alone)


@dataclass(frozen=True)
class Suite:
    """What all tests of one run share."""

    tool: Path
    out: Path
    scratch: Path
    builder: Builder
    deadline: float
    cuda_slots: threading.Semaphore
    # Python programs mostly wait for imports and compilers, so they queue apart.
    python_slots: threading.Semaphore
    stopping: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True)
class Finished:
    # As a shell gives it: 128 and the number of a fatal signal.
    status: int
    stdout: str
    stderr: str
    seconds: float

    def expect(self, status: int = 0, stdout: str | None = None) -> "Finished":
        require(
            self.status == status and stdout in (None, self.stdout),
            f"exit {self.status}, stdout {self.stdout[-300:]!r}, stderr {self.stderr[-400:]!r}",
        )
        return self


@dataclass(frozen=True)
class Observed:
    """A program's run under the tool."""

    finished: Finished
    report: Report
    recording_path: Path

    @property
    def recording(self) -> Recording:
        return Recording(self.recording_path)


class Job:
    """One test's view of the suite. Its files are OUT/PART/TEST.*."""

    def __init__(self, suite: Suite, name: str) -> None:
        self.suite = suite
        self.tool = suite.tool
        self.remarks: list[str] = []
        self.seconds = 0.0
        self._stem = suite.out / name.replace(":", "/")
        self._stem.parent.mkdir(parents=True, exist_ok=True)
        for stale in self._stem.parent.glob(f"{self._stem.name}.*"):
            shutil.rmtree(stale) if stale.is_dir() else stale.unlink()
        self.folder = Path(tempfile.mkdtemp(dir=suite.scratch))

    def file(self, suffix: str) -> Path:
        return Path(f"{self._stem}{suffix}")

    def file_of(self, test: str, suffix: str) -> Path:
        path = self.suite.out / (test.replace(":", "/") + suffix)
        require(path.exists(), f"{test} left no {suffix} file")
        return path

    def log(self, text: str) -> None:
        with self.file(".log").open("a") as log:
            print(text, file=log)

    def command(self, program: Program) -> list[str]:
        return [
            str(self.suite.builder.start(word).result()) if isinstance(word, Binary) else word
            for word in program.command
        ]

    def execute(
        self,
        words: Words,
        *,
        of: Program | None = None,
        env: Variables | None = None,
        cwd: Path | None = None,
        limit_s: float = 30,
    ) -> Finished:
        """Runs a command. `of` is the program that it starts on the GPU, if any."""
        slot: AbstractContextManager[object] = nullcontext()
        if of:
            slot = self.suite.python_slots if of.is_python else self.suite.cuda_slots
        command = [str(word) for word in words]
        added = {name: str(value) for name, value in (env or {}).items()}
        with slot:
            self.log(f"$ {shlex.join([*map('='.join, added.items()), *command])}")
            return self._spawn(command, added, cwd or self.folder, of.limit_s if of else limit_s)

    def launch(
        self, program: Program, prefix: Words = (), env: Variables | None = None
    ) -> Finished:
        """Runs a program, after `prefix`, and requires it to end as it should."""
        done = self.execute([*prefix, *self.command(program)], of=program, env=env)
        return done.expect(program.status, "ok\n")

    def observe(
        self,
        program: Program,
        *options: str | Path,
        env: Variables | None = None,
        tag: str = "",
    ) -> Observed:
        """Launches a program under `scope-advice run`. `tag` tells runs apart."""
        report, recording = self.file(f"{tag}.json"), self.file(f"{tag}.sarec")
        keep: Words = ["--json", report, "--record", recording]
        done = self.launch(program, [self.tool, "run", *keep, *options, "--"], env)
        return Observed(done, Report(report), recording)

    def report(self, *arguments: str | Path, tag: str = "") -> Report:
        """What `scope-advice report` makes of recordings."""
        done = self.execute([self.tool, "report", "--format", "json", *arguments])
        path = self.file(f"{tag}.json")
        path.write_text(done.expect().stdout)
        return Report(path)

    def results(self, name: str = "results.json", tag: str = "") -> str:
        """The file that a program wrote in its working folder. A copy is kept."""
        text = (self.folder / name).read_text()
        (self.folder / name).unlink()
        self.file(f"{tag}.{name}").write_text(text)
        return text

    def _spawn(
        self, command: list[str], added: dict[str, str], cwd: Path, limit_s: float
    ) -> Finished:
        start = time.monotonic()
        stopping = self.suite.stopping
        end = min(start + limit_s, self.suite.deadline)
        require(start < end and not stopping.is_set(), "the suite ran out of time")
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            process = subprocess.Popen(
                command,
                cwd=cwd,
                env={**os.environ, "NO_COLOR": "1", **added},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.1)
                if time.monotonic() > end or stopping.is_set():
                    break
            hung = process.returncode is None
            if hung:
                _end(process)
            seconds = time.monotonic() - start
            stdout.seek(0)
            stderr.seek(0)
            out, err = (f.read().decode(errors="replace") for f in (stdout, stderr))
        status = process.wait()
        status = 128 - status if status < 0 else status
        self.seconds += seconds
        self.log(f"{out[:20000]}{err[-100000:]}[exit {status}, {seconds:.2f} s]")
        require(not hung, f"stopped after {seconds:.0f} s, stderr {err[-300:]!r}")
        return Finished(status, out, err, seconds)


def _end(process: "subprocess.Popen[bytes]") -> None:
    """Ends a process group. SIGTERM comes first, for the tool to pass on."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)
    process.wait()

"""Runs other programs: helpers to their end, and benchmarks in turns.

Starting CUDA and making data take far longer than the kernels do. So a batch of benchmarks sets
up side by side, and when all are ready each gets the GPU to itself. harness.cuh has the other half.
"""

import json
import os
import select
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]

# For setting up, and again for checking the result.
UNTIMED_LIMIT_S = 90


class Failure(Exception):
    """One step went wrong. The others go on."""


def output_of(command: Command, cwd: Path | None = None, stdin: str = "") -> str:
    try:
        done = subprocess.run(
            command, cwd=cwd, input=stdin, capture_output=True, text=True, check=False
        )
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error.strerror}") from error
    if done.returncode != 0:
        said = (done.stderr or done.stdout).strip()
        raise Failure(f"{Path(command[0]).name} ended with status {done.returncode}: {said}")
    return done.stdout


@dataclass(frozen=True)
class Timing:
    # The median, least and greatest of the runs after the first, by events on the GPU.
    kernel_ms: float
    min_ms: float
    max_ms: float
    # The first run, by the wall clock.
    first_ms: float


@dataclass(frozen=True)
class Job:
    command: Command
    log: Path


class Contestant:
    """One benchmark process, with all that it starts."""

    def __init__(self, job: Job, address: Path | None) -> None:
        self.log = job.log
        self.trouble: str | None = None
        self.listener = socket.socket(socket.AF_UNIX)
        self.connection: socket.socket | None = None
        self.process: subprocess.Popen[bytes] | None = None
        command = list(job.command)
        if address:
            self.listener.bind(str(address))
            self.listener.listen()
            command += ["--turn", address]
        try:
            with job.log.open("w") as log:
                self.process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
        except OSError as error:
            self.trouble = f"cannot run {command[0]}: {error.strerror}"

    def await_ready(self, deadline: float) -> None:
        while self.process and self.process.poll() is None:
            if select.select([self.listener], [], [], 0.02)[0]:
                self.connection = self.listener.accept()[0]
                return
            if time.monotonic() > deadline:
                self.stop(f"was not ready after {UNTIMED_LIMIT_S} s")

    def take_turn(self, limit_s: float) -> None:
        if not self.connection:
            return
        self.connection.settimeout(limit_s)
        try:
            self.connection.sendall(b".")
            if self.connection.recv(1):
                return
        except TimeoutError:
            self.stop(f"ran for over {limit_s:g} s")
        except OSError:
            pass
        # It died. Let it leave the GPU before the next turn.
        self.await_exit(time.monotonic() + limit_s)

    def release(self) -> None:
        self.listener.close()
        if self.connection:
            self.connection.close()

    def await_exit(self, deadline: float) -> None:
        try:
            if self.process:
                self.process.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            self.stop("did not end in time")

    def stop(self, why: str = "was interrupted") -> None:
        self.release()
        if self.process and self.process.poll() is None:
            self.trouble = why
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def result(self) -> Timing | Failure:
        if self.trouble or not self.process:
            return Failure(f"{self.trouble} (see {self.log})")
        lines = self.log.read_text(errors="replace").splitlines()
        results = [json.loads(line) for line in lines if line.startswith('{"ok"')]
        if results and not results[0].pop("ok"):
            return Failure(f"computed a wrong result (see {self.log})")
        if self.process.returncode != 0 or not results:
            last = lines[-1] if lines else "no output"
            return Failure(f"ended with status {self.process.returncode}: {last} (see {self.log})")
        return Timing(**results[0])


def run_batch(jobs: Sequence[Job], limit_s: float, in_turns: bool = True) -> list[Timing | Failure]:
    """Without turns the jobs run all at once, and their times mean nothing."""
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        batch = []
        for number, job in enumerate(jobs):
            batch.append(Contestant(job, folder / str(number) if in_turns else None))
            cleanup.callback(batch[-1].stop)
        if in_turns:
            deadline = time.monotonic() + UNTIMED_LIMIT_S
            for each in batch:
                each.await_ready(deadline)
            for each in batch:
                each.take_turn(limit_s)
            for each in batch:
                each.release()
        deadline = time.monotonic() + (UNTIMED_LIMIT_S if in_turns else limit_s)
        for each in batch:
            each.await_exit(deadline)
        return [each.result() for each in batch]

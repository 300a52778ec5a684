"""From advice to a faster program: wrap, patch, verify, tune and apply."""

import json
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..job import Job, Test, Words, on, require
from ..program import CASES, PROGRAMS, Program, cuda, python
from ..results import Report, advice, is_narrowed
from .cases import ALL_CASES, case

# Each version runs this often, and all runs share one program's time limit.
VERIFY_RUNS = 3


def wrap_merges_inputs(program: Program, job: Job) -> None:
    (executable,) = job.command(program)
    (job.folder / "inputs.txt").write_text("1\n2\n1\n")
    settings = f"cmd: {json.dumps(executable)}\nargs: ''\ninput_file: inputs.txt\ntests: 3\n"
    (job.folder / "conf.yaml").write_text(settings)
    done = job.execute([job.tool, "wrap", "--json", job.file(".json")], of=program).expect()
    sites = Report(job.file(".json")).sites_in(program.source)
    require(len(sites) == 4, f"the report has {len(sites)} sites")
    require(not any(map(is_narrowed, sites)), "a site is narrowed")
    require(all(site["status"] != "unknown" for site in sites), "a site is unknown")
    require("input 2" in done.stdout, "the report does not name input 2")


def own_safe_advice(report: Report, source: Path) -> list[int]:
    return [site["line"] for site in report.sites_in(source) if advice([site])]


def patch_is_final(source: Path, job: Job) -> None:
    recorded = f"cases:default/{source.stem}"
    advised = own_safe_advice(Report(job.file_of(recorded, ".json")), source)
    patch: Words = [job.tool, "patch", "--all", job.file_of(recorded, ".sarec")]
    diff = job.execute(patch, cwd=CASES).expect().stdout
    require(bool(diff) == bool(advised), f"advice at lines {advised}, diff {diff!r}")
    if not diff:
        return
    job.file(".diff").write_text(diff)
    for file in (source, *CASES.glob("*.cuh")):
        shutil.copy(file, job.folder)
    job.execute(["git", "apply", job.file(".diff")]).expect()
    left = own_safe_advice(job.observe(case(job.folder / source.name)).report, source)
    require(not left, f"there is still safe advice at lines {left}")


def verify_says(verdicts: list[str], program: Program, job: Job) -> None:
    result = job.file(".json")
    command: Words = [job.tool, "verify", "--runs", str(VERIFY_RUNS), "--json", result, "--"]
    done = job.execute([*command, *job.command(program)], of=program).expect()
    experiments = json.loads(result.read_text())["experiments"]
    require(not any(e["mismatch"] for e in experiments), "the outputs differ")
    kernels = [kernel for experiment in experiments for kernel in experiment["kernels"]]
    job.remarks += [
        f"{k['name']}: {k['verdict']}, {k.get('speedup') or k['reason']}" for k in kernels
    ]
    require([kernel["verdict"] for kernel in kernels] == verdicts, done.stdout[-600:])


def tune_finds_a_gain(method: str, program: Program, job: Job) -> None:
    recording, diff, result = map(job.file, (".sarec", ".diff", ".json"))
    files: Words = ["--record", recording, "--diff", diff, "--json", result, "--root", PROGRAMS]
    command: Words = [job.tool, "tune", *files, "--check", "grep -qx ok", "--"]
    done = job.execute([*command, *job.command(program)], of=program).expect()
    job.remarks.append(done.stdout.splitlines()[-1])
    require(method in done.stdout, done.stdout[-900:])
    gain = json.loads(result.read_text())["measured"]["program"]
    require(gain is not None and gain["low"] > 1.1, done.stdout[-900:])
    require(program.source.name in diff.read_text(), f"the diff is {diff.read_text()!r}")
    applied = job.launch(program, [job.tool, "apply", recording, "--"])
    launches = 1 if "once" in program.command else 20 if program.is_python else 100
    said = f": {launches} launch{'es' * (launches > 1)} ran with the advice\n"
    require(said in applied.stderr, applied.stderr[-600:])


def tests() -> Iterator[Test]:
    yield on(case("depends_on_input.cu"), "wrap", wrap_merges_inputs)
    for source in ALL_CASES:
        after = [f"cases:default/{source.stem}"]
        yield Test(f"patch/{source.stem}", partial(patch_is_final, source), after=after)
    unchanged = partial(verify_says, ["no_change"])
    yield on(case("plain_flag_spin.cu"), "verify-no-advice", unchanged, alone=True)
    faster = partial(verify_says, ["faster"])
    yield on(case("block_lock.cu"), "verify-lock", faster, alone=True)
    yield on(python("python/accumulate.py"), "verify-triton", faster, alone=True)
    replayed = partial(tune_finds_a_gain, "by replaying")
    yield on(cuda("tuned.cu").given("once"), "tune-once", replayed, alone=True)
    yield on(python("python/accumulate.py"), "tune-triton", replayed, alone=True)
    in_turn = partial(tune_finds_a_gain, "in turn")
    for way in ("loop", "graph", "cooperative"):
        yield on(cuda("tuned.cu").given(way), f"tune-{way}", in_turn, alone=True)

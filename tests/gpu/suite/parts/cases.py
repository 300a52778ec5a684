"""The labelled cases, in each way to build them and to load the tool."""

import re
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..checks import holds_labels, no_wrong_advice, no_wrong_advice_through_sass
from ..job import Job, Test, on, require
from ..program import (
    CASES,
    CUBIN_FLAGS,
    DEBUG_FLAGS,
    DEFAULT_FLAGS,
    REPOSITORY,
    Program,
    cuda,
    python,
)
from ..results import (
    Recording,
    Report,
    advice,
    is_narrowed,
    recorded_launches,
    safe_scope,
)

FIXTURES = REPOSITORY / "tests/fixtures"
MOST_CASES_UNKNOWN_THROUGH_SASS = 5

CUDA_CASES = sorted(CASES.glob("*.cu"))
TRUST_CASES = sorted(CASES.glob("trust/*.cu"))
# Their labels need what only PTX shows. Other builds of the protocols must get no wrong advice.
PROTOCOL_CASES = sorted(CASES.glob("protocols/*.cu"))
RACE_CASES = sorted(CASES.glob("races/*.cu"))
STREAM_CASES = sorted(CASES.glob("streams/*.cu"))
HOPPER_CASES = sorted(CASES.glob("hopper/*.cu"))
ALL_CASES = [*sorted(CASES.glob("*.py")), *CUDA_CASES]
ALL_CASES.remove(CASES / "grade.py")


def case(source: str | Path, flags: tuple[str, ...] = DEFAULT_FLAGS) -> Program:
    path = CASES / source
    return python(path) if path.suffix == ".py" else cuda(path, flags)


def fence_scopes(report: Report, source: Path) -> dict[int, set[str]]:
    """For each line with a fence or an ordered access, what safe advice narrows it to."""
    scopes: dict[int, set[str]] = {}
    for site in report.sites_in(source):
        if site["kind"] != "proxy-fence":
            line = scopes.setdefault(site["line"], set())
            line.update([safe_scope(site)] if is_narrowed(site) else [])
    return scopes


def is_judged_within_the_limits(program: Program, job: Job) -> None:
    holds_labels(program, job)
    inspected = job.file(".inspected.json")
    job.execute([job.tool, "inspect", "--json", inspected, job.command(program)[0]]).expect()
    statuses = {site["status"] for site in Report(inspected).sites}
    require(statuses and "unknown" not in statuses, f"inspect gives {statuses}")


def sass_agrees_with_ptx(job: Job) -> None:
    unknown, unexplained = [], []
    for source in CUDA_CASES:
        ptx, sass = (
            Report(job.file_of(f"cases:{variant}/{source.stem}", ".json"))
            for variant in ("default", "sass")
        )
        lines = source.read_text().splitlines()
        wanted, got = fence_scopes(ptx, source), fence_scopes(sass, source)
        excused = {
            site["line"]
            for site in sass.sites_in(source)
            if site.get("caveats")
            and (site["status"] == "unknown" or any("TMA" in it for it in site["caveats"]))
        }
        # Only PTX shows a lock, so through SASS advice that rests on one is for review.
        for site in sass.sites_in(source):
            scopes = {given["scope"] for given in advice([site], "review")}
            if scopes and scopes == wanted.get(site["line"]):
                got[site["line"]] = scopes
        differing = [
            line
            for line in sorted({*wanted, *got})
            if "~ any" not in lines[line - 1]
            and (wanted.get(line, set()) != got.get(line, set()) or line in excused)
        ]
        unknown += [source.stem] if differing else []
        unexplained += [
            f"{source.name}:{line}: {wanted.get(line)} through PTX, {got.get(line)} through SASS"
            for line in differing
            if line not in excused
        ]
    job.remarks.append(f"cases that differ: {', '.join(unknown) or 'none'}")
    require(not unexplained, "\n".join(unexplained))
    require(len(unknown) <= MOST_CASES_UNKNOWN_THROUGH_SASS, "too many are unknown")


def has_no_race(program: Program, job: Job) -> None:
    job.observe(program, "--fail-on", "race")


def without_line_information(program: Program, job: Job) -> None:
    observed = job.observe(program)
    scopes = [safe_scope(site) for site in observed.report.sites]
    require(scopes and set(scopes) == {"block"}, f"the scopes advised are {scopes}")
    for text in ("-lineinfo", "count"):
        require(text in observed.finished.stderr, f"the report does not say {text}")


def preload_path(job: Job) -> str:
    return job.execute([job.tool, "preload-path"]).expect().stdout.strip()


def loaded_by(variable: str, program: Program, job: Job) -> None:
    report = job.file(".json")
    done = job.launch(program, env={variable: preload_path(job), "SCOPE_ADVICE_JSON": report})
    require(f"{program.source.name}:" in done.stderr, "no report on stderr")
    Report(report).hold_to_labels(program.source)


def classic_format(program: Program, job: Job) -> None:
    env = {"LD_PRELOAD": preload_path(job), "SCOPE_ADVICE_FORMAT": "classic"}
    stdout = job.execute(job.command(program), of=program, env=env).expect().stdout
    fence = r"Fence@: [0-9a-f]+ \| Epoch: \d+ \| Info: .*block_lock\.cu:\d+ \| Type: Variant 3"
    require(len(re.findall(fence, stdout)) == 2, f"want two fences in {stdout!r}")
    for text in ("ok\n", "SUGGESTIONS", "COUNTERS", "TIMING", "MEMORY", "Kernel time:"):
        require(text in stdout, f"stdout lacks {text!r}")


def kernel_filter(program: Program, job: Job) -> None:
    chosen = job.observe(program, env={"KERNELID": "count"})
    chosen.report.hold_to_labels(program.source)
    other = job.observe(program, "--kernel", "no_such_kernel", tag=".other")
    require(other.recording.recorded_launches == 0, "the kernel was recorded")
    narrowed = [site for site in other.report.sites if is_narrowed(site)]
    require(not narrowed, "an unrecorded kernel is narrowed")


def launch_filter(program: Program, job: Job) -> None:
    """Only the third launch shares, so the first alone must not make advice safe."""
    observed = job.observe(program, "--launches", "1")
    (kernel,) = observed.recording.kernels
    require(recorded_launches(kernel) == 1, "want one recorded launch")
    observed.report.hold_to_labels(program.source, only_wrong_advice=True)
    require(advice(observed.report.sites, "review"), "no advice for review")


def filter_keeps_copies(recorder: str, program: Program, job: Job) -> None:
    """The kernel that the filter leaves out shares the line, and needs all of it."""
    report = job.observe(program, "--recorder", recorder, "--kernel", "block_sums").report
    report.hold_to_labels(program.source)
    require(advice(report.sites, "review"), "no advice for review")


def demo(program: Program, job: Job) -> None:
    recording = job.file(".sarec")
    done = job.execute([job.tool, "demo", "--record", recording], of=program).expect()
    require(Recording(recording).recorded_launches, "the demo recorded nothing")
    require("__threadfence_block" in done.stdout + done.stderr, "it gives no advice")


def shared_runtime_flags() -> tuple[str, ...]:
    # NVIDIA's wheels have no libcudart.so, so `-cudart shared` would not link there.
    toolkit = Path(shutil.which("nvcc") or "nvcc").resolve().parents[1]
    path = f"-Xlinker=-rpath={toolkit}/lib64:{toolkit}/lib"
    return (*DEFAULT_FLAGS, "-cudart=none", "-l:libcudart.so.13", path)


def tests() -> Iterator[Test]:
    for variant, sources, flags, check in (
        ("default", ALL_CASES, DEFAULT_FLAGS, holds_labels),
        ("sass", CUDA_CASES, DEFAULT_FLAGS, no_wrong_advice_through_sass),
        ("cubin", CUDA_CASES, CUBIN_FLAGS, holds_labels),
        ("debug", CUDA_CASES, DEBUG_FLAGS, no_wrong_advice),
    ):
        for source in [*sources, *TRUST_CASES]:
            yield on(case(source, flags), f"{variant}/{source.stem}", check)
    for source in [*PROTOCOL_CASES, *sorted(CASES.glob("protocols/*.py")), *RACE_CASES]:
        yield on(case(source), f"default/{source.stem}", holds_labels)
    for source in [*STREAM_CASES, *sorted(CASES.glob("streams/*.py"))]:
        yield on(case(source), f"default/{source.stem}", holds_labels)
    for source in [*HOPPER_CASES, *sorted(CASES.glob("hopper/*.py"))]:
        yield on(case(source), f"default/{source.stem}", holds_labels)
    yield on(case("large/many_barriers.cu"), "many-barriers", is_judged_within_the_limits)
    for source in STREAM_CASES:
        yield on(case(source), f"sass/{source.stem}", no_wrong_advice_through_sass)
    for source in PROTOCOL_CASES:
        yield on(case(source), f"sass/{source.stem}", no_wrong_advice_through_sass)
        yield on(case(source, DEBUG_FLAGS), f"debug/{source.stem}", no_wrong_advice)
    for source in [*RACE_CASES, *HOPPER_CASES]:
        if "FIXED" in source.read_text():
            yield on(case(source, (*DEFAULT_FLAGS, "-DFIXED")), f"fixed-{source.stem}", has_no_race)
    both = [f"cases:{v}/{s.stem}" for v in ("default", "sass") for s in CUDA_CASES]
    yield Test("sass-agrees", sass_agrees_with_ptx, after=both)

    lock = case("block_lock.cu")
    shared = case("block_lock.cu", shared_runtime_flags())
    bare = case("block_lock.cu", ("-O3", "-arch=sm_90a"))
    yield on(shared, "shared-runtime", holds_labels)
    yield on(bare, "no-lineinfo", without_line_information)
    yield on(lock, "preload", partial(loaded_by, "LD_PRELOAD"))
    yield on(lock, "injection", partial(loaded_by, "CUDA_INJECTION64_PATH"))
    yield on(lock, "classic", classic_format)
    yield on(lock, "kernel-filter", kernel_filter)
    yield on(case("third_launch_shares.cu"), "launch-filter", launch_filter)
    for recorder in ("ptx", "sass"):
        check = partial(filter_keeps_copies, recorder)
        yield on(case("trust/header_two_paths.cu"), f"filtered-copy-{recorder}", check)
    yield on(lock, "demo", demo)


def update_fixtures(out: Path, passed: list[str]) -> int:
    """Copies the recordings of the tests that passed. Returns how many."""
    fixtures = {
        name: FIXTURES / f"{name.replace(':', '/')}.sarec"
        for name in passed
        if re.fullmatch(r"cases:.+/.+", name)
    }
    if "cases:demo" in passed:
        fixtures["cases:demo"] = REPOSITORY / "src/cli/demo/example.sarec"
    for name, fixture in fixtures.items():
        fixture.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(out / f"{name.replace(':', '/')}.sarec", fixture)
    return len(fixtures)

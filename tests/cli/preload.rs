//! The preload library, in ordinary programs and over a driver that runs nothing.

use crate::stand_in::{build, compile, gaps, preloaded, record, recorded, with_stand_in};
use crate::support::{Done, Lab, finish};
use scope_advice_core::model::*;
use std::path::Path;

#[test]
fn programs_without_cuda_behave_as_usual() {
    let lab = Lab::new();
    let forks = "import os; pid = os.fork(); pid or os._exit(4); print(os.waitpid(pid, 0)[1])";
    for (program, words) in [
        ("ls", "-l lock.cu missing"),
        ("bash", "-c 'echo $(echo inner) | cat; exit 7'"),
        ("python3", &format!("-c '{forks}'")),
        (
            "python3",
            "-c 'import ctypes; print(ctypes.CDLL(None).abs(-2), hasattr(ctypes.CDLL(\"libm.so.6\"), \"cuInit\"))'",
        ),
    ] {
        let seen = |done: Done| (done.status, done.stdout, done.stderr);
        let native = seen(finish(&mut lab.command_of(Path::new(program), words)));
        assert!(
            !native.1.is_empty(),
            "{program} printed nothing: {}",
            native.2
        );
        assert_eq!(
            seen(finish(&mut preloaded(&lab, Path::new(program), words))),
            native
        );
    }
}

#[test]
fn no_driver_function_is_found_without_a_driver() {
    let lab = Lab::new();
    lab.write("main.c", "#define _GNU_SOURCE\n#include <dlfcn.h>\nint main(void) { return dlsym(RTLD_DEFAULT, \"cuInit\") ? 1 : 5; }");
    compile(&lab, "main.c -o main");
    finish(&mut preloaded(&lab, &lab.path("main"), "")).exits(5);
}

#[test]
fn rtld_next_still_starts_from_its_caller() {
    let lab = Lab::new();
    let head = "#define _GNU_SOURCE\n#include <dlfcn.h>\n";
    lab.write("first.c", format!("{head}int which(void) {{ return 10 + ((int (*)(void))dlsym(RTLD_NEXT, \"which\"))(); }}"));
    lab.write("second.c", "int which(void) { return 2; }");
    lab.write(
        "main.c",
        "int which(void); int main(void) { return which(); }",
    );
    compile(&lab, "-shared -fPIC first.c -o libfirst.so");
    compile(&lab, "-shared -fPIC second.c -o libsecond.so");
    compile(
        &lab,
        "main.c -L. -Wl,--no-as-needed,-rpath,. -lfirst -lsecond -o main",
    );
    assert_eq!(
        finish(&mut preloaded(&lab, &lab.path("main"), ""))
            .status
            .code(),
        Some(12)
    );
}

#[test]
fn only_kernels_that_synchronize_get_a_replacement_however_the_launch_is_found() {
    let lab = with_stand_in();
    for way in ["linked", "dlsym", "lookup"] {
        let (done, recording) = record(&lab, &format!("{way} plain fenced fenced"), &[]);
        assert_eq!(
            done.stdout, "plain(2)\ninstrumented fenced(3)\ninstrumented fenced(4)\n",
            "{way}: {}",
            done.stderr
        );
        let run = &recording.runs[0];
        assert_eq!(
            (run.launches, run.kernels_without_sync, &run.outcome),
            (3, 1, &Outcome::Complete)
        );
        assert_eq!((recorded(&recording), gaps(&recording)), (2, vec![]));
        assert!(
            done.stderr.contains("fenced") && done.stderr.contains("-lineinfo"),
            "{}",
            done.stderr
        );
    }
}

#[test]
fn on_trouble_the_original_runs_and_the_recording_says_why() {
    let lab = with_stand_in();
    for (trouble, cause, reason) in [
        ("compiler", GapCause::Code, "does not compile"),
        ("launch", GapCause::Code, "refused its instrumented kernel"),
        ("memory", GapCause::Budget, "no memory"),
        ("busy", GapCause::Launch, "still running"),
    ] {
        let (done, recording) = record(&lab, "linked plain fenced fenced", &[("TROUBLE", trouble)]);
        assert_eq!(done.stdout, "plain(2)\nfenced(3)\nfenced(4)\n", "{trouble}");
        assert_eq!(
            (recorded(&recording), gaps(&recording)),
            (0, vec![(cause, GapEffect::WorstCase(Scope::Gpu), 2)])
        );
        assert!(done.stderr.contains(reason), "{trouble}: {}", done.stderr);
    }
}

#[test]
fn a_launch_whose_lanes_stayed_split_is_reported_and_leaves_no_facts() {
    let (done, recording) = record(&with_stand_in(), "linked fenced", &[("TROUBLE", "split")]);
    done.says("stayed split");
    assert_eq!(
        (recorded(&recording), gaps(&recording)),
        (
            0,
            vec![(GapCause::Code, GapEffect::WorstCase(Scope::Sys), 1)]
        )
    );
}

#[test]
fn a_launch_that_the_driver_refuses_keeps_its_status() {
    let (done, recording) = record(&with_stand_in(), "linked fenced invalid", &[]);
    assert_eq!(done.stdout, "instrumented fenced(2)\nstatus 1\n");
    assert_eq!((recorded(&recording), gaps(&recording)), (1, vec![]));
}

#[test]
fn a_sanitizer_that_would_miss_bulk_stores_is_refused() {
    let lab = with_stand_in();
    build(&lab, "old_sanitizer.c", "-shared -fPIC", "old.so");
    let (old, refusal) = (lab.path("old.so"), "old.so is from before CUDA 12.9");
    finish(lab.command("doctor").env("SCOPE_ADVICE_SANITIZER", &old)).prints(refusal);
    let mut variables = vec![
        ("SCOPE_ADVICE_RECORDER", "auto"),
        ("SCOPE_ADVICE_VERBOSE", "1"),
    ];
    let (done, _) = record(&lab, "linked fenced", &variables);
    assert!(
        !done.stderr.contains("will not be recorded"),
        "{}",
        done.stderr
    );
    variables.push(("SCOPE_ADVICE_SANITIZER", old.to_str().unwrap()));
    let (done, recording) = record(&lab, "linked fenced", &variables);
    done.exits(0).says(refusal);
    assert_eq!(recorded(&recording), 1, "a kernel with PTX does without it");
}

#[test]
fn launches_on_two_devices_are_kept_apart() {
    let (done, recording) = record(
        &with_stand_in(),
        "linked fenced plain device plain fenced",
        &[],
    );
    assert_eq!(
        done.stdout,
        "instrumented fenced(2)\nplain(3)\nplain(5)\ninstrumented fenced(6)\n"
    );
    let facts = recording.kernels.iter().flat_map(|kernel| &kernel.facts);
    let devices = Vec::from_iter(facts.map(|facts| (facts.device, facts.launches)));
    assert_eq!(devices, [(0, 1), (1, 1)]);
    assert_eq!(
        (gaps(&recording), recording.runs[0].devices.len()),
        (vec![], 2)
    );
}

#[test]
fn the_recording_outlives_each_way_to_end() {
    let lab = with_stand_in();
    for (steps, status, is_complete, reports) in [
        ("fork", Some(0), true, 1),
        ("_exit", Some(3), true, 1),
        ("wait kill", None, false, 0),
    ] {
        let (done, recording) = record(&lab, &format!("linked fenced {steps}"), &[]);
        assert_eq!(
            (done.status.code(), recorded(&recording)),
            (status, 1),
            "{steps}"
        );
        assert_eq!(
            recording.runs[0].outcome == Outcome::Complete,
            is_complete,
            "{steps}"
        );
        assert_eq!(
            done.stderr.matches("on Stand-in").count(),
            reports,
            "{steps}: {}",
            done.stderr
        );
    }
}

#[test]
fn many_launches_wrap_the_ring_and_leave_one_entry() {
    let (_, recording) = record(&with_stand_in(), "linked many", &[("QUIET", "1")]);
    assert_eq!(
        (
            recorded(&recording),
            recording.kernels[0].facts.len(),
            gaps(&recording)
        ),
        (100_000, 1, vec![])
    );
}

#[test]
fn filters_leave_an_untypical_gap() {
    let (done, recording) = record(
        &with_stand_in(),
        "linked fenced fenced",
        &[("INSTANCE", "2")],
    );
    assert_eq!(done.stdout, "fenced(2)\ninstrumented fenced(3)\n");
    assert_eq!(
        gaps(&recording),
        [(GapCause::Filtered, GapEffect::Untypical, 1)]
    );
}

#[test]
fn fail_on_sets_the_status_and_a_bad_setting_only_stops_the_recording() {
    let lab = with_stand_in();
    let (done, _) = record(&lab, "linked fenced", &[("SCOPE_ADVICE_FAIL_ON", "safe")]);
    assert_eq!(done.status.code(), Some(1), "{}", done.stderr);
    let (done, _) = record(&lab, "linked fenced", &[("SCOPE_ADVICE_LEVEL", "most")]);
    assert_eq!(
        (done.status.code(), &*done.stdout),
        (Some(0), "fenced(2)\n")
    );
    assert!(
        done.stderr.contains("SCOPE_ADVICE_LEVEL"),
        "{}",
        done.stderr
    );
}

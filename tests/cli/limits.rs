//! What the program has of the driver's queue, of its own threads and of the GPU's memory stays its own.

use crate::stand_in::{build, compile, over_stand_in, recorded, with_driver};
use crate::support::{Lab, finish};
use scope_advice_core::model::{GapCause, GapEffect};

fn with_limited_driver() -> Lab {
    let lab = with_driver("limited_driver.c");
    // Without -fPIC the program would have copies of the driver's variables.
    build(&lab, "limits.c", "-fPIC -pthread libcuda.so.1", "program");
    lab
}

#[derive(Debug, Default, PartialEq)]
struct Seen {
    stdout: String,
    recorded: u64,
    gaps: Vec<(GapCause, u64)>,
}

fn all_recorded(launches: u64) -> Seen {
    Seen {
        recorded: launches,
        ..Seen::default()
    }
}

fn take(lab: &Lab, steps: &str, variables: &[(&str, &str)]) -> Seen {
    let done = finish(over_stand_in(lab, steps, variables).env("QUIET", "1")).exits(0);
    let recording = lab.load("out.sarec");
    let kernel = &recording.kernels[0];
    Seen {
        stdout: done.stdout,
        recorded: recorded(&recording),
        gaps: Vec::from_iter(kernel.gaps.iter().map(|gap| (gap.cause, gap.launches))),
    }
}

#[test]
fn launches_that_just_fit_in_the_queue_are_all_recorded() {
    let lab = with_limited_driver();
    let twice = "1 block 1021 release block 1021 release";
    assert_eq!(take(&lab, twice, &[]), all_recorded(2043));
    // The shadow grows although the old one cannot be freed yet.
    let growing = "1 block large 1021 release";
    assert_eq!(take(&lab, growing, &[]), all_recorded(1022));
}

#[test]
fn the_program_keeps_its_own_scale_of_the_queue() {
    let lab = with_limited_driver();
    assert_eq!(take(&lab, "1 scale", &[]).stdout, "unset\n");
    let doubled = [("CUDA_SCALE_LAUNCH_QUEUES", "2x")];
    let seen = take(&lab, "1 block 2045 release scale", &doubled);
    let left_out = vec![(GapCause::Launch, 2046 - seen.recorded)];
    assert_eq!((&*seen.stdout, seen.gaps), ("2x\n", left_out));
    assert!(seen.recorded > 600, "{} were recorded", seen.recorded);
}

#[test]
fn a_thread_launches_while_another_waits_for_an_idle_context() {
    let steps = "pinned long release-later 1 join";
    assert_eq!(take(&with_limited_driver(), steps, &[]), all_recorded(1));
}

#[test]
fn a_new_kernel_does_not_wait_long_for_work_that_may_be_waiting_for_it() {
    let lab = with_limited_driver();
    let left_out = Seen {
        gaps: vec![(GapCause::Launch, 1)],
        ..all_recorded(1)
    };
    for blocker in ["block", "pinned polling", "pinned long polling"] {
        let steps = format!("{blocker} release-later 1 join wait 1");
        assert_eq!(take(&lab, &steps, &[]), left_out, "{blocker}");
    }
    // Nothing could reach this kernel's flag, and that one is known to be over.
    for harmless in ["polling", "pinned polling release wait long"] {
        let steps = format!("{harmless} release-later 1 join");
        assert_eq!(take(&lab, &steps, &[]), all_recorded(1), "{harmless}");
    }
}

#[test]
fn a_thread_launches_while_another_compiles() {
    let lab = with_limited_driver();
    for loading in [&[][..], &[("CUDA_MODULE_LOADING", "EAGER")]] {
        assert_eq!(
            take(&lab, "keep-launching 1 join", loading),
            all_recorded(1)
        );
    }
}

#[test]
fn memory_that_is_called_free_can_be_had() {
    let lab = with_limited_driver();
    for steps in [
        "limit",
        "context",
        "plain-stack",
        "wait unhooked",
        "unhooked-later",
    ] {
        let seen = take(&lab, &format!("large 1 {steps}"), &[]);
        assert_eq!(seen, all_recorded(1), "{steps}");
    }
    let starved = take(&lab, "large 1 fenced-stack", &[]);
    assert_eq!(
        (&*starved.stdout, starved.gaps),
        ("", vec![(GapCause::Budget, 1)])
    );
    let refused = take(&lab, "large 1 too-much", &[]);
    assert_eq!(refused.stdout, "too-much: status 2\n");
}

#[test]
fn a_call_waits_for_our_memory_only_where_that_can_help() {
    let lab = with_limited_driver();
    for (work, call, stdout) in [
        ("long", "limit", "blocked 0\n"),
        (
            "long",
            "far-too-much",
            "far-too-much: status 2\nblocked 1\n",
        ),
        ("block", "limit", "limit: status 2\nblocked 1\n"),
    ] {
        let steps = format!("large 1 {work} release-later {call} is-blocked join");
        assert_eq!(take(&lab, &steps, &[]).stdout, stdout, "{steps}");
    }
}

#[test]
fn a_shadow_that_was_freed_comes_back_without_a_wait() {
    let steps = "large 1 wait block 5 release wait 1 sleep 1";
    assert_eq!(take(&with_limited_driver(), steps, &[]), all_recorded(8));
}

#[test]
fn a_panic_over_a_result_leaves_a_gap() {
    let lab = with_limited_driver();
    let seen = take(&lab, "1 stray 1 sleep", &[]);
    assert_eq!((seen.recorded, seen.gaps), (1, vec![(GapCause::Lost, 1)]));
    let gap = &lab.load("out.sarec").kernels[0].gaps[0];
    assert_eq!(gap.effect, GapEffect::Unknown);
}

#[test]
fn small_kernels_are_compiled_ahead_but_few_of_them_in_vain() {
    let lab = with_limited_driver();
    let compiled = |launched: usize| {
        lab.write("driver.log", "");
        let count = launched.to_string();
        let variables = [
            ("SIBLINGS", &*count),
            ("COMPILE_MS", "20"),
            ("DRIVER_LOG", "driver.log"),
        ];
        assert_eq!(take(&lab, "siblings", &variables), all_recorded(1));
        let kernels = lab.load("out.sarec").kernels;
        assert_eq!(
            kernels.iter().filter(|it| !it.facts.is_empty()).count(),
            launched
        );
        // One is the sweep's.
        lab.read("driver.log").matches("cuLibraryLoadData").count() - 1
    };
    assert_eq!([compiled(2), compiled(24)], [2, 24]);
    let has_cores = std::thread::available_parallelism().unwrap().get() > 1;
    assert_eq!(compiled(3), 3 + usize::from(has_cores));
}

#[test]
fn a_long_wait_says_what_it_is_for() {
    let lab = with_limited_driver();
    let run = |ms| finish(&mut over_stand_in(&lab, "1", &[("COMPILE_MS", ms)])).exits(0);
    assert!(
        run("2200")
            .stderr
            .contains("scope-advice: compiling kernel `fenced`...\n")
    );
}

#[test]
fn kernels_are_recorded_that_a_library_launches_while_it_is_being_opened() {
    let lab = with_driver("limited_driver.c");
    let library = "-DON_LOAD -shared -fPIC -Wl,-Bsymbolic -pthread libcuda.so.1";
    build(&lab, "limits.c", library, "plugin.so");
    lab.write(
        "host.c",
        "#include <dlfcn.h>\nint main() { return !dlopen(\"./plugin.so\", RTLD_NOW); }",
    );
    compile(&lab, "host.c -ldl -o program");
    take(&lab, "", &[("SIBLINGS", "8"), ("COMPILE_MS", "20")]);
    let kernels = lab.load("out.sarec").kernels;
    assert_eq!(kernels.iter().filter(|it| !it.facts.is_empty()).count(), 8);
}

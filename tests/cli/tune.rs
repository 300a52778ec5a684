//! `tune` and `apply`, over the stand-in driver. A kernel takes 2 ms while its module has a fence, and else 1 ms.

use crate::stand_in::*;
use crate::support::*;
use scope_advice_core::model::{Measurements, Scope};
use std::process::{Command, Stdio};

const SOURCE: &str = "\
__global__ void fenced(int *out, int value) {
  *out = value;
  __threadfence();
  SECOND
}
";

/// The step `machine-code` loads it. `second` is the PTX of line 4.
fn lab_with(second: &str, source: &str) -> Lab {
    let lab = with_stand_in();
    lab.write("fenced.cu", SOURCE.replace("SECOND", source));
    let file = lab.path("fenced.cu");
    let ptx = format!(
        ".version 9.0\n.target sm_90\n.address_size 64\n.file 1 {file:?}
        .visible .entry fenced(.param .u64 out, .param .u32 value) {{
        .reg .b64 %p; .reg .b32 %v; .reg .pred %q; ld.param.u64 %p, [out]; ld.param.u32 %v, [value];
        .loc 1 2 3\nst.global.u32 [%p], %v;\n.loc 1 3 3\nmembar.gl;\n.loc 1 4 3\n{second}\nret; }}
        .visible .entry plain(.param .u64 out, .param .u32 value) {{ ret; }}\n"
    );
    lab.write("kernels.cubin", ptx);
    lab
}

fn lab() -> Lab {
    lab_with("", "")
}

fn command(lab: &Lab, words: &str, variables: Variables) -> Command {
    let mut command = lab.command(words);
    command.env("LD_LIBRARY_PATH", lab.path(""));
    command.envs([("SHARING", "block"), ("QUIET", "1"), ("COUNTS", "1")]);
    command.envs(variables.iter().copied());
    command
}

fn tune(lab: &Lab, options: &str, steps: &str, variables: Variables) -> Done {
    let words = format!("tune --recorder ptx {options} ./program linked {steps}");
    finish(&mut command(lab, &words, variables))
}

fn measurements(lab: &Lab) -> Measurements {
    let mut recording = lab.load("scope-advice.sarec");
    recording.runs.pop().unwrap().measurements.unwrap()
}

fn speedups(lab: &Lab) -> Vec<Option<f64>> {
    let findings = measurements(lab).findings.into_iter();
    findings.map(|it| Some(it.alone?.speedup)).collect()
}

#[test]
fn one_launch_is_replayed_unseen_and_its_gain_reaches_the_diff_and_every_format() {
    let lab = lab();
    let options = "--check 'grep -x \"count 1\"' --json out.json --sarif out.sarif --html out.html";
    let done = (tune(&lab, options, "machine-code fenced plain count", &[]).exits(0))
        .says("run 1: measuring the advice in 1 kernel")
        .prints("│ fenced.cu:3 │ fenced │   50% │    2.00x │ 2.00 to 2.00 │ faster │")
        .prints("Measured in 1 run, by replaying launches.");
    let last = "Whole program: 1.33x (1.33 to 1.33) on its 4.00 ms of GPU time, with 1 finding.\n";
    assert!(done.stdout.ends_with(last), "{}", done.stdout);
    assert!(
        lab.read("scope-advice.diff")
            .contains("-  __threadfence();")
    );

    let gain = "measured, faster: 2.00x (2.00 to 2.00), on 50% of the GPU time";
    assert!(lab.read("out.sarif").contains(gain) && lab.read("out.html").contains(gain));
    let json = lab.json("out.json");
    assert_eq!(
        json["sites"][0]["advice"][0]["measured"]["alone"]["speedup"],
        2.0
    );
    assert_eq!(json["measured"]["gpu_ms"], 4.0);
    (lab.run("report scope-advice.sarec").prints(gain)).prints("measured: 1.33x");
    lab.run("report scope-advice.sarec --format classic")
        .says(gain);

    // A figure is for one set of edits.
    let mut recording = lab.load("scope-advice.sarec");
    recording.kernels[0].build.push('0');
    lab.save("other.sarec", &recording);
    assert!(
        !lab.run("report other.sarec")
            .exits(0)
            .stdout
            .contains("measured")
    );
}

#[test]
fn many_launches_and_those_of_graphs_take_the_versions_in_turn() {
    let graph = format!(
        "graph add-plain add-fenced add-plain instantiate {}",
        "replay ".repeat(40)
    );
    for (steps, count, share) in [("hundred", 100, 1.0), (&graph, 40, 1.0 / 3.0)] {
        let (lab, check) = (lab(), format!("--check 'grep -x \"count {count}\"'"));
        (tune(&lab, &check, &format!("machine-code {steps} count"), &[]).exits(0))
            .prints("Measured in 1 run, by taking the versions in turn.");
        assert_eq!(speedups(&lab), [Some(2.0)]);
        assert!((measurements(&lab).findings[0].share - share).abs() < 1e-6);
    }
}

#[test]
fn a_launch_that_cannot_be_replayed_is_measured_over_whole_runs() {
    let through_a_pointer = "ld.global.u64 %p, [%p]; st.global.u32 [%p], %v;";
    let lab = lab_with(through_a_pointer, "**(int **)out = value;");
    (tune(&lab, "--runs 2", "machine-code fenced", &[]).exits(0))
        .prints("not measured: too few launches")
        .prints("More --runs would tell more");
    assert_eq!(lab.read("scope-advice.diff"), "");
    let again = "--recording scope-advice.sarec";
    (tune(&lab, again, "machine-code fenced", &[]).exits(0))
        .prints("Measured in 6 runs, by taking");
    assert_eq!(speedups(&lab), [Some(2.0)]);
}

#[test]
fn findings_that_pay_only_together_are_kept_and_a_loss_is_not() {
    let lab = lab_with("membar.gl;", "__threadfence();");
    (tune(&lab, "", "machine-code fenced", &[]).exits(0))
        .prints("faster with the others; together 2.00x")
        .prints("The diff edits 2 lines");
    assert_eq!(speedups(&lab), [Some(1.0); 2]);

    let lab = self::lab();
    (tune(&lab, "", "machine-code fenced", &[("TROUBLE", "loss")]).exits(0))
        .prints("0.50x │ 0.50 to 0.50 │ slower")
        .prints("no gain was measured");
    assert_eq!(lab.read("scope-advice.diff"), "");
    lab.run("patch scope-advice.sarec")
        .says("fenced.cu:3 slower: 0.50x");
    (lab.run("apply scope-advice.sarec -- ./program").exits(2)).says("none of this advice faster");
}

#[test]
fn measured_gains_outrank_estimates() {
    let lab = lab_with("membar.gl;", "__threadfence();");
    tune(&lab, "", "machine-code fenced", &[]).exits(0);
    for best in 0..2 {
        let mut recording = lab.load("scope-advice.sarec");
        let findings = &mut recording.runs[0].measurements.as_mut().unwrap().findings;
        findings[best].alone = findings[best].kept;
        let line = findings[best].place.line().unwrap().1;
        lab.save("ranked.sarec", &recording);
        let text = lab.run("report ranked.sarec --json out.json").stdout;
        let first = text.lines().find(|it| it.contains("-->")).unwrap();
        assert!(first.contains(&format!("fenced.cu:{line}")), "{text}");
        assert_eq!(lab.json("out.json")["sites"][0]["line"], line);
    }
}

#[test]
fn more_registers_are_measured_and_are_limited_only_where_a_launch_would_fail() {
    // The grid's two blocks no longer fit at once, and need not.
    let (lab, fewer) = (lab(), [("GREEDY", "1")]);
    let done = tune(&lab, "", "machine-code fenced", &fewer).exits(0);
    assert_eq!(speedups(&lab), [Some(2.0)]);
    assert!(!done.stdout.contains("registers"), "{}", done.stdout);
    let verify =
        "verify --recording scope-advice.sarec --runs 3 ./program linked machine-code fenced";
    finish(&mut command(&lab, verify, &fewer)).prints("2.00x");

    (tune(&lab, "", "machine-code fenced", &[("GREEDY", "0")]).exits(0))
        .prints("2.00x")
        .prints("a rebuild needs that limit too");

    // These two blocks may wait for each other.
    let spin = "again: ld.volatile.global.u32 %v, [%p]; setp.eq.u32 %q, %v, 0; @%q bra again;";
    let lab = lab_with(spin, "while (!*(volatile int *)out) {}");
    (tune(&lab, "--include review", "machine-code fenced", &fewer).exits(0))
        .prints("a rebuild needs that limit too");
}

#[test]
fn a_run_that_fails_with_the_advice_leaves_no_diff() {
    let lab = lab();
    lab.write("scope-advice.diff", "stale");
    (tune(&lab, "--check false", "machine-code fenced", &[]).exits(1)).says("the check exited");
    assert_eq!(lab.read("scope-advice.diff"), "");
    let hangs = "--recording scope-advice.sarec --run-timeout 200ms";
    (tune(&lab, hangs, "machine-code fenced hang", &[]).exits(1)).says("timed out");
    (tune(&lab, "--diff program", "fenced", &[]).exits(2)).says("would be overwritten");
}

#[test]
fn an_interruption_keeps_what_was_measured() {
    let lab = lab();
    let words = "tune --recorder ptx ./program linked machine-code fenced wait hang";
    let mut command = command(&lab, words, &[]);
    let child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("the times", || {
        let spools = lab.path("").read_dir().unwrap().flatten();
        let files = spools
            .filter_map(|it| it.path().read_dir().ok())
            .flatten()
            .flatten();
        files
            .filter(|it| it.path().to_string_lossy().ends_with("observed.json"))
            .filter_map(|it| std::fs::read_to_string(it.path()).ok())
            .any(|it| it.contains(r#""own_ms":[2.0]"#))
    });
    signal(&child, libc::SIGTERM);
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), None, "{output:?}");
    assert!(String::from_utf8_lossy(&output.stdout).contains("It was interrupted."));
    assert_eq!(speedups(&lab), [Some(2.0)]);
    assert!(
        lab.read("scope-advice.diff")
            .contains("-  __threadfence();")
    );
}

#[test]
fn advice_without_source_is_applied_to_the_recorded_build_alone() {
    let lab = lab();
    (tune(&lab, "", "fenced", &[]).exits(0))
        .prints("Not in the diff")
        .prints("scope-advice apply scope-advice.sarec -- ./program linked fenced");
    let apply = |options: &str, steps: &str| {
        let words =
            format!("apply scope-advice.sarec {options} -- ./program linked record {steps}");
        finish(&mut command(&lab, &words, &[]))
    };
    let steps = "fenced graph add-fenced instantiate replay replay set-fenced";
    (apply("", &format!("{steps} replay lap count _exit")).exits(3))
        .prints("4 ms\ncount 4\n")
        .says("applying 1 finding:\n  program: fenced+0x")
        .says("follows from the code")
        .says("fenced: 4 launches ran with the advice");
    (apply("", "machine-code fenced lap").exits(0))
        .prints("2 ms")
        .says("fenced: a build ran unchanged")
        .says("no launch ran with the advice: run this on a machine with an NVIDIA GPU");
    (apply("--only lock.cu:3", "").exits(2)).says("There is some for:\n  program: fenced+0x");
    (apply("", "invalid").exits(0).prints("status 1")).says("and 1 without: the driver refused");
}

#[test]
fn a_kernel_that_was_not_timed_takes_no_negative_time() {
    let lab = lab();
    tune(&lab, "", "machine-code fenced", &[]).exits(0);
    let again = |steps| tune(&lab, "--recording scope-advice.sarec", steps, &[]).exits(0);
    again("machine-code plain").prints("│  0.0% │");
    again("")
        .prints("on its 0.00 ms")
        .says("no launch was timed: run this on a machine with an NVIDIA GPU");
}

#[test]
fn a_filter_that_matches_nothing_lists_the_kernels() {
    (tune(&lab(), "--kernel other", "machine-code fenced", &[]).exits(0))
        .says("Give it a part of one of these: `fenced`");
}

#[test]
fn with_a_recording_the_filter_chooses_what_is_measured() {
    let lab = lab();
    tune(&lab, "", "machine-code fenced", &[]).exits(0);
    let mut recording = lab.load("scope-advice.sarec");
    let mut other = lab.recording(Scope::Block).kernels.remove(0);
    other.name = "other".into();
    recording.kernels.push(other);
    lab.save("two.sarec", &recording);
    let again = |kernel: &str| {
        let options = format!("--recording two.sarec --kernel {kernel}");
        tune(&lab, &options, "machine-code fenced", &[])
    };
    again("fenced").exits(0).prints("The diff edits 1 line");
    assert_eq!(speedups(&lab), [Some(2.0)]);
    (again("typo").exits(2)).says("no kernel's name contains `typo`. Give --kernel a part");
    assert_eq!(speedups(&lab), [Some(2.0)]);
}

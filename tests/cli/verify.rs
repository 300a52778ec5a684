//! `verify`, with a program that reports made-up kernel times for the plan that it is given.

use crate::support::*;
use scope_advice_core::model::{CodeKind, Scope};
use scope_advice_core::verify::Plan;
use serde_json::Value;

/// `body` sees `$edits` and `$run`, and may set `$ms` and `$problem`.
fn lab(body: &str) -> Lab {
    let lab = Lab::new();
    let script = r#"
        if [ -z "$SCOPE_ADVICE_VERIFY_PLAN" ]; then leave private; touch recorded; exit; fi
        edits=$(grep -o '"site"' "$SCOPE_ADVICE_VERIFY_PLAN" | wc -l)
        cp "$SCOPE_ADVICE_VERIFY_PLAN" plan-$edits.json
        echo $edits >>log
        run=$(wc -l <log) ms=8 problem=null
        BODY
        for process in 1 2; do
            echo "{\"kernels\": [{\"name\": \"_Z5countPiS_\", \"build\": \"b1\", \"launches\": 2,
                \"total_ms\": $ms, \"untimed_launches\": 0, \"problem\": $problem}]}" \
                >"$SCOPE_ADVICE_SPOOL/host-$process.timings.json"
        done"#;
    lab.script("app", &script.replace("BODY", body));
    lab
}

fn kernel(lab: &Lab, experiment: usize) -> Value {
    lab.json("out.json")["experiments"][experiment]["kernels"][0].clone()
}

#[test]
fn a_gain_is_measured_from_runs_that_take_turns() {
    let lab = lab("echo ok; [ $edits = 0 ] || ms=4.0$run");
    (lab.run("verify --runs 4 --json out.json --record kept.sarec ./app")
        .exits(0))
    .prints("lock.cu:3: fence sc gpu to ")
    .prints("faster")
    .prints("Same exit status and stdout")
    .prints("no proof of safety");
    let found = kernel(&lab, 0);
    assert!((found["before_ms"].as_f64().unwrap() - 4.0).abs() < 1e-9);
    let [low, speedup, high] = ["low", "speedup", "high"].map(|key| found[key].as_f64().unwrap());
    assert!(
        1.9 < low && low < speedup && speedup < high && high < 2.1,
        "{found}"
    );
    assert_eq!(found["launches"], 4);
    assert_eq!(lab.read("log").replace('\n', ""), "004400440");
    assert_eq!(lab.load("kept.sarec"), lab.load("private.sarec"));

    let plan: Plan = serde_json::from_value(lab.json("plan-4.json")).unwrap();
    let edits = plan.kernels[0]
        .edits
        .iter()
        .map(|edit| (edit.site.0, edit.to.unwrap().scope));
    assert_eq!(
        Vec::from_iter(edits),
        [1, 3, 6, 7].map(|site| (site, Scope::Block))
    );
}

#[test]
fn noise_is_no_measurable_change_and_a_loss_is_said() {
    let noisy = lab("ms=8.$((run * 7 % 10))");
    noisy
        .run("verify ./app")
        .exits(0)
        .prints("no measurable change");
    let slower = lab("ms=$((8 + edits))");
    slower
        .run("verify --runs 3 ./app")
        .exits(0)
        .prints("0.67x")
        .prints("slower");
}

#[test]
fn with_no_advice_both_versions_are_the_same() {
    let lab = lab("");
    let mut unproved = lab.recording(Scope::Gpu);
    unproved.kernels[0].graph.is_format_1 = true;
    lab.save("shared.sarec", &unproved);
    let done = lab
        .run("verify --runs 3 --recording shared.sarec ./app")
        .exits(0);
    done.prints("no safe advice").prints("no measurable change");
    assert_eq!(lab.read("log"), "0\n".repeat(7));
    assert!(!lab.path("recorded").exists());
}

#[test]
fn each_finding_is_tried_alone() {
    let lab = lab(r#"grep -q '"site":6' "$SCOPE_ADVICE_VERIFY_PLAN" && ms=4"#);
    lab.run("verify --each --runs 3 --json out.json ./app")
        .exits(0)
        .prints("Not tried: 2 findings");
    let title = |index: usize| lab.json("out.json")["experiments"][index]["title"].to_string();
    let (first, second) = if title(1).contains("lock.cu:3") {
        (1, 2)
    } else {
        (2, 1)
    };
    assert!(title(second).contains("lock.cu:5"));
    let verdicts = [0, first, second].map(|index| kernel(&lab, index)["verdict"].clone());
    assert_eq!(verdicts, ["faster", "no_change", "faster"]);
}

#[test]
fn with_a_recording_a_kernel_brings_its_lines_in_all_their_copies() {
    let lab = lab("");
    lab.write("other.cu", SOURCE);
    let mut recording = lab.recording(Scope::Block);
    let [mut sibling, mut other] = [0, 0].map(|it| recording.kernels[it].clone());
    (sibling.name, other.name) = ("sibling".into(), "other".into());
    for site in &mut other.graph.sites {
        site.origin.frames[0].file = lab.path("other.cu").to_str().unwrap().into();
    }
    recording.kernels.extend([sibling, other]);
    lab.save("three.sarec", &recording);
    let verify = |kernel: &str| {
        lab.run(&format!(
            "verify --runs 3 --recording three.sarec --kernel {kernel} ./app"
        ))
    };
    let done = verify("count").exits(0).prints("4 changes");
    assert!(!done.stdout.contains("other"), "{}", done.stdout);
    let plan: Plan = serde_json::from_value(lab.json("plan-8.json")).unwrap();
    let edited = plan.kernels.iter().filter(|it| !it.edits.is_empty());
    assert_eq!(
        Vec::from_iter(edited.map(|it| &it.name)),
        ["_Z5countPiS_", "sibling"]
    );
    let of_report = lab.run("report three.sarec --kernel typo").exits(2);
    assert_eq!(verify("typo").exits(2).stderr, of_report.stderr);
}

#[test]
fn another_result_fails() {
    for (body, message) in [
        (
            "echo sum $((edits > 0 && run > 3))",
            r#"line 1 of stdout is "sum 1", not "sum 0""#,
        ),
        ("[ $edits = 0 ] || echo more", "lines on stdout is 1, not 0"),
        ("seq 20000; echo $edits", "more bytes"),
        (
            "[ $edits = 0 ] || { echo wrong >&2; exit 3; }",
            "exited with status 3",
        ),
        ("[ $edits = 0 ] || sleep 100", "timed out after 5 s"),
    ] {
        let done = lab(body).run("verify --runs 3 --run-timeout 5 ./app");
        done.exits(1).prints("DIFFERENT").prints(message);
    }
}

#[test]
fn lines_that_vary_by_themselves_are_not_compared() {
    let done = lab("echo took $run; echo ok").run("verify --runs 3 ./app");
    done.exits(0)
        .prints("1 line the same, and 1 line not compared");
}

#[test]
fn a_check_replaces_the_comparison() {
    let lab = lab("echo edits $edits");
    let checked = |check: &str| lab.run(&format!("verify --runs 3 --check '{check}' ./app"));
    checked("grep -q edits").exits(0).prints("the check passed");
    checked("grep -q 0")
        .exits(1)
        .prints("the check exited with status 1");
    checked("echo broken; false")
        .exits(2)
        .says("even without the advice")
        .says("| broken");
}

#[test]
fn every_run_gets_the_same_stdin() {
    let lab = lab("cat >>seen");
    lab.write("input", "x");
    lab.run("verify --runs 3 --stdin input ./app").exits(0);
    let input = std::fs::File::open(lab.path("input")).unwrap();
    finish(lab.command("verify --runs 3 ./app").stdin(input)).exits(0);
    assert_eq!(lab.read("seen"), "x".repeat(14));
}

#[test]
fn tune_and_verify_take_the_options_for_their_runs_alike() {
    let lab = lab("");
    for command in ["tune", "verify"] {
        let run = |options: &str| lab.run(&format!("{command} {options} ./app")).exits(2);
        run("--stdin .").says("--stdin . is not a regular file");
        run("--stdin lock.cu --record lock.cu").says("would be overwritten");
        run("--run-timeout soon").says("--run-timeout");
        run("--recording gone.sarec --check true").says("gone.sarec");
    }
    lab.run("verify --recording private.sarec --record new.sarec ./app")
        .exits(2)
        .says("cannot be used with");
}

#[test]
fn what_cannot_be_measured_is_never_no_change() {
    let lab = lab(r#"[ $edits = 0 ] || problem='"it did not compile"'"#);
    let done = lab.run("verify --runs 3 --json out.json ./app").exits(2);
    done.prints("not measured: it did not compile")
        .says("no kernel could be measured");
    assert_eq!(kernel(&lab, 0)["verdict"], "not_measured");

    let mut closed = lab.recording(Scope::Block);
    closed.kernels[0].code = CodeKind::Sass;
    lab.save("closed.sarec", &closed);
    let done = lab
        .run("verify --recording closed.sarec ./app")
        .exits(0)
        .prints("were recorded through SASS");
    assert!(!done.stdout.contains("no measurable change"));

    lab.run("verify true").exits(2).says("no kernel was seen");
    lab.run("verify --runs 3 --recording private.sarec true")
        .exits(2)
        .prints("did not launch");
}

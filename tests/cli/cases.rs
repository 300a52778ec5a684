//! Recordings of the labelled cases, made on a GPU, graded against their labels.

use crate::support::*;
use scope_advice_core::model::{Confidence, SiteKind};
use scope_advice_core::{analysis, code::source, recording};
use std::fs;
use std::path::{Path, PathBuf};

#[derive(PartialEq)]
enum Demand {
    EveryLabel,
    NoWrongAdvice,
}

const FIRST_CASES: &[&str] = &["tests/cases"];
const ALL_CASES: &[&str] = &["tests/cases", "tests/cases/trust"];
const PROTOCOLS: &[&str] = &["tests/cases/protocols"];
const STREAMS: &[&str] = &["tests/cases/streams"];
const HOPPER: &[&str] = &["tests/cases/hopper"];
const RACES: &[&str] = &["tests/cases/races"];

fn cases(folders: &[&str], extensions: &[&str]) -> Vec<PathBuf> {
    let list = |folder| fs::read_dir(Path::new(REPOSITORY).join(folder)).unwrap();
    let entries = folders.iter().flat_map(list);
    let mut cases = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    let is_wanted = |found: &std::ffi::OsStr| extensions.iter().any(|wanted| found == *wanted);
    cases.retain(|path| path.extension().is_some_and(is_wanted) && !path.ends_with("grade.py"));
    cases.sort();
    assert!(!cases.is_empty());
    cases
}

/// Labels are matched by line number, so a recording of an older text would be graded wrongly.
fn is_recording_of(fixture: &Path, case: &Path) -> bool {
    let today = source::sha256_hex(&fs::read(case).unwrap());
    recording::read(fixture).is_ok_and(|recorded| {
        let sources = recorded.sources.iter();
        let mut versions = sources.filter(|(path, _)| path.ends_with(&file_name(case)));
        versions.all(|(_, file)| file.sha256.as_ref() == Some(&today))
    })
}

fn file_name(path: &Path) -> String {
    format!("/{}", path.file_name().unwrap().display())
}

fn grade(fixtures: &str, folders: &[&str], extensions: &[&str], demand: Demand) {
    let lab = Lab::new();
    let tests = Path::new(REPOSITORY).join("tests");
    let mut grader = lab.command_of("python3".as_ref(), "");
    grader.arg(tests.join("cases/grade.py"));
    grader.args(["--reports", "."]);
    if demand == Demand::NoWrongAdvice {
        grader.arg("--only-wrong-advice");
    }

    let (cases, mut stale) = (cases(folders, extensions), Vec::new());
    for case in &cases {
        let name = case.file_stem().unwrap().display();
        let fixture = tests.join(format!("fixtures/{fixtures}/{name}.sarec"));
        if !is_recording_of(&fixture, case) {
            stale.push(name.to_string());
            continue;
        }
        let text = fs::read_to_string(case).unwrap();
        let mut labels = text.lines().filter_map(|line| line.split_once("~ "));
        let mut report = lab.command(&format!("report --json {name}.json"));
        if demand == Demand::EveryLabel && labels.any(|(_, labels)| labels.contains("paper")) {
            report.args(["--rules", "paper"]);
        }
        finish(report.arg(fixture)).exits(0);
        grader.arg(case);
    }
    let graded = finish(&mut grader);
    assert!(
        stale.is_empty(),
        "{}missing or stale: {stale:?}; run tests/gpu/run cases --update-fixtures",
        graded.stdout
    );
    let all = format!("{0} of {0} cases hold", cases.len());
    graded.exits(0).prints(&all);
}

#[test]
fn with_ptx() {
    grade(
        "cases/default",
        ALL_CASES,
        &["cu", "py"],
        Demand::EveryLabel,
    );
}

#[test]
fn protocols_and_races() {
    grade(
        "cases/default",
        &[PROTOCOLS, RACES].concat(),
        &["cu", "py"],
        Demand::EveryLabel,
    );
    grade("cases/debug", PROTOCOLS, &["cu"], Demand::NoWrongAdvice);
    grade("cases/sass", PROTOCOLS, &["cu"], Demand::NoWrongAdvice);
}

#[test]
fn streams() {
    grade("cases/default", STREAMS, &["cu", "py"], Demand::EveryLabel);
    grade("cases/sass", STREAMS, &["cu"], Demand::NoWrongAdvice);
}

#[test]
fn hoppers_synchronization() {
    grade("cases/default", HOPPER, &["cu", "py"], Demand::EveryLabel);
}

fn hopper_patch(name: &str) -> Done {
    let lab = Lab::new();
    let mut patch = lab.command("patch --include review");
    patch.arg(format!(
        "{REPOSITORY}/tests/fixtures/cases/default/{name}.sarec"
    ));
    finish(patch.current_dir(format!("{REPOSITORY}/{}", HOPPER[0])))
}

#[test]
fn a_fence_stays_where_the_source_has_no_place_that_was_proved() {
    for (name, lines) in [
        ("signal_in_test", &[15, 29][..]),
        ("signal_layouts", &[34, 42]),
        ("poll_then_proxy", &[28]),
        ("poll_syncwarp", &[14]),
        ("poll_layouts", &[50]),
        ("every_thread_fences", &[]),
        ("fence_in_poll", &[]),
        ("one_thread_publishes", &[]),
    ] {
        let stderr = hopper_patch(name).stderr;
        let refusals = stderr.lines().filter(|it| it.contains("cannot be moved"));
        let place = |it: &str| it.split_once(".cu:")?.1.split(':').next()?.parse().ok();
        assert_eq!(
            Vec::<u32>::from_iter(refusals.filter_map(place)),
            lines,
            "{stderr}"
        );
    }
}

#[test]
fn a_moved_fence_needs_no_name_from_its_loop() {
    let diff = hopper_patch("poll_layouts").stdout;
    let calls = diff.lines().filter(|it| it.contains("atomic_thread_fence"));
    assert_eq!(String::from_iter(calls.map(|it| &it[..1])), "-", "{diff}");
}

/// Its labels also fit the recording of the first release, and so allow either confidence.
#[test]
fn nested_locks_are_proved_but_in_format_1() {
    for (folder, confidence) in [
        ("cases", Confidence::Safe),
        ("format-1", Confidence::Review),
    ] {
        let fixture = format!("{REPOSITORY}/tests/fixtures/{folder}/default/nested_locks.sarec");
        let findings = analysis::analyze(
            &recording::read(fixture.as_ref()).unwrap(),
            &Default::default(),
        );
        let fences = findings
            .verdicts
            .iter()
            .filter(|it| it.kind == SiteKind::Fence);
        let advice = Vec::from_iter(fences.flat_map(|it| &it.advice).map(|it| it.confidence));
        assert_eq!(advice, [confidence; 4], "{folder}");
    }
}

#[test]
fn from_a_cubin_with_line_information() {
    grade("cases/cubin", ALL_CASES, &["cu"], Demand::EveryLabel);
}

#[test]
fn in_a_debug_build() {
    grade("cases/debug", ALL_CASES, &["cu"], Demand::NoWrongAdvice);
}

#[test]
fn through_the_sass_recorder() {
    grade("cases/sass", ALL_CASES, &["cu"], Demand::NoWrongAdvice);
}

/// These were written by the first release, and are never remade.
#[test]
fn recordings_of_the_first_release_keep_their_verdicts() {
    for (variant, extensions, demand) in [
        ("default", &["cu", "py"][..], Demand::EveryLabel),
        ("cubin", &["cu"], Demand::EveryLabel),
        ("debug", &["cu"], Demand::NoWrongAdvice),
        ("sass", &["cu"], Demand::NoWrongAdvice),
    ] {
        grade(
            &format!("format-1/{variant}"),
            FIRST_CASES,
            extensions,
            demand,
        );
    }
}

/// Their own tests need a GPU, or use made-up reports.
#[test]
fn the_gpu_tests_and_the_tables_can_read_what_the_tool_writes() {
    let lab = Lab::new();
    lab.run("report private.sarec --json out.json").exits(0);
    let script = r#"
from pathlib import Path
from suite.results import Recording, Report, safe_scope
from tables.report import read_report

assert Recording(Path("private.sarec")).recorded_launches == 1
assert [safe_scope(site) for site in Report(Path("out.json")).sites] == ["block"] * 4
report = read_report(Path("out.json").read_text())
assert (len(report.sites), report.recorded_kernels, report.unrecorded_launches) == (4, 1, 0)
"#;
    let mut python = lab.command_of("python3".as_ref(), "-B -c");
    let path = format!("{REPOSITORY}/tests/gpu:{REPOSITORY}/benchmarks");
    finish(python.arg(script).env("PYTHONPATH", path)).exits(0);
}

//! Recording, tracing and verifying, over the stand-in driver.

use crate::stand_in::*;
use crate::support::finish;
use scope_advice_core::model::{GapCause, GapEffect, MemoryKind, Scope};

/// Two launches of two blocks: in a stream, and in a graph.
const STEPS: &str = "fenced plain graph add-fenced instantiate replay";

#[test]
fn the_shadow_and_the_trace_give_the_same_facts() {
    let lab = with_stand_in();
    for (sharing, level, words) in [("block", Scope::Block, 2), ("gpu", Scope::Gpu, 1)] {
        let under = |setting| record_unchanged(&lab, STEPS, &[("SHARING", sharing), setting]).1;
        let shadow = under(("SCOPE_ADVICE_LEVEL", "full"));
        let group = &shadow.kernels[0].facts[0].groups[0];
        assert_eq!(
            (recorded(&shadow), group.level, group.words, group.memory),
            (2, level, words, MemoryKind::Device)
        );
        for setting in [
            ("SCOPE_ADVICE_TRACE", "trace"),
            ("SCOPE_ADVICE_LEVEL", "naive"),
            ("SCOPE_ADVICE_LEVEL", "para"),
        ] {
            let mut traced = under(setting).kernels;
            let kept = traced[0].facts[0].kept_by_threads.take();
            assert_eq!(kept.unwrap().is_empty(), level == Scope::Block);
            assert_eq!(traced, shadow.kernels, "{setting:?}");
        }
    }
}

#[test]
fn the_published_rules_follow_threads_in_a_trace_and_say_when_they_cannot() {
    let lab = with_stand_in();
    // Whether the fence is reported, and whether a note says how to get the exact answer.
    let report = |level, fencer| {
        let variables = [
            ("SHARING", "gpu"),
            ("FENCER", fencer),
            ("SCOPE_ADVICE_LEVEL", level),
        ];
        record_unchanged(&lab, STEPS, &variables);
        (lab.run("report out.sarec --rules paper --json out.json")).exits(0);
        let report = lab.json("out.json");
        let has = |part: &str, text| report[part].to_string().contains(text);
        (has("sites", "\"paper\""), has("notices", "--level para"))
    };
    assert_eq!(report("full", "other"), (false, true));
    for level in ["naive", "para"] {
        assert_eq!(report(level, "same"), (false, false));
        assert_eq!(report(level, "other"), (true, false));
    }
    assert_eq!(report("sampling", "other"), (true, true));
    let without_rules = lab.run("report out.sarec").exits(0);
    assert!(!without_rules.stdout.contains("--level para"));
}

#[test]
fn a_trace_is_written_and_can_be_checked_against_the_shadow() {
    let lab = with_stand_in();
    let variables = [
        ("SHARING", "gpu"),
        ("SCOPE_ADVICE_TRACE", "trace"),
        ("SCOPE_ADVICE_CROSS_CHECK", "1"),
    ];
    let (_, recording) = record_unchanged(&lab, STEPS, &variables);
    assert_eq!(
        recording.runs[0].notes,
        ["trace and shadow agree on a launch."]
    );
    let mut files = lab
        .path("trace")
        .read_dir()
        .unwrap()
        .map(|it| it.unwrap().path());
    let csv = files
        .find(|file| file.extension().unwrap() == "csv")
        .unwrap();
    let rows = std::fs::read_to_string(&csv).unwrap();
    assert_eq!(rows.matches("st.global.u32").count(), 4, "{rows}");
    let timeline = lab.json(csv.with_extension("json").to_str().unwrap());
    assert!(timeline.to_string().contains("fenced"), "{timeline}");
}

#[test]
fn a_sample_leaves_an_untypical_gap() {
    let variables = [("SHARING", "block"), ("SCOPE_ADVICE_LEVEL", "sampling")];
    let (_, recording) = record_unchanged(&with_stand_in(), STEPS, &variables);
    assert_eq!(
        gaps(&recording),
        [(GapCause::Sampled, GapEffect::Untypical, 0)]
    );
    assert!(recording.kernels[0].facts[0].coarse);
}

#[test]
fn verify_times_the_kernel_with_and_without_its_advice() {
    let lab = with_stand_in();
    // Its check would fail on a kernel with hooks. The stand-in takes 2 ms with the fence, and 1 ms without.
    let check = "--check 'test $(grep -c ^fenced) = 2'";
    let words =
        format!("verify --recorder ptx --runs 3 {check} --json out.json ./program linked {STEPS}");
    let mut command = lab.command(&words);
    finish(
        command
            .env("SHARING", "block")
            .env("LD_LIBRARY_PATH", lab.path("")),
    )
    .exits(0);
    let kernel = &lab.json("out.json")["experiments"][0]["kernels"][0];
    let found = ["launches", "before_ms", "after_ms"].map(|key| kernel[key].as_f64().unwrap());
    assert_eq!(found, [2.0, 2.0, 1.0], "{kernel}");
}

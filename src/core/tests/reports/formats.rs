//! What the text, JSON and classic formats say, and when a report fails.

use super::sample::{FILE, PLAIN, Sample, line};
use super::{advise, at};
use scope_advice_core::config::{FailOn, Format};
use scope_advice_core::model::{
    Confidence, Evidence, Gap, GapCause, GapEffect, Order, Outcome, Place, Run, RunId, Scope,
    SiteKind, Status,
};
use scope_advice_core::report::{explain, terminal::allows_color};
use serde_json::json;

#[test]
fn text() {
    insta::assert_snapshot!(Sample::full(&PLAIN).render(Format::Text));
}

#[test]
fn all_unfolds_what_gains_nothing_and_what_is_in_a_library() {
    let mut sample = Sample::full(&PLAIN);
    for all in [false, true] {
        sample.options.all = all;
        let text = sample.render(Format::Text);
        assert_eq!(text.contains("--> sum.cu:7"), all);
        assert_eq!(text.contains("--> /usr/include/queue.h:40"), all);
        assert_eq!(text.contains("--all"), !all);
    }
}

#[test]
fn explanation() {
    let sample = Sample::full(&PLAIN);
    let places = ["sum.cu:3", "./sum.cu:9", "/src/app/sum.cu:10", "sum+0xa0"];
    let mut texts = Vec::from(places.map(|place| explain(&sample.report(), place, false).unwrap()));
    for place in ["sum.cu:1", "um.cu:3", "sum.cu", "sum+0xa1"] {
        let error = explain(&sample.report(), place, false).unwrap_err();
        texts.push(error.to_string());
    }
    insta::assert_snapshot!(texts.join("\n"));
}

#[test]
fn json() {
    let text = Sample::full(&PLAIN).render(Format::Json);
    let mut report: serde_json::Value = serde_json::from_str(&text).unwrap();
    assert_eq!(report["tool_version"].take(), env!("CARGO_PKG_VERSION"));
    let sites = report["sites"].take();
    let brief = |site: &serde_json::Value| {
        let advice = &site["advice"][0];
        json!([site["line"], site["status"], advice["folded"]])
    };
    assert_eq!(
        Vec::from_iter(sites.as_array().unwrap().iter().map(brief)),
        [
            json!([3, "needed", null]),
            json!([4, "needed", null]),
            json!([6, "advice", null]),
            json!([7, "advice", "no_gain"]),
            json!([8, "advice", null]),
            json!([9, "unreached", null]),
            json!([10, "unknown", null]),
            json!([40, "advice", "library"]),
            json!([null, "advice", null]),
        ]
    );
    report["sites"] = json!([sites[0], sites[4]]);
    insta::assert_snapshot!(format!("{report:#}"));
}

#[test]
fn the_manual_names_every_json_field() {
    fn check(value: &serde_json::Value, manual: &str) {
        for (key, inner) in value.as_object().into_iter().flatten() {
            assert!(manual.contains(&format!("`{key}`")), "{key}");
            check(inner, manual);
        }
        let items = value.as_array().into_iter().flatten();
        items.for_each(|item| check(item, manual));
    }
    let manual = include_str!("../../../../docs/reports.md");
    check(&Sample::full(&PLAIN).json(Format::Json), manual);
}

#[test]
fn classic() {
    let mut sample = Sample::full(&PLAIN);
    let unsaid = sample.report().left_unsaid(Format::Classic, false);
    for words in ["possible data race", "no verdict", "shows 1 more finding"] {
        assert!(unsaid.contains(words), "{unsaid}");
    }
    sample.findings.verdicts.last_mut().unwrap().advice[0].scope = None;
    let needed = &mut sample.findings.verdicts[0];
    advise(
        needed,
        Confidence::Paper,
        Some(at(Order::Sc, Scope::Block)),
        1,
    );
    needed.advice[0].variant = Some(1);
    insta::assert_snapshot!(sample.render(Format::Classic));
}

#[test]
fn colour_is_only_for_text_and_only_where_it_is_wanted() {
    let sample = Sample::full(&PLAIN);
    for format in Format::WORDS.iter().map(|word| word.parse().unwrap()) {
        let has_colour = |color| sample.report().render(format, color).contains('\x1b');
        assert_eq!(
            [false, true].map(has_colour),
            [false, format == Format::Text]
        );
    }
    let with = |name, value: &str| allows_color(|asked| (asked == name).then(|| value.into()));
    assert!(with("TERM", "xterm") && with("NO_COLOR", ""));
    assert!(!with("TERM", "dumb") && !with("NO_COLOR", "0"));
    assert!(!scope_advice_core::report::wants_color(
        &tempfile::tempfile().unwrap()
    ));
}

fn failing(sample: &Sample) -> [bool; 3] {
    [FailOn::Race, FailOn::Safe, FailOn::Review].map(|it| sample.report().fails(it))
}

#[test]
fn a_threshold_is_met_by_what_is_shown_and_at_least_as_serious() {
    let mut sample = Sample::full(&PLAIN);
    assert_eq!(failing(&sample), [true, true, true]);
    sample.findings.races.clear();
    assert_eq!(failing(&sample), [false, true, true]);
    let verdicts = &mut sample.findings.verdicts;
    verdicts.retain(|verdict| verdict.place == line(FILE, 7) || verdict.place == line(FILE, 8));
    assert_eq!(failing(&sample), [false, false, true]);
    sample.findings.verdicts.pop();
    assert_eq!(failing(&sample), [false, false, false]);
    sample.options.all = true;
    assert_eq!(failing(&sample), [false, true, true]);
}

#[test]
fn a_run_that_saw_no_kernel_never_looks_clean() {
    let mut sample = Sample::empty(&PLAIN);
    sample.recording.kernels.clear();
    let failed = Outcome::Failed("it timed out".into());
    for (launches, outcome) in [(0, Outcome::Complete), (5, Outcome::Complete), (5, failed)] {
        let run = &mut sample.recording.runs[0];
        (run.launches, run.outcome) = (launches, outcome);
        for format in Format::WORDS.iter().map(|word| word.parse().unwrap()) {
            let all = sample.render(format) + &sample.report().left_unsaid(format, false);
            assert!(all.contains("so nothing was checked"), "{format:?}: {all}");
        }
        assert_eq!(sample.json(Format::Json)["checked"], false);
        let invocation = &sample.json(Format::Sarif)["runs"][0]["invocations"][0];
        assert_eq!(invocation["executionSuccessful"], false);
        assert_eq!(failing(&sample), [true; 3]);
    }
    sample.recording.runs = vec![Run {
        launches: 5,
        kernels_without_sync: 1,
        ..Run::default()
    }];
    assert!(!sample.render(Format::Text).contains("nothing was checked"));
    assert_eq!(failing(&sample), [false; 3]);
}

#[test]
fn kernels_that_do_not_synchronize_do_not_hide_that_all_others_are_unknown() {
    let mut sample = Sample::full(&PLAIN);
    sample.findings.races.clear();
    (sample.findings.verdicts).retain(|it| it.status == Status::Unknown && it.advice.is_empty());
    assert!(!sample.findings.verdicts.is_empty());
    sample.recording.runs[0].kernels_without_sync = 1;
    assert_eq!(failing(&sample), [true; 3]);
    sample.recording.runs.clear();
    sample
        .recording
        .kernels
        .iter_mut()
        .for_each(|kernel| (kernel.facts, kernel.gaps) = (vec![], vec![]));
    assert_eq!(failing(&sample), [true; 3], "the code was only read");
}

#[test]
fn a_long_kernel_name_keeps_what_tells_it_apart() {
    let scan = "_ZN3cub17CUB_300001_SM_9006detail4scan16DeviceScanKernelIiPfEEvv";
    for (most, shown) in [
        (
            72,
            "cub::CUB_300001_SM_900::detail::scan::DeviceScanKernel<int, float*>",
        ),
        (
            64,
            "cub::CUB_300001_SM_900::detail::scan::DeviceScanKernel<int, …>",
        ),
        (48, "cub::…::DeviceScanKernel<int, float*>"),
        (30, "cub::…::DeviceScanKernel<…>"),
        (12, "cub::…::Dev…"),
    ] {
        assert_eq!(
            scope_advice_core::report::kernel_names::kernel_name_within(scan, most),
            shown
        );
    }
}

#[test]
fn offsets_in_a_closed_library_are_named_only_with_all() {
    let mut sample = Sample::empty(&PLAIN);
    sample.recording.kernels[0].module = Some("/opt/lib/libcublas.so.13".into());
    let bare = sample.add_wide_fence(Place::Code {
        kernel: PLAIN.kernel.into(),
        function: PLAIN.kernel.into(),
        offset: 0xa0,
    });
    (bare.status, bare.advice) = (Status::Unknown, Vec::new());
    bare.caveats = vec!["it has an unknown opcode".into()];
    for all in [false, true] {
        sample.options.all = all;
        let text = sample.render(Format::Text);
        assert!(text.contains("an unknown opcode") && !text.contains("-lineinfo"));
        assert_eq!(text.contains("libcublas.so.13: sum+0xa0"), all);
    }
}

#[test]
fn a_report_of_some_instructions_says_so() {
    let mut sample = Sample::full(&PLAIN);
    sample.recording.runs[0].instructions = Some(10..20);
    let text = sample.render(Format::Text);
    assert!(text.contains("only the instructions 10..20 were analyzed"));
}

#[test]
fn what_was_not_seen_is_grouped_by_its_reason() {
    let mut sample = Sample::empty(&PLAIN);
    let kernel = sample.recording.kernels.pop().unwrap();
    for number in 0..200 {
        let mut unread = kernel.clone();
        unread.name = format!("gemm_{number:03}");
        unread.gaps.push(Gap {
            run: RunId(0),
            effect: GapEffect::Unknown,
            cause: GapCause::Code,
            reason: "it has no PTX".into(),
            launches: 2,
            blocks_per_cluster: 1,
        });
        sample.recording.kernels.push(unread);
    }
    for (label, outcome) in [
        ("input 2 (big)", Outcome::Failed("It timed out.".into())),
        (
            "input 3 (odd)",
            Outcome::Incomplete("A kernel faulted.".into()),
        ),
    ] {
        sample.recording.runs.push(Run {
            label: Some(label.into()),
            outcome,
            launches: 1,
            ..Run::default()
        });
    }
    insta::assert_snapshot!(sample.render(Format::Text));
    assert_eq!(failing(&sample), [true; 3]);
}

#[test]
fn a_file_that_cannot_be_written_does_not_cost_the_others() {
    let folder = tempfile::tempdir().unwrap();
    let mut sample = Sample::full(&PLAIN);
    sample.options.json = Some(folder.path().join("missing/a.json"));
    sample.options.html = Some(folder.path().join("a.html"));
    let error = sample.report().write_files().unwrap_err().to_string();
    assert!(error.contains("missing/a.json"), "{error}");
    let page = std::fs::read_to_string(folder.path().join("a.html")).unwrap();
    assert_eq!(page, sample.render(Format::Html));
}

#[test]
fn what_was_not_recorded_is_neither_needed_nor_without_gain() {
    let mut sample = Sample::empty(&PLAIN);
    let unrecorded = Evidence {
        unrecorded_launches: 3,
        ..Evidence::default()
    };
    let fence = sample.add(line(FILE, 3), SiteKind::Fence, at(Order::Sc, Scope::Gpu));
    fence.evidence = unrecorded.clone();
    for format in [Format::Text, Format::Html] {
        let text = sample.render(format);
        assert!(text.contains("may be needed") && text.contains("nothing was checked"));
        assert!(!text.contains("needed as written"), "{text}");
    }
    let fence = sample.add_wide_fence(line(FILE, 6));
    (fence.evidence, fence.advice[0].gain_cycles) = (unrecorded, 0);
    assert!(sample.render(Format::Text).contains("advice[safe]"));
}

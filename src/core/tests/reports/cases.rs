//! The labelled cases, from their recordings on a GPU through the analysis to reports and patches.

use super::project::{Operation, Project, folded, operations, output_of};
use super::sarif;
use scope_advice_core::code::source::demangle;
use scope_advice_core::config::{Format, Reporting};
use scope_advice_core::model::{Confidence, Place, Recording};
use scope_advice_core::recording;

use scope_advice_core::report::{Report, explain, patch};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

fn tests_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests")
}

/// The source file of each case in the top folder, and its recording.
fn cases() -> Vec<(PathBuf, Recording)> {
    let fixtures = recording::list(&tests_folder().join("fixtures/cases/default")).unwrap();
    let case = |fixture: &PathBuf| {
        let stem = tests_folder()
            .join("cases")
            .join(fixture.file_stem().unwrap());
        let mut sources = ["cu", "py"].into_iter().map(|end| stem.with_extension(end));
        let source = sources.find(|source| source.exists())?;
        Some((source, recording::read(fixture).unwrap()))
    };
    let cases = Vec::from_iter(fixtures.iter().filter_map(case));
    assert!(!cases.is_empty());
    cases
}

/// What a kernel should compile to after the patch: with fences apart, or folded into accesses.
fn advised(report: &Report, kernel: usize, set: Confidence) -> [BTreeSet<Operation>; 2] {
    let mut by_place: BTreeMap<&Place, BTreeSet<Operation>> = BTreeMap::new();
    for verdict in &report.findings().verdicts {
        let to = match report.is_in_library(verdict) {
            true => Some(verdict.semantics),
            false => verdict.edit_in(set).semantics(),
        };
        let graph = &report.recording().kernels[kernel].graph;
        let mut copies = verdict.copies.iter();
        if copies.any(|at| at.kernel == kernel && graph.site(at.site).op.semantics().is_some()) {
            let own = by_place.entry(&verdict.place).or_default();
            own.extend(to.map(|to| (verdict.kind, to)));
        }
    }
    [Clone::clone, folded].map(|form| by_place.values().flat_map(form).collect())
}

/// A kernel's name, without the namespace that it gets in a shared translation unit.
fn own_name(kernel: &str) -> String {
    super::project::units::without_namespace(&demangle(kernel))
}

fn every_patch_applies_and_compiles_to_its_advice(set: Confidence) {
    let project = Project::new();
    let copy = |name: &str| {
        let content = fs::read(tests_folder().join("cases").join(name)).unwrap();
        project.write(name, content)
    };
    copy("case.cuh");
    copy("tma.cuh");
    let (mut patched, mut files, mut wanted) = (0, Vec::new(), Vec::new());
    for (source, recording) in cases() {
        let options = Reporting {
            all: true,
            ..Reporting::default()
        };
        let report = Report::new(&recording, &options).unwrap();
        let own = report.suggestions.iter().filter(|s| s.confidence == set);
        if own.count() == 0 {
            continue;
        }
        let name = source.file_name().unwrap().to_str().unwrap();
        let file = copy(name);
        let patch = patch::make(&report, set == Confidence::Review, &project.root);
        for left in &patch.left_alone {
            let mut verdicts = report.findings().verdicts.iter();
            let is_foreign = verdicts.any(|v| v.place == left.place && report.is_in_library(v));
            assert!(is_foreign, "{left}");
        }
        project.apply(&patch);
        patched += patch.edited;
        if name.ends_with(".py") {
            // It needs a GPU as soon as it is imported.
            output_of(Command::new("python3").args(["-m", "py_compile"]).arg(file));
            continue;
        }
        files.push(file);
        let kernels = recording.kernels.iter().enumerate();
        wanted.push(Vec::from_iter(kernels.map(|(index, kernel)| {
            (demangle(&kernel.name), advised(&report, index, set))
        })));
    }
    let compiled = project.compile_each(&files, "90", true);
    for ((file, mut after), kernels) in files.iter().zip(compiled).zip(wanted) {
        for kernel in &mut after.kernels {
            kernel.name = own_name(&kernel.name);
        }
        for (name, wanted) in kernels {
            let got = operations(&after, &name);
            assert!(wanted.contains(&got), "{file:?}: {got:?}, not {wanted:?}");
        }
    }
    assert!(patched > 0);
}

#[test]
fn safe_patches() {
    every_patch_applies_and_compiles_to_its_advice(Confidence::Safe);
}

#[test]
fn review_patches() {
    every_patch_applies_and_compiles_to_its_advice(Confidence::Review);
}

#[test]
fn every_case_has_valid_sarif_and_an_explanation_of_every_line() {
    let options = Reporting {
        all: true,
        paper: true,
        ..Reporting::default()
    };
    for (_, recording) in cases() {
        let report = Report::new(&recording, &options).unwrap();
        assert!(
            report.sources.stale.is_empty(),
            "{:?}",
            report.sources.stale
        );
        let log = serde_json::from_str(&report.render(Format::Sarif, false)).unwrap();
        sarif::validate(&log).unwrap();
        for verdict in &report.findings().verdicts {
            let place = report.name_of(&verdict.place);
            let text = explain(&report, &place, false).unwrap();
            assert!(text.contains(&place), "{place}: {text}");
        }
    }
}

/// The report and some explanations, without what differs from one recording to the next.
fn as_read(name: &str, places: &[&str]) -> String {
    let fixture = tests_folder().join(format!("fixtures/cases/default/{name}.sarec"));
    let mut recording = recording::read(&fixture).unwrap();
    for device in recording.runs.iter_mut().flat_map(|run| &mut run.devices) {
        device.name = "a GPU".into();
    }
    let facts = recording
        .kernels
        .iter_mut()
        .flat_map(|kernel| &mut kernel.facts);
    for group in facts.flat_map(|facts| &mut facts.groups) {
        let allocation = group.allocation.as_mut().unwrap();
        group.address.0 -= std::mem::take(&mut allocation.base.0);
    }
    let mut report = Report::new(&recording, &Reporting::default()).unwrap();
    let own = report
        .sources
        .files()
        .find(|file| file.ends_with(&format!("/{name}.cu")));
    report.sources.folder = Path::new(own.unwrap()).parent().map(Path::to_owned);
    let mut text = report.render(Format::Text, false);
    for place in places {
        text += &format!("\n$ explain {place}\n");
        text += &explain(&report, place, false).unwrap();
    }
    text
}

#[test]
fn reads_well_for_a_lock_that_stays_in_its_block() {
    insta::assert_snapshot!(as_read("block_lock", &[]));
}

#[test]
fn reads_well_for_the_defaults_of_libcu() {
    insta::assert_snapshot!(as_read("default_atomic_ref", &[]));
}

#[test]
fn reads_well_for_a_race() {
    insta::assert_snapshot!(as_read("missing_acquire", &["missing_acquire.cu:7"]));
}

#[test]
fn reads_well_for_advice_to_review() {
    insta::assert_snapshot!(as_read("store_buffering", &["store_buffering.cu:7"]));
}

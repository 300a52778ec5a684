//! The diff and the files that it is for.

use super::project::{Project, lossy, make_patch, output_of};
use super::sample::{FILE, PLAIN, Sample, TEXT, line, source_file};
use super::{advise, at};
use scope_advice_core::model::{Confidence, Order, Scope, SiteKind};
use scope_advice_core::report::patch::{self, Patch};
use std::fs;
use std::path::Path;
use std::process::Command;

/// Advice to narrow the fences on these lines of a file with this content.
fn sample(file: &str, content: &[u8], lines: &[u32]) -> Sample {
    let mut sample = Sample::empty(&PLAIN);
    (sample.recording.sources).insert(file.into(), source_file(content));
    for &number in lines {
        sample.add_wide_fence(line(file, number));
    }
    sample
}

fn patch_in(project: &Project, sample: Sample) -> Patch {
    make_patch(&sample.recording, sample.findings.verdicts, &project.root)
}

fn reasons(patch: &Patch) -> Vec<&str> {
    patch.left_alone.iter().map(|left| &*left.reason).collect()
}

const SMALL: &[u8] = b"__device__ void f() {\n  __threadfence();\n}\n";
const NARROWED: &[u8] = b"__device__ void f() {\n  __threadfence_block();\n}\n";

#[test]
fn every_other_byte_of_a_file_stays_however_it_was_saved() {
    let before = "// é\n__device__ void f() {\n\t__threadfence();\n\t__threadfence();\n\t__threadfence();\n\
                  \x0c\n\t__threadfence(); }\n";
    let after = "// é\n__device__ void f() {\n\t__threadfence_block();\n#if __CUDA_ARCH__ >= 900\n\
                 \tasm volatile(\"fence.release.gpu;\" ::: \"memory\");\n#else\n\t__threadfence();\n\
                 #endif\n\x0c\n\t__threadfence_block(); }\n";
    let ways: [fn(&str) -> Vec<u8>; 6] = [
        |text| text.into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| text.trim_end().into(),
        |text| format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")).into(),
        |text| text.chars().map(|latin_1| latin_1 as u8).collect(),
    ];
    for saved in ways {
        let project = Project::new();
        let file = project.write("a.cu", saved(before));
        let name = file.to_str().unwrap();
        let mut sample = sample(name, &saved(before), &[3, 7]);
        for (number, to) in [(4, None), (5, Some(at(Order::Release, Scope::Gpu)))] {
            let fence = sample.add(
                line(name, number),
                SiteKind::Fence,
                at(Order::Sc, Scope::Gpu),
            );
            advise(fence, Confidence::Safe, to, 1);
        }
        let patch = patch_in(&project, sample);
        assert_eq!((patch.edited, reasons(&patch)), (4, vec![]));
        project.apply(&patch);
        let patched = fs::read(&file).unwrap();
        assert!(patched == saved(after), "{:?}", lossy(&patched));
    }
}

#[test]
fn git_takes_any_file_name() {
    let names = [
        "a b.cu",
        "sub/größe.cu",
        "q\"\\.cu",
        "tab\t.cu",
        "new\n+++ line.cu",
        "-x.cu",
    ];
    for name in names {
        let project = Project::new();
        let file = project.write(name, SMALL);
        project.apply(&patch_in(
            &project,
            sample(file.to_str().unwrap(), SMALL, &[2]),
        ));
        assert_eq!(fs::read(file).unwrap(), NARROWED, "{name:?}");
    }
}

#[test]
fn the_diff_applies_in_a_subfolder_of_a_repository() {
    let mut project = Project::new();
    let file = project.write("sub/a.cu", SMALL);
    output_of(Command::new("git").arg("init").arg(&project.root));
    project.root.push("sub");
    let patch = patch_in(&project, sample(file.to_str().unwrap(), SMALL, &[2]));
    let diff = project.write("advice.diff", patch.diff);
    output_of(
        Command::new("git")
            .arg("apply")
            .arg(diff)
            .current_dir(&project.root),
    );
    assert_eq!(fs::read(file).unwrap(), NARROWED);
}

#[test]
fn a_file_recorded_in_another_checkout_is_found_by_its_hash() {
    let project = Project::new();
    let other = project.write("a.cu", b"// another file of that name\n");
    let file = project.write("src/a.cu", SMALL);
    project.apply(&patch_in(
        &project,
        sample("/build/7/src/a.cu", SMALL, &[2]),
    ));
    assert_eq!(fs::read(file).unwrap(), NARROWED);
    assert!(fs::read(other).unwrap().starts_with(b"// another"));
}

#[test]
fn a_file_that_changed_or_is_out_of_reach_is_listed() {
    let (project, elsewhere) = (Project::new(), Project::new());
    let changed = project.write("changed.cu", [b"\n", SMALL].concat());
    let outside = elsewhere.write("outside.cu", SMALL);
    let link = project.root.join("link.cu");
    std::os::unix::fs::symlink(&outside, &link).unwrap();
    let gone = project.root.join("gone.cu");
    for (file, reason) in [
        (&changed, "has changed since the run"),
        (&outside, "is not under"),
        (&link, "is not under"),
        (&gone, "is not under"),
    ] {
        let patch = patch_in(&project, sample(file.to_str().unwrap(), SMALL, &[2]));
        assert!(patch.diff.is_empty(), "{file:?}");
        assert!(reasons(&patch)[0].contains(reason), "{:?}", reasons(&patch));
    }
}

#[test]
fn a_file_with_two_names_is_left_alone() {
    let project = Project::new();
    let file = project.write("sub/a.cuh", SMALL);
    let other = project.root.join("sub/../sub/a.cuh");
    let [file, other] = [&file, &other].map(|path| path.to_str().unwrap());
    let mut sample = sample(file, SMALL, &[2]);
    (sample.recording.sources).insert(other.into(), source_file(SMALL));
    sample.add(line(other, 2), SiteKind::Fence, at(Order::Sc, Scope::Gpu));
    let patch = patch_in(&project, sample);
    assert!(patch.diff.is_empty());
    assert!(reasons(&patch)[0].contains("two paths"));
}

#[test]
fn a_name_that_the_file_redefines_is_left_alone() {
    let project = Project::new();
    let text = [b"# define __threadfence() my_fence()\n", SMALL].concat();
    let file = project.write("a.cu", &text);
    let patch = patch_in(&project, sample(file.to_str().unwrap(), &text, &[3]));
    assert_eq!(reasons(&patch), ["`__threadfence` is a macro here"]);
}

#[test]
fn review_advice_is_patched_only_when_asked_for() {
    let project = Project::new();
    project.write(Path::new(FILE).file_name().unwrap().to_str().unwrap(), TEXT);
    let sample = Sample::full(&PLAIN);
    let shown = [false, true].map(|review| {
        let patch = patch::make(&sample.report(), review, &project.root);
        let left = patch.left_alone.iter().map(|left| format!("{left}\n"));
        lossy(&patch.diff) + &left.collect::<String>()
    });
    insta::assert_snapshot!(shown.join("\n==== with review ====\n"));
}

/// The recording's line numbers and the file's text need not fit each other.
#[test]
fn no_cut_of_a_source_file_makes_a_report_panic() {
    let text = "#include <cuda/std/atomic> /* é\n*/ void f() { R\"x(\n)x\"; 'é' \\\n\
        if (a) ::cuda::std::atomic_ref<int>(*p).store(1); else __threadfence();\n\
        asm volatile(\"@p fence.sc.gpu; é\" :: \"l\"(p)); atomicAdd(p, 1); }\n\
        tl.atomic_add(p, 1, sem='''acq_rel''', scope=\"gpu\") __nv_atomic_load_n(p, __NV_ATOMIC_SEQ_CST)";
    let cuts = text
        .char_indices()
        .flat_map(|(at, _)| [&text[..at], &text[at..]]);
    for (cut, file) in cuts.flat_map(|cut| [(cut, "a.cu"), (cut, "a.py")]) {
        let mut sample = sample(file, cut.as_bytes(), &[]);
        for number in 0..8 {
            let to = [None, Some(at(Order::Acquire, Scope::Gpu))][cut.len() % 2];
            let fence = sample.add(
                line(file, number),
                SiteKind::Fence,
                at(Order::Sc, Scope::Gpu),
            );
            advise(fence, Confidence::Safe, to, 1);
            let from = at(Order::Relaxed, Scope::Gpu);
            let atomic = sample.add(line(file, number), SiteKind::Atomic, from);
            advise(
                atomic,
                Confidence::Safe,
                Some(at(Order::Relaxed, Scope::Cluster)),
                1,
            );
        }
        let json = sample.json(scope_advice_core::config::Format::Json);
        assert_eq!(json["sites"].as_array().unwrap().len(), 16);
        let text = sample.render(scope_advice_core::config::Format::Text);
        assert_eq!(text.matches("advice[safe]").count(), 8, "{cut:?}");
    }
}

#[test]
fn an_edit_that_gains_nothing_and_depends_on_the_input_needs_all() {
    let project = Project::new();
    let file = project.write("a.cu", SMALL);
    for (gain, any_input, all, edited) in [
        (0, false, false, 0),
        (0, false, true, 1),
        (0, true, false, 1),
        (1, false, false, 1),
    ] {
        let mut sample = sample(file.to_str().unwrap(), SMALL, &[2]);
        let advice = &mut sample.findings.verdicts[0].advice[0];
        (advice.gain_cycles, advice.any_input) = (gain, any_input);
        sample.options.all = all;
        let patch = patch::make(&sample.report(), false, &project.root);
        assert_eq!((patch.edited, patch.without_gain), (edited, 1 - edited));
        let json = sample.json(scope_advice_core::config::Format::Json);
        assert_eq!(json["sites"][0]["advice"][0]["fix"]["edits"][0]["line"], 2);
    }
}

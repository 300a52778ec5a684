//! Kernels without PTX, over the stand-in for the Compute Sanitizer.

use crate::stand_in::*;
use crate::support::{Lab, finish};
use scope_advice_core::analysis;
use scope_advice_core::model::{CodeKind, Confidence, Gap, GapCause, GapEffect, Recording, Scope};
use std::collections::BTreeSet;

fn with_machine_code(more: &str) -> Lab {
    let source = "__constant__ int scale;
        __global__ void fenced(int *out, int value) { *out = value MORE; __threadfence(); }
        __global__ void plain(int *out, int value) {}";
    with_kernels(&source.replace("MORE", more))
}

fn with_kernels(source: &str) -> Lab {
    let lab = with_stand_in();
    lab.write("kernels.cu", format!("extern \"C\" {{ {source} }}"));
    let build = "-cubin -arch=sm_90 kernels.cu -o kernels.cubin";
    finish(&mut lab.command_of("nvcc".as_ref(), build)).exits(0);
    lab
}

fn take(lab: &Lab, steps: &str, launches: &str) -> (String, Recording) {
    let sanitizer = lab.path("libcuda.so.1");
    let variables = [
        ("SCOPE_ADVICE_RECORDER", "auto"),
        ("SCOPE_ADVICE_SANITIZER", sanitizer.to_str().unwrap()),
        ("SCOPE_ADVICE_SASS_LAUNCHES", launches),
        ("SHARING", "block"),
    ];
    record_unchanged(lab, &format!("machine-code {steps}"), &variables)
}

#[test]
fn a_module_is_patched_only_while_its_launches_are_recorded() {
    let lab = with_machine_code("");
    let (ran, recording) = take(&lab, "fenced fenced plain fenced fenced", "3");
    assert_eq!(
        ran,
        "patched fenced(3) patched fenced(4) plain(5) patched fenced(6) fenced(7)"
    );
    let kernel = &recording.kernels[0];
    assert_eq!(
        (kernel.code, kernel.facts[0].groups[0].level),
        (CodeKind::Sass, Scope::Block)
    );
    let filtered = vec![(GapCause::Filtered, GapEffect::Untypical, 1)];
    assert_eq!((recorded(&recording), gaps(&recording)), (3, filtered));
    assert_eq!(calls(&lab, "sanitizerEnableCallback").concat(), "101010");
}

#[test]
fn a_second_run_needs_no_disassembly() {
    let lab = with_machine_code("");
    lab.script("nvdisasm", r#"echo ran >>"$LAB/runs"; exec nvdisasm "$@""#);
    let sanitizer = lab.path("libcuda.so.1");
    let variables = [
        ("SCOPE_ADVICE_RECORDER", "auto"),
        ("SCOPE_ADVICE_SANITIZER", sanitizer.to_str().unwrap()),
        ("SCOPE_ADVICE_NVDISASM", "./nvdisasm"),
    ];
    let [first, second] =
        [(); 2].map(|()| record_unchanged(&lab, "machine-code fenced", &variables).1);
    assert_eq!((recorded(&second), lab.read("runs").as_str()), (1, "ran\n"));
    assert_eq!(first.kernels[0].graph, second.kernels[0].graph);
}

#[test]
fn where_a_graph_has_the_module_a_copy_is_patched() {
    let lab = with_machine_code("");
    for (steps, wanted) in [
        (
            "graph add-fenced add-plain instantiate replay replay replay",
            "patched fenced(4) plain(5) patched fenced(4) plain(5) fenced(4) plain(5)",
        ),
        (
            "graph add-plain instantiate fenced replay fenced",
            "patched fenced(6) plain(4) patched fenced(8)",
        ),
        (
            "graph add-fenced branch add-fenced instantiate replay",
            "patched fenced(4) patched fenced(6)",
        ),
        (
            "fenced graph add-fenced instantiate replay",
            "patched fenced(3) patched fenced(5)",
        ),
    ] {
        let (ran, recording) = take(&lab, steps, "2");
        assert_eq!((ran.as_str(), recorded(&recording)), (wanted, 2), "{steps}");
    }
}

#[test]
fn nothing_is_patched_beside_a_capture_or_in_a_copy_that_would_lack_the_constants() {
    let lab = with_machine_code("* scale");
    for (steps, reason) in [
        ("graph add-fenced instantiate replay", "`__constant__`"),
        (
            "stream capture plain swap fenced swap end",
            "being captured",
        ),
    ] {
        let (ran, recording) = take(&lab, steps, "3");
        let gap = &recording.kernels[0].gaps[0];
        assert!(
            ran.starts_with("fenced(") && gap.reason.contains(reason),
            "{steps}: {ran} {gap:?}"
        );
    }
}

#[test]
fn a_call_through_a_pointer_is_followed_and_nothing_is_safe() {
    let lab = with_kernels(
        r#"__device__ void publish(int *out) { out[1] = 1; __threadfence(); __threadfence_system(); }
        __device__ void (*roles[])(int *) = {publish, nullptr};
        __global__ void fenced(int *out, int value) { *out = value; roles[value](out); }
        __global__ void plain(int *out, int value) { __threadfence(); }"#,
    );
    let (ran, recording) = take(&lab, "plain fenced", "1");
    assert_eq!(ran, "patched plain(3) patched fenced(4)");
    let placed = calls(&lab, "sanitizerPatchInstructions");
    assert_eq!(
        placed.iter().filter(|it| it.ends_with("sa_call")).count(),
        1
    );

    let kernel = recording
        .kernels
        .iter()
        .find(|it| it.name == "fenced")
        .unwrap();
    let causes = Vec::from_iter(kernel.gaps.iter().map(|gap| gap.cause));
    assert!(
        kernel.graph.is_understood() && causes.contains(&GapCause::Pointers),
        "{:?}",
        kernel.gaps
    );
    let recording = Recording {
        kernels: vec![kernel.clone()],
        ..recording.clone()
    };
    let findings = analysis::analyze(&recording, &Default::default());
    let advice = findings.verdicts.iter().flat_map(|it| &it.advice);
    let confidences = BTreeSet::from_iter(advice.map(|it| it.confidence));
    assert_eq!(confidences, [Confidence::Review].into());

    let (_, unrecorded) = take(&lab, "graph add-fenced instantiate replay", "1");
    let is_unknown = |gap: &Gap| gap.effect == GapEffect::Unknown && gap.reason.contains("pointer");
    assert!(unrecorded.kernels[0].gaps.iter().any(is_unknown));
}

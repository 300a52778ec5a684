//! Kernels without PTX, over the stand-in for the Compute Sanitizer.

use crate::stand_in::*;
use crate::support::{Lab, finish};
use scope_advice_core::model::{CodeKind, GapCause, GapEffect, Recording, Scope};

fn with_machine_code(more: &str) -> Lab {
    let lab = with_stand_in();
    let source = r#"extern "C" {
        __constant__ int scale;
        __global__ void fenced(int *out, int value) { *out = value MORE; __threadfence(); }
        __global__ void plain(int *out, int value) {}
    }"#;
    lab.write("kernels.cu", source.replace("MORE", more));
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

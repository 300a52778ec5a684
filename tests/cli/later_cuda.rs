//! The preload library among driver functions and graph nodes from after CUDA 13.0.

use crate::stand_in::{build, over_stand_in, with_driver};
use crate::support::{Lab, finish};
use scope_advice_core::model::{GapCause, GapEffect, Scope};

type Gaps = Vec<(GapCause, GapEffect)>;

const BESIDE_A_COPY: (GapCause, GapEffect) = (GapCause::Overlap, GapEffect::WorstCase(Scope::Sys));

fn built_with(options: &str) -> Lab {
    let lab = with_driver("later_driver.c");
    build(
        &lab,
        "later_program.c",
        &format!("{options} libcuda.so.1"),
        "program",
    );
    lab
}

/// The program's output, and its kernel's gaps.
fn record(lab: &Lab, steps: &str, variables: &[(&str, &str)]) -> (String, Gaps) {
    let done = finish(over_stand_in(lab, steps, variables).env("QUIET", "1")).exits(0);
    let recording = lab.load("out.sarec");
    let gaps = recording.kernels[0].gaps.iter();
    (
        done.stdout,
        gaps.map(|gap| (gap.cause, gap.effect)).collect(),
    )
}

#[test]
fn a_newer_runtime_loses_no_advice_by_its_lookups_or_host_functions() {
    assert_eq!(
        record(&built_with(""), "launch host-function launch", &[]).1,
        []
    );
}

#[test]
fn a_call_to_an_unknown_function_works_and_leaves_no_advice_safe() {
    let doubted = (
        "721\n".to_owned(),
        vec![(GapCause::Launch, GapEffect::Untypical)],
    );
    let lab = built_with("");
    assert_eq!(record(&lab, "launch by-lookup", &[]), doubted);
    assert_eq!(record(&lab, "launch by-dlsym", &[]), doubted);
    assert_eq!(
        record(&built_with("-DLINKED"), "launch linked", &[]),
        doubted
    );
}

#[test]
fn the_new_copies_overlap_a_kernel() {
    let lab = built_with("");
    for steps in ["launch copy", "copy launch", "launch decompress"] {
        assert_eq!(record(&lab, steps, &[]).1, [], "{steps}");
        let partners = &lab.load("out.sarec").kernels[0].facts[0].partners;
        assert!(
            partners.iter().any(|it| it.scope == Scope::Sys),
            "{steps}: {partners:?}"
        );
    }
}

#[test]
fn memory_that_is_bound_to_an_endpoint_is_open_to_other_devices() {
    let lab = built_with("");
    let reach = |steps| {
        Vec::from_iter(
            record(&lab, steps, &[("TROUBLE", "launch")])
                .1
                .iter()
                .map(|gap| gap.1),
        )
    };
    assert_eq!(reach("launch"), [GapEffect::WorstCase(Scope::Gpu)]);
    assert_eq!(reach("bind launch"), [GapEffect::WorstCase(Scope::Sys)]);
}

#[test]
fn a_graph_node_is_a_copy_unless_its_type_is_known_to_move_no_data() {
    let lab = built_with("");
    for (kind, is_copy) in [
        ("3", false),
        ("5", false),
        ("14", true),
        ("17", true),
        ("18", true),
        ("99", true),
    ] {
        let (_, gaps) = record(&lab, "graph", &[("NODE_TYPE", kind), ("UNCOPYABLE", "1")]);
        assert_eq!(
            (gaps.len(), gaps.contains(&BESIDE_A_COPY)),
            (1 + usize::from(is_copy), is_copy),
            "{kind}: {gaps:?}"
        );
    }
}

#[test]
fn a_graph_node_that_prefers_larger_clusters_is_unknown() {
    let (lab, node) = (
        built_with(""),
        [("NODE_TYPE", "5"), ("PREFERRED_CLUSTER", "4")],
    );
    for variables in [&node[..], &[node[0], node[1], ("UNCOPYABLE", "1")]] {
        let (_, gaps) = record(&lab, "graph", variables);
        assert_eq!(
            Vec::from_iter(gaps.iter().map(|gap| gap.1)),
            [GapEffect::Unknown]
        );
    }
}

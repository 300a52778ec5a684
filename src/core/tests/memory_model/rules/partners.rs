//! Launches that overlap. With `streams`, each cluster is a launch of its own.

use super::evidence::safe_and_review;
use super::*;

/// As [`COUNTER_IN_ONE_BLOCK`], on the lines from 100 and from 200, beside another launch.
fn beside(other: &str, with: &str) -> Recording {
    record(&format!(
        "with: {with}\n{COUNTER_IN_ONE_BLOCK}\n0.1.0: {other}"
    ))
}

fn links(recording: &Recording) -> Vec<Link> {
    let partners = recording.kernels[0].facts[0].partners.iter();
    partners
        .map(|it| it.link)
        .filter(|&it| it != Link::Unrelated)
        .collect()
}

#[test]
fn with_no_flag_in_common_a_launch_gets_the_advice_that_it_would_alone() {
    let alone = safe_and_review(&record(COUNTER_IN_ONE_BLOCK));
    assert_eq!(alone[0], "sc.cta sc.cta");
    for other in ["st y = 1", "red.relaxed.gpu g += 1"] {
        let recording = beside(other, "streams");
        assert_eq!(
            (links(&recording), safe_and_review(&recording)),
            (vec![], alone.clone()),
            "{other}"
        );
    }
}

#[test]
fn a_flag_in_common_keeps_its_fences_and_the_witness_names_the_partner() {
    let recording = record(&format!("with: streams\n{COUNTER}"));
    assert_eq!(
        safe_and_review(&recording),
        ["- -", "release.gpu acquire.gpu"]
    );
    let findings = analyze(&recording);
    for (line, other) in [(101, "kernel `kernel1`"), (201, "kernel `kernel0`")] {
        let witness = &at(&findings, line).witnesses[0];
        assert_eq!(
            (witness.level, witness.partner.as_deref()),
            (Scope::Gpu, Some(other))
        );
    }
}

#[test]
fn only_the_flag_in_common_is_open_to_the_partner() {
    let recording = beside("red.relaxed.gpu g += 1", "streams");
    assert_eq!(
        change(at(&analyze(&recording), 102), Confidence::Safe),
        "relaxed.cta"
    );
    let program = "with: streams\n0.0.0: red.relaxed.gpu f += 1; red.relaxed.gpu g += 1\n0.1.0: st.relaxed.gpu g = 2";
    let findings = analyze(&record(program));
    assert_eq!(
        [100, 101].map(|line| change(at(&findings, line), Confidence::Safe)),
        ["relaxed.cta", "-"]
    );
}

#[test]
fn a_reduction_in_common_stays_atomic_and_is_no_flag() {
    let recording = record(
        "with: streams\n0.0.0: st x = 1; red.release.gpu f += 1\n0.1.0: red.relaxed.gpu f += 1",
    );
    assert_eq!(links(&recording), [Link::Reductions]);
    assert_eq!(
        change(at(&analyze(&recording), 101), Confidence::Safe),
        "relaxed.gpu"
    );
}

#[test]
fn an_unrecorded_partner_costs_confidence_and_is_named() {
    let recording = beside("red.relaxed.gpu g += 1", "one-stream-recorded");
    assert_eq!(links(&recording), [Link::Unrecorded]);
    assert_eq!(safe_and_review(&recording), ["- -", "sc.cta sc.cta"]);
    let findings = analyze(&recording);
    let checks = &advice(at(&findings, 101), Confidence::Review)
        .unwrap()
        .assumptions;
    assert!(
        checks[0]
            .text
            .contains("shares no flag with kernel `kernel1`"),
        "{checks:?}"
    );
}

#[test]
fn a_fence_stays_for_a_flag_of_the_next_kernel_if_its_partner_has_one_in_common_with_any() {
    let own = "with: streams\n0.0.0: st x = 1; fence.sc.gpu\n0.1.0: red.relaxed.gpu f += 1";
    assert_eq!(safe(own), "sc.cta");
    let recording = record(&format!("{own}\n0.2.0: ld.relaxed.gpu f until 1"));
    assert!(links(&recording).iter().all(|&it| it == Link::Relay));
    assert_eq!(safe_and_review(&recording)[0], "-");
}

#[test]
fn a_copy_that_was_not_seen_may_touch_any_data_but_no_flag() {
    let unseen = |program: &str| {
        let mut recording = record(program);
        let facts = &mut recording.kernels[0].facts[0];
        facts.unseen = [ClassId(0)].into();
        facts.quiet.insert(ClassId(0));
        for group in &mut facts.groups {
            group.classes.retain(|&class| class != ClassId(0));
        }
        safe_and_review(&recording)
    };
    assert_eq!(unseen(COUNTER), ["- -", "release.gpu acquire.gpu"]);
    assert_eq!(unseen(COUNTER_IN_ONE_BLOCK)[0], "sc.cta sc.cta");
}

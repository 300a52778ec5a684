//! What other data, another schedule, another launch or another copy of a line could need.

use super::evidence::{gap, safe_and_review};
use super::*;

fn site_at(recording: &mut Recording, line: u32) -> &mut Site {
    let mut sites = recording.kernels[0].graph.sites.iter_mut();
    let is_there = |site: &&mut Site| {
        site.op != Op::Flow && site.origin.frames.first().is_some_and(|it| it.line == line)
    };
    sites.find(is_there).expect("a site on the line")
}

fn access_at(recording: &mut Recording, line: u32) -> &mut Access {
    match &mut site_at(recording, line).op {
        Op::Access(access) => access,
        other => panic!("{other:?} is no access"),
    }
}

fn assumptions(recording: &Recording, line: u32) -> String {
    let findings = analyze(recording);
    let review = advice(at(&findings, line), Confidence::Review).unwrap();
    Vec::from_iter(review.assumptions.iter().map(|it| &*it.text)).join(" ")
}

#[test]
fn a_flag_whose_address_is_loaded_may_be_shared() {
    let mut recording = record(COUNTER_IN_ONE_BLOCK);
    access_at(&mut recording, 100).address_from.data = true;
    assert_eq!(safe_and_review(&recording)[0], "sc.cta sc.cta");
    access_at(&mut recording, 102).address_from.data = true;
    assert_eq!(
        safe_and_review(&recording),
        ["release.gpu acquire.gpu", "sc.cta sc.cta"]
    );
    assert!(assumptions(&recording, 101).contains("Loaded data or timing decides"));
}

#[test]
fn data_that_only_the_last_block_reads_may_be_shared() {
    let mut recording = record(
        "0.0.0: st x = 1; fence.sc.gpu; atom.relaxed.gpu f += 1 if 1 guards 2; fence.sc.gpu; ld x
0.1.0: atom.relaxed.gpu f += 1",
    );
    assert_eq!(
        safe_and_review(&recording),
        ["release.gpu acquire.gpu", "sc.cta sc.cta"]
    );
    access_at(&mut recording, 102).steers.clear();
    assert_eq!(safe_and_review(&recording)[0], "sc.cta sc.cta");
}

#[test]
fn words_that_no_flag_can_hand_over_cost_only_their_own_atomics() {
    let mut recording = record(
        "0.0.0: atom.relaxed.gpu f += 1; fence.sc.gpu; red.relaxed.gpu y += 1
0.1.0: atom.relaxed.gpu f += 1",
    );
    for (line, bases) in [(100, 1), (102, 2), (200, 1)] {
        access_at(&mut recording, line).address_from.bases = bases;
    }
    access_at(&mut recording, 102).address_from.data = true;
    assert_eq!(safe_and_review(&recording)[0], "sc.cta");
    assert_eq!(change(at(&analyze(&recording), 102), Confidence::Safe), "-");
}

#[test]
fn a_fence_must_suit_the_launches_in_which_it_did_not_run() {
    let mut recording = record(COUNTER_IN_ONE_BLOCK);
    let mut shared = record(COUNTER).kernels.remove(0).facts.remove(0);
    let code = &recording.kernels[0].graph;
    (shared.executions).retain(|&site, _| !matches!(code.site(site).op, Op::Fence(_)));
    recording.kernels[0].facts.push(shared);
    assert_eq!(
        safe_and_review(&recording),
        ["release.gpu acquire.gpu", "sc.cta sc.cta"]
    );
}

#[test]
fn the_elements_of_a_vector_are_several_flags() {
    for instruction in ["red.global.v2.f32.add", "RED.E.ADD.F16x2.STRONG.GPU"] {
        let mut recording = record(COUNTER);
        let site = site_at(&mut recording, 102);
        site.origin.instruction = instruction.into();
        site.read_qualifiers();
        assert_eq!(safe_and_review(&recording)[0], "- -", "{instruction}");
    }
}

#[test]
fn a_last_fence_serves_the_next_kernel_where_another_party_can_watch() {
    let mut recording = record("0.0.0: st x = 1; fence.sc.sys");
    assert_eq!(safe_and_review(&recording)[0], "sc.cta");
    let mut overlapped = recording.clone();
    overlapped.kernels[0].gaps = vec![gap(GapEffect::WorstCase(Scope::Gpu), GapCause::Overlap)];
    assert_eq!(safe_and_review(&overlapped)[0], "sc.gpu");
    recording.kernels[0].facts[0].groups[0].memory = MemoryKind::Host;
    assert_eq!(safe_and_review(&recording), ["-", "release.sys"]);
    assert_eq!(safe("0.0.0: fence.sc.sys"), "-");
}

#[test]
fn a_flag_on_the_way_to_a_trap_counts() {
    let mut recording = record(COUNTER);
    site_at(&mut recording, 102).next.clear();
    let sites = &recording.kernels[0].graph.sites;
    let exit = sites.iter().position(|site| site.op == Op::Exit).unwrap();
    site_at(&mut recording, 101).next.push(SiteId(exit as u32));
    assert_eq!(safe_and_review(&recording)[0], "release.gpu acquire.gpu");
}

#[test]
fn a_hidden_copy_leaves_only_advice_to_review_and_is_named() {
    let mut recording = record(COUNTER_IN_ONE_BLOCK);
    let file = site_at(&mut recording, 101).origin.frames[0]
        .file
        .to_string();
    let copy = HiddenCopy {
        lines: [101].into(),
        holder: "`elsewhere`".into(),
    };
    recording.sources.entry(file).or_default().hidden_copies = vec![copy];
    assert_eq!(safe_and_review(&recording), ["- sc.cta", "sc.cta -"]);
    assert!(assumptions(&recording, 101).contains("`elsewhere`"));
}

#[test]
fn a_site_that_may_be_from_either_line_binds_both() {
    let mut recording = record(
        "0.0.0: fence.sc.gpu; st y = 1; fence.sc.gpu; st x = 1; fence.sc.gpu; red.relaxed.gpu f += 1
0.1.0: ld.relaxed.gpu f until 1; fence.sc.gpu; ld x",
    );
    assert_eq!(
        change(at(&analyze(&recording), 100), Confidence::Safe),
        "sc.cta"
    );
    let callers = [100, 102].map(|line| site_at(&mut recording, line).origin.frames.clone());
    let doubtful = &mut site_at(&mut recording, 104).origin;
    doubtful.frames[0].file = "/usr/include/cuda/atomic".into();
    doubtful.possible_callers = callers.into();
    let findings = analyze(&recording);
    for line in [100, 102] {
        assert_eq!(change(at(&findings, line), Confidence::Safe), "release.gpu");
    }
}

#[test]
fn a_word_that_only_the_compiler_reads_is_in_no_race() {
    let mut recording = record("0.0.0: st x = 1\n0.1.0: ld x; fence.sc.gpu");
    assert_eq!(analyze(&recording).races.len(), 1);
    access_at(&mut recording, 200).surplus_words = 1;
    assert_eq!(analyze(&recording).races.len(), 0);
}

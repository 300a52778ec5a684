//! Which strong words advice to review takes for data, for whole messages and for locks, and the
//! programs that only look so.

use super::*;

const LOCKED: &str = "holds the same lock";
const PUBLISHED: &str = "that the flag publishes";
const MESSAGE: &str = "whole message";
const POLLING: &str = "only there to acquire";
const LOCK: &str = "only a lock";

fn findings(program: &str) -> Findings {
    analyze(&record_unproved(program))
}

/// What all advice together leaves of these lines.
fn left<const N: usize>(program: &str, lines: [u32; N]) -> String {
    let findings = findings(program);
    let left = lines.map(|line| {
        let left = at(&findings, line).edit_in(Confidence::Review).semantics();
        left.map_or("none".into(), spelling::qualifiers)
    });
    left.join(" ")
}

/// The checks of one line that come before the general one, each with its lines.
fn checks(program: &str, wanted: u32) -> Vec<(&'static str, Vec<u32>)> {
    let findings = findings(program);
    let advice = advice(at(&findings, wanted), Confidence::Review).expect("advice to review");
    let named = advice.assumptions.iter().map_while(|it| {
        let mut kinds = [LOCKED, PUBLISHED, MESSAGE, POLLING, LOCK].into_iter();
        let kind = kinds.find(|words| it.text.contains(words))?;
        Some((kind, it.places.iter().map(line).collect()))
    });
    named.collect()
}

/// Two blocks run the same code, on lines 1, 2 and so on.
fn in_two_blocks(code: &str) -> String {
    let lines = code
        .split("; ")
        .zip(1..)
        .map(|(it, line)| format!("{it} @ {line}"));
    let thread = Vec::from_iter(lines).join("; ");
    format!("with: shared-code\n0.0.0: {thread}\n0.1.0: {thread}")
}

const TRY_LOCK: &str = "atom.relaxed.gpu f = 1 from 0 if 0 guards 5; fence.sc.gpu; \
    ld.volatile x if 0 guards 1; st.volatile x = 1; fence.sc.gpu; atom.relaxed.gpu f = 0 unused; st s = 1";

#[test]
fn volatile_words_under_a_lock_are_data() {
    let program = in_two_blocks(TRY_LOCK);
    assert_eq!(left(&program, [2, 5]), "acquire.gpu release.gpu");
    assert_eq!(checks(&program, 5), [(LOCKED, vec![3, 4, 1, 6])]);
    assert_eq!(checks(&program, 2), []);
}

#[test]
fn a_recording_of_format_1_keeps_them_as_flags() {
    let mut recording = record_unproved(&in_two_blocks(TRY_LOCK));
    recording.kernels[0].graph.is_format_1 = true;
    let review = fences(&analyze(&recording), Confidence::Review);
    assert_eq!(review, "acquire.gpu acq_rel.gpu");
}

#[test]
fn one_thread_can_hold_the_lock_for_its_block() {
    let program = in_two_blocks(
        "ld w if 0 guards 2; atom.relaxed.gpu f = 1 from 0 until 0; fence.sc.gpu; syncthreads; \
         ld.volatile x if 0 guards 1; st.volatile x = 1; syncthreads; \
         ld w if 0 guards 2; fence.sc.gpu; atom.relaxed.gpu f = 0 unused",
    );
    assert_eq!(left(&program, [3, 9]), "acquire.gpu release.gpu");
}

#[test]
fn a_word_that_is_also_read_outside_the_lock_stays_a_flag() {
    let program = "\
0.0.0: st y = 1; atom.relaxed.gpu f = 1 from 0 until 0; fence.sc.gpu; st.volatile x = 1; fence.sc.gpu; st.volatile f = 0
0.1.0: atom.relaxed.gpu f = 1 from 0 until 0; fence.sc.gpu; fence.sc.gpu; st.volatile f = 0
0.2.0: ld.volatile x if 1 guards 2; fence.sc.gpu; ld y";
    assert_eq!(left(program, [102, 301]), "acq_rel.gpu acquire.gpu");
}

#[test]
fn a_word_under_two_different_locks_stays_a_flag() {
    let program = "\
0.0.0: st y = 1; atom.relaxed.gpu f = 1 from 0 until 0; fence.sc.gpu; st.volatile x = 1; fence.sc.gpu; st.volatile f = 0
0.1.0: atom.relaxed.gpu g = 1 from 0 until 0; fence.sc.gpu; ld.volatile x if 1 guards 3; fence.sc.gpu; st.volatile g = 0; ld y
0.2.0: atom.relaxed.gpu f = 1 from 0; atom.relaxed.gpu g = 1 from 0";
    let findings = findings(program);
    let orders = [102, 203].map(|it| at(&findings, it).edit_in(Confidence::Review).semantics());
    assert!(orders[0].is_some_and(|it| it.order.releases() && it.scope == Scope::Gpu));
    assert!(orders[1].is_some_and(|it| it.order.acquires() && it.scope == Scope::Gpu));
}

#[test]
fn a_word_with_fences_of_its_own_stays_a_flag_under_a_lock() {
    let locked = |inside| {
        format!(
            "atom.relaxed.gpu f = 1 from 0 until 0; fence.sc.gpu; {inside}; fence.sc.gpu; st.volatile f = 0"
        )
    };
    let (writer, reader) = (
        locked("st.volatile y = 1; fence.sc.gpu; st.volatile x = 1"),
        locked("ld.volatile x; fence.sc.gpu; ld.volatile y"),
    );
    let program = format!("0.0.0: {writer}\n0.1.0: {reader}");
    assert_eq!(left(&program, [103, 203]), "release.gpu acquire.gpu");
}

#[test]
fn an_atomic_sum_that_a_counter_publishes_is_data() {
    let program =
        "0.0.0: atom.relaxed.gpu x += 1 unused; fence.sc.gpu; red.relaxed.gpu f += 1; ld w
0.1.0: ld w; ld.volatile f if 1 guards 2; fence.sc.gpu; atom.relaxed.gpu x = 0";
    assert_eq!(left(program, [101, 202]), "release.gpu acquire.gpu");
    assert_eq!(
        checks(program, 101),
        [(PUBLISHED, vec![100, 203, 102, 201])]
    );
}

#[test]
fn a_second_flag_behind_the_first_stays_a_flag() {
    let program = "\
0.0.0: st x = 1; fence.sc.gpu; st.volatile g = 1; fence.sc.gpu; st.volatile f = 1
0.1.0: ld.volatile f if 0 guards 4; fence.sc.gpu; ld.volatile g if 1 guards 2; fence.sc.gpu; ld x";
    assert_eq!(left(program, [101, 203]), "release.gpu acquire.gpu");
}

#[test]
fn a_key_needs_no_order() {
    let thread = "ld w @ 6; fence.sc.gpu @ 7; ld.acquire.gpu f if 0 guards 1 @ 7; \
                  atom.relaxed.gpu f = 1 from 0 @ 8; st s = 1 @ 9";
    let program = format!("with: shared-code\n0.0.0: {thread}\n0.1.0: {thread}");
    let findings = findings(&program);
    let mut probe = Vec::from_iter(findings.verdicts.iter().filter(|it| line(&it.place) == 7));
    probe.sort_by_key(|verdict| verdict.kind);
    let changes = Vec::from_iter(probe.iter().map(|it| change(it, Confidence::Review)));
    assert_eq!(changes, ["none", "relaxed.gpu"]);
    assert_eq!(checks(&program, 7), [(MESSAGE, vec![7, 8])]);
}

#[test]
fn a_slot_number_needs_no_order() {
    let program = "0.0.0: ld w; atom.acq_rel.gpu f += 1; st x = 1
0.1.0: ld w; atom.acq_rel.gpu f += 1; st y = 1";
    assert_eq!(left(program, [101, 201]), "relaxed.gpu relaxed.gpu");
    assert_eq!(checks(program, 101), [(MESSAGE, vec![101, 201])]);
}

#[test]
fn a_word_that_announces_other_memory_keeps_its_order() {
    for (write, read) in [
        ("st x = 1", "ld x"),
        ("ld x", "st x = 1"),
        ("st.volatile x = 1", "ld.volatile x"),
        ("red.relaxed.gpu x += 1", "ld.relaxed.gpu x"),
    ] {
        let program = format!(
            "0.0.0: {write}; atom.release.gpu f += 1 unused\n0.1.0: ld.acquire.gpu f if 1 guards 1; {read}"
        );
        assert_eq!(
            left(&program, [101, 200]),
            "release.gpu acquire.gpu",
            "{program}"
        );
    }
}

#[test]
fn a_word_that_passes_data_on_keeps_its_order() {
    let program = "0.0.0: st x = 1; st.release.gpu f = 1
0.1.0: ld.acquire.gpu f until 1; st.release.gpu g = 1
0.2.0: ld.acquire.gpu g until 1; ld x";
    assert_eq!(
        left(program, [101, 200, 201, 300]),
        "release.gpu acquire.gpu release.gpu acquire.gpu"
    );
}

#[test]
fn a_flag_and_its_data_behind_one_helper_are_no_whole_message() {
    let program = "0.0.0: st.relaxed.gpu x = 1 @ 1; st.release.gpu f = 1 @ 2
0.1.0: ld.acquire.gpu f if 1 guards 1 @ 3; ld.relaxed.gpu x @ 4
0.2.0: st.relaxed.gpu f = 0 @ 1";
    assert_eq!(left(program, [2, 3]), "release.gpu acquire.gpu");
}

#[test]
fn a_word_with_a_plain_access_is_no_whole_message() {
    let program = "0.0.0: ld f; red.release.gpu f += 1
0.1.0: ld.acquire.gpu f until 1; red.relaxed.gpu f += 1";
    assert_eq!(left(program, [101, 200]), "release.gpu acquire.gpu");
}

#[test]
fn a_word_that_brings_a_block_its_own_data_back_keeps_its_order() {
    let program = "0.0.0: ld w; red.release.gpu f += 1
0.1.0: ld.relaxed.gpu f until 1; fence.sc.gpu; st.relaxed.gpu g = 1
0.0.0: ld.acquire.gpu g until 1; st w = 2";
    assert_eq!(
        left(program, [101, 201, 300]),
        "release.gpu acq_rel.gpu acquire.gpu"
    );
}

#[test]
fn a_word_that_announces_shared_memory_to_its_own_block_keeps_its_order() {
    let program = "0.0.0: st.relaxed.cta s = 1; st.release.gpu f = 1
0.0.0: ld.acquire.gpu f if 1 guards 1; ld s
0.1.0: ld.relaxed.gpu f";
    assert_eq!(left(program, [101, 200]), "release.gpu acquire.gpu");
}

#[test]
fn words_that_were_recorded_as_one_are_no_whole_message() {
    let program = "with: coarse
0.0.0: st.relaxed.gpu h = 2; red.release.gpu f += 1
0.1.0: ld.acquire.gpu f; st.relaxed.gpu h = 1";
    assert_eq!(left(program, [101, 200]), "release.gpu acquire.gpu");
}

#[test]
fn a_lock_of_the_grid_keeps_its_order_for_a_blocks_own_data() {
    let program =
        in_two_blocks("atom.acquire.gpu f = 1 from 0 until 0; st s = 1; st.release.gpu f = 0");
    assert_eq!(left(&program, [1, 3]), "acquire.gpu release.gpu");
}

/// The notation repeats only what stands before a read, so this puts the fence behind it.
fn polling(program: &str, read: u32) -> Findings {
    let mut recording = record_unproved(program);
    let sites = &mut recording.kernels[0].graph.sites;
    let is_read = |site: &Site| site.origin.frames.first().is_some_and(|it| it.line == read);
    let read = sites.iter().position(is_read).unwrap();
    let test = sites[read].next[0];
    let fence = sites[test.index()].next[0];
    sites[test.index()].next[0] = sites[fence.index()].next[0];
    sites[fence.index()].next = vec![test];
    sites[read].next = vec![fence];
    analyze(&recording)
}

#[test]
fn a_fence_in_a_polling_loop_only_acquires() {
    let program = in_two_blocks(
        "ld w; atom.relaxed.gpu f += 1 until 0; fence.sc.gpu; st x = 1; fence.sc.gpu; st.volatile f = 0",
    );
    let findings = polling(&program, 2);
    assert_eq!(
        fences(&findings, Confidence::Review),
        "acquire.gpu release.gpu"
    );
    let first = |line| {
        &advice(at(&findings, line), Confidence::Review)
            .unwrap()
            .assumptions[0]
    };
    assert!(first(3).text.contains(POLLING) && !first(5).text.contains(POLLING));
    assert_eq!(Vec::from_iter(first(3).places.iter().map(line)), [2]);
}

#[test]
fn a_polling_fence_that_is_the_only_release_keeps_it() {
    for data in ["st y = 1", "st.volatile y = 1"] {
        let program = format!(
            "0.0.0: st x = 1; fence.sc.gpu; st.volatile f = 1
0.1.0: {data}; ld.volatile f until 1; fence.sc.gpu; st.volatile g = 1
0.2.0: ld.volatile g until 1; fence.sc.gpu; ld x; ld.volatile y"
        );
        let review = fences(&polling(&program, 201), Confidence::Review);
        assert_eq!(review, "release.gpu acq_rel.gpu acquire.gpu");
    }
}

#[test]
fn a_fence_before_a_retried_swap_keeps_its_release() {
    let program =
        "0.0.0: st.volatile x = 1; fence.sc.gpu; atom.relaxed.gpu f = 1 from 0 until 0 repeats 1
0.1.0: ld.volatile f until 1; fence.sc.gpu; ld.volatile x";
    let findings = findings(program);
    let left = at(&findings, 101).edit_in(Confidence::Review).semantics();
    assert!(left.is_some_and(|it| it.order.releases() && it.scope == Scope::Gpu));
}

#[test]
fn a_polling_fence_leaves_the_release_to_a_store_on_its_own_line() {
    let thread = |wait, own| {
        format!(
            "st {own} = 1 @ 1; ld.relaxed.gpu f until {wait} @ 2; fence.sc.gpu @ 2; ld x @ 3; st.release.gpu f = 1 @ 2"
        )
    };
    let program = format!("0.0.0: {}\n0.1.0: {}", thread(0, 'x'), thread(1, 'y'));
    assert_eq!(
        fences(&polling(&program, 2), Confidence::Review),
        "acquire.gpu"
    );
}

#[test]
fn taking_a_lock_needs_no_release_and_freeing_it_no_acquire() {
    let program = in_two_blocks(
        "ld x; atom.acq_rel.gpu f = 1 from 0 if 0 guards 2; st y = 1; atom.acq_rel.gpu f = 0 unused; ld x",
    );
    assert_eq!(left(&program, [2, 4]), "acquire.gpu release.gpu");
    assert_eq!(checks(&program, 2), [(LOCK, vec![2, 4])]);
}

#[test]
fn a_swap_that_publishes_is_no_lock() {
    let program = "0.0.0: st x = 1; fence.sc.gpu; atom.relaxed.gpu f = 1 from 0 until 0
0.1.0: atom.relaxed.gpu f = 2 from 1 until 1; fence.sc.gpu; ld x; fence.sc.gpu; st.volatile f = 0";
    assert_eq!(left(program, [101, 201]), "release.gpu acquire.gpu");
}

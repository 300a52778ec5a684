//! Advice for mbarriers, the cluster barrier and proxy fences, moved fences, and what such code lacks.

use super::{advice, analyze, at, change, line, record};
use scope_advice_core::model::{Confidence, ProxySpace, RaceKind, Rework};

/// The safe advice for a line, with its further change.
fn safe(program: &str, line: u32) -> (String, Option<Rework>) {
    let findings = analyze(&record(program));
    let verdict = at(&findings, line);
    (
        change(verdict, Confidence::Safe),
        advice(verdict, Confidence::Safe).and_then(|it| it.rework),
    )
}

fn races(program: &str) -> Vec<(RaceKind, Vec<u32>)> {
    let races = analyze(&record(program)).races.into_iter();
    races
        .map(|it| (it.kind, it.places().map(line).collect()))
        .collect()
}

#[test]
fn an_mbarrier_keeps_cluster_scope_only_if_another_block_uses_it() {
    let program = |seat| {
        format!(
            "0.0.0: ld.acquire.cluster n until 1; ld d\n{seat}: st d = 1; red.release.cluster n += 1"
        )
    };
    for (seat, wait, arrival) in [("0.0.0", "acquire.cta", "release.cta"), ("0.0.1", "-", "-")] {
        assert_eq!(
            [100, 201].map(|line| safe(&program(seat), line).0),
            [wait, arrival]
        );
    }
}

#[test]
fn a_remote_arrival_that_hands_nothing_over_is_relaxed() {
    let program = "with: allocations\n0.0.0: ld.acquire.cluster n until 1; st x = 1\n0.0.1: st y = 1; red.release.cluster n += 1; syncthreads";
    assert_eq!(
        [100, 201].map(|line| safe(program, line).0),
        ["relaxed.cluster"; 2]
    );
}

#[test]
fn a_cluster_barrier_keeps_what_its_two_sides_need() {
    let sync = "cluster.arrive @ 1; cluster.wait";
    let program = |seat, read| {
        format!(
            "with: allocations\n0.0.0: st x = 1; {sync}\n0.0.1: {sync}\n{seat}: {sync}; ld {read}"
        )
    };
    let relaxed = || "relaxed.cluster".to_owned();
    assert_eq!(safe(&program("0.0.1", 'y'), 1), (relaxed(), None));
    assert_eq!(
        safe(&program("0.0.0", 'x'), 1),
        (relaxed(), Some(Rework::BlockFenceBefore))
    );
    assert_eq!(safe(&program("0.0.1", 'x'), 1), ("-".into(), None));
}

#[test]
fn the_last_cluster_barrier_stays_for_a_block_that_would_exit() {
    let program = |last| {
        format!(
            "0.0.0: cluster.arrive @ 1; cluster.wait\n0.0.1: ld {last}; cluster.arrive @ 1; cluster.wait"
        )
    };
    assert_eq!(
        ['d', 'D'].map(|it| safe(&program(it), 1).0),
        ["-", "relaxed.cluster"]
    );
}

#[test]
fn a_proxy_fence_keeps_the_spaces_that_both_proxies_reach() {
    let program = |before| {
        format!(
            "with: allocations\n0.0.0: {before}; fence.proxy.async @ 1; copy t = x on m; ld.acquire.cta m until 1"
        )
    };
    for (before, left, space) in [
        ("ld t", "acq_rel.gpu", Some(ProxySpace::SharedCta)),
        ("st x = 1", "acq_rel.gpu", Some(ProxySpace::Global)),
        ("st x = 1; ld t", "-", None),
        ("st y = 1; st s = 1; ld x", "none", None),
    ] {
        assert_eq!(
            safe(&program(before), 1),
            (left.into(), space.map(Rework::Space)),
            "{before}"
        );
    }
}

#[test]
fn a_fence_moves_to_the_signal_unless_the_other_threads_need_it() {
    let program = |other| {
        let common = "fence.sc.gpu @ 1; syncthreads @ 2; fork @ 3";
        format!(
            "with: shared-code\n0.0.0: {common}; red.relaxed.gpu f += 1\n0.0.0: st x = 1; {common}; {other}\n0.1.0: ld.relaxed.gpu f until 1; fence.sc.gpu; ld x\n0.2.0: ld.relaxed.gpu g; fence.sc.gpu; ld x"
        )
    };
    assert!(matches!(
        safe(&program("ld z"), 1).1,
        Some(Rework::ToSignal {
            leaves_block_fence: false,
            ..
        })
    ));
    assert_eq!(safe(&program("st.relaxed.gpu g = 1"), 1).1, None);
}

#[test]
fn a_missing_proxy_fence_names_both_accesses() {
    let program = |fence| {
        format!(
            "0.0.0: st t = 1 @ 1; {fence}; syncthreads\n0.0.0: syncthreads; copy x = t @ 2; wait_group"
        )
    };
    assert_eq!(
        races(&program("fence.proxy.async.global")),
        [(RaceKind::MissingProxyFence, vec![1, 2])]
    );
    assert_eq!(races(&program("fence.proxy.async.shared::cta")), []);
}

#[test]
fn a_flag_must_wait_for_the_whole_store() {
    let program = |wait| {
        format!(
            "0.0.0: copy x = t @ 1; {wait}; st.release.gpu f = 1\n0.1.0: ld.acquire.gpu f until 1; ld x @ 2"
        )
    };
    assert_eq!(
        races(&program("wait_group.read")),
        [(RaceKind::MissingWait, vec![1, 2])]
    );
    assert_eq!(races(&program("wait_group")), []);
}

#[test]
fn a_relaxed_cluster_barrier_passes_data_only_after_a_fence() {
    let sync = "cluster.arrive.relaxed; cluster.wait";
    let program = |fence| format!("0.0.0: st d = 1 @ 1; {fence}; {sync}\n0.0.1: {sync}; ld d @ 2");
    assert_eq!(
        races(&program("syncthreads")),
        [(RaceKind::DataRace, vec![1, 2])]
    );
    assert_eq!(races(&program("fence.release.cluster")), []);
}

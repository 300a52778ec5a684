//! Launches in several streams, and what orders them.

use crate::stand_in::*;
use scope_advice_core::analysis;
use scope_advice_core::model::{GapCause, GapEffect, Link, Scope};

/// Each launch then touches two words at its argument, which the step `elsewhere` moves.
const TOUCHES: Variables = &[("SHARING", "block")];
const ITSELF: (Link, &str) = (Link::Flags, "kernel `signalling`");

#[test]
fn events_and_waits_order_only_what_came_before_them() {
    let lab = with_stand_in();
    for (steps, overlaps) in [
        ("fenced stream plain", true),
        ("plain stream fenced", true),
        ("fenced wait stream fenced", false),
        // Kernels in a row take a shorter way, which must not pass a wait, a stream or a judged kernel.
        ("plain plain wait plain stream fenced", true),
        ("plain plain plain wait stream fenced", false),
        ("plain fenced plain plain stream plain", true),
        ("plain plain fenced", false),
        ("fenced record stream follow fenced", false),
        (
            "fenced record stream follow fenced record swap follow fenced",
            false,
        ),
        ("fenced record wait-event stream fenced", false),
        ("stream fenced wait-stream stream fenced", false),
        ("copy record stream follow fenced", false),
        ("record plain stream follow fenced", true),
        ("record plain wait-event stream fenced", true),
        ("plain stream wait-stream fenced", true),
        ("stream plain destroy-stream fenced", true),
        ("copy stream fenced", true),
        ("fenced stream copy", true),
    ] {
        let (_, recording) = record_unchanged(&lab, steps, &[]);
        let launches = steps.matches("fenced").count() as u64;
        assert_eq!(
            (recorded(&recording), gaps(&recording)),
            (launches, vec![]),
            "{steps}"
        );
        assert_eq!(
            recording.kernels[0].facts[0].partners.len(),
            usize::from(overlaps),
            "{steps}"
        );
    }
}

#[test]
fn work_that_overlaps_is_linked_by_its_addresses() {
    let lab = with_stand_in();
    let unseen = "kernel `untouched`";
    for (steps, wanted) in [
        ("signalling stream signalling", vec![ITSELF]),
        ("signalling stream elsewhere signalling", vec![]),
        ("signalling record stream follow signalling", vec![]),
        ("signalling stream fenced", vec![]),
        ("signalling stream copy", vec![(Link::Flags, "a copy")]),
        ("copy stream signalling", vec![(Link::Flags, "a copy")]),
        ("copy stream elsewhere signalling", vec![]),
        ("fill stream signalling", vec![(Link::Timing, "a fill")]),
        ("stream signalling fill", vec![(Link::Flags, "a fill")]),
        ("fill wait stream signalling", vec![]),
        (
            "stream signalling query stream signalling",
            vec![(Link::Timing, ITSELF.1)],
        ),
        (
            "stream signalling query stream elsewhere signalling",
            vec![],
        ),
        // Nothing in the launch reads what it stores, so the other kernel may well.
        (
            "signalling stream untouched",
            vec![(Link::Flags, unseen), (Link::Unrecorded, unseen)],
        ),
        ("spinning stream plain", vec![(Link::Flags, "other work")]),
        (
            "fenced signalling stream spinning",
            vec![(Link::Relay, "kernel `spinning`")],
        ),
        (
            "graph add-signalling branch add-signalling instantiate replay",
            vec![ITSELF],
        ),
        (
            "graph add-signalling branch elsewhere add-signalling instantiate replay",
            vec![],
        ),
        (
            "graph add-signalling add-signalling instantiate replay replay",
            vec![],
        ),
        (
            "graph add-signalling nest instantiate replay stream signalling",
            vec![ITSELF],
        ),
    ] {
        let (_, recording) = record_unchanged(&lab, steps, TOUCHES);
        assert_eq!(
            (links(&recording), gaps(&recording)),
            (wanted, vec![]),
            "{steps}"
        );
    }
}

#[test]
fn a_launch_that_a_spinning_kernel_may_wait_for_goes_at_once_and_untouched() {
    let lab = with_stand_in();
    // The stand-in's results come at once, so only a kernel whose sweep is put off seems to run on.
    let variables = [("TROUBLE", "spins"), ("CUDA_DEVICE_MAX_CONNECTIONS", "1")];
    let (ran, recording) = record_unchanged(
        &lab,
        "stream signalling wait spinning stream signalling",
        &variables,
    );
    assert_eq!(
        ran,
        "instrumented signalling(3) instrumented spinning(5) signalling(7)"
    );
    let gap = &recording.kernels[0].gaps[0];
    assert_eq!(
        (gap.cause, gap.effect),
        (GapCause::Overlap, GapEffect::WorstCase(Scope::Gpu))
    );
    assert!(
        gap.reason
            .starts_with("kernel `spinning` was still running"),
        "{gap:?}"
    );
}

#[test]
fn a_launch_whose_result_has_not_come_keeps_the_arena_from_other_streams() {
    let steps = "fenced stream fenced swap fenced";
    let (ran, _) = record_unchanged(&with_stand_in(), steps, &[("TROUBLE", "endless")]);
    assert_eq!(
        ran,
        "instrumented fenced(2) fenced(4) instrumented fenced(6)"
    );
}

#[test]
fn where_streams_share_queues_nothing_follows_a_spinning_kernel_until_it_has_to() {
    let lab = with_stand_in();
    for (steps, wanted) in [
        (
            "spinning plain wait",
            "sa_begin spinning plain sa_sweep sa_publish",
        ),
        (
            "spinning plain",
            "sa_begin spinning plain sa_sweep sa_publish",
        ),
        (
            "spinning plain fenced",
            "sa_begin spinning plain sa_sweep sa_publish sa_begin fenced sa_sweep sa_publish",
        ),
        (
            "graph add-spinning instantiate replay plain wait",
            "sa_begin plain sa_sweep sa_publish",
        ),
    ] {
        let (_, recording) = record_unchanged(
            &lab,
            &format!("stream {steps}"),
            &[("CUDA_DEVICE_MAX_CONNECTIONS", "1")],
        );
        // At the exit it is the recorder's own thread that launches.
        let launches = ["cuLaunchKernel", "+cuLaunchKernel"]
            .map(|it| calls(&lab, it))
            .concat();
        let names = launches[1..].iter().filter_map(|it| it.rsplit(' ').next());
        assert_eq!(Vec::from_iter(names).join(" "), wanted, "{steps}");
        assert_eq!(
            (recorded(&recording), gaps(&recording)),
            (1, vec![]),
            "{steps}"
        );
    }
}

#[test]
fn a_profilers_range_limits_what_is_recorded() {
    let (lab, variables) = (
        with_stand_in(),
        [("SCOPE_ADVICE_PROFILE_FROM_START", "off")],
    );
    let outside = |launches| (GapCause::Filtered, GapEffect::Untypical, launches);
    for (steps, wanted) in [
        (
            "signalling start-profiler fenced stop-profiler signalling",
            vec![],
        ),
        (
            "plain fenced fenced start-profiler fenced",
            vec![outside(0)],
        ),
        (
            "start-profiler fenced stop-profiler fenced",
            vec![outside(1)],
        ),
        ("graph add-fenced instantiate start-profiler replay", vec![]),
    ] {
        let (ran, recording) = record_unchanged(&lab, steps, &variables);
        assert_eq!(
            (ran.matches("instrumented").count(), recording.kernels.len()),
            (1, 1),
            "{steps}"
        );
        assert_eq!(
            (recorded(&recording), gaps(&recording)),
            (1, wanted),
            "{steps}"
        );
    }
    let (_, recording) = record_unchanged(&lab, "fenced", &variables);
    assert!(recording.runs[0].notes[0].contains("never called cudaProfilerStart"));
}

#[test]
fn a_kernel_without_source_lines_can_be_left_out() {
    let variables = [("SCOPE_ADVICE_ONLY_WITH_SOURCE", "1")];
    let (ran, recording) =
        record_unchanged(&with_stand_in(), "fenced signalling plain", &variables);
    assert_eq!(ran, "fenced(2) signalling(3) plain(4)");
    assert!(recording.runs[0].notes[0].contains("left out 2 kernels"));
}

#[test]
fn the_recorders_kernels_stand_round_each_launch_in_its_stream() {
    let lab = with_stand_in();
    record_unchanged(&lab, "stream fenced plain wait stream fenced", &[]);
    let round = |stream| {
        ["sa_begin", "instrumented fenced", "sa_sweep", "sa_publish"]
            .map(|kernel| format!("{stream} {kernel}"))
    };
    // The recorder's own stream is the second.
    let [clear, plain] = ["stream1 sa_clear", "stream1 plain"].map(|it| vec![it.to_owned()]);
    let wanted = [
        clear,
        round("stream1").into(),
        plain,
        round("stream3").into(),
    ];
    assert_eq!(calls(&lab, "cuLaunchKernel"), wanted.concat());
}

#[test]
fn a_dependent_launch_is_compared_with_the_kernels_that_may_still_run() {
    let lab = with_stand_in();
    let [writes, idles] = ["writing ", "plain "].map(|it| it.repeat(20));
    for (steps, races) in [
        ("writing early-reading", true),
        ("stream writing early-plain early-reading", true),
        ("signalling early-reading", true),
        ("writing reading", false),
        ("writing elsewhere early-reading", false),
        ("writing plain early-reading", false),
        ("writing wait early-reading", false),
        ("writing copy early-reading", false),
        ("writing stream early-reading", false),
        ("writing record wait-event early-reading", false),
        // By now a kernel takes the shorter way, which keeps no arguments until a dependent launch has missed them.
        (&format!("{idles}writing plain early-reading"), false),
        (
            &format!("{writes}early-reading writing early-reading"),
            true,
        ),
    ] {
        let (_, recording) = record_unchanged(&lab, steps, &[]);
        let found = analysis::analyze(&recording, &Default::default()).races;
        assert_eq!(found.len(), usize::from(races), "{steps}");
    }
}

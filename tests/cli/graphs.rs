//! CUDA graphs over the stand-in driver. A kernel's argument is the step that put it in its node, from 2.

use crate::stand_in::*;
use scope_advice_core::model::GapEffect;

#[test]
fn each_replay_is_recorded_however_the_graph_was_made() {
    let lab = with_stand_in();
    for (making, first) in [
        ("stream capture fenced plain fenced end", 4),
        ("graph add-fenced add-plain add-fenced", 3),
        ("graph add-fenced add-plain add-fenced nest nest", 3),
    ] {
        let steps = format!("{making} instantiate destroy-graph replay replay");
        let (ran, recording) = record_unchanged(&lab, &steps, &[]);
        let (second, third) = (first + 1, first + 2);
        let once =
            format!("instrumented fenced({first}) plain({second}) instrumented fenced({third})");
        assert_eq!(ran, format!("{once} {once}"), "{making}");
        assert_eq!(
            (
                recorded(&recording),
                gaps(&recording),
                recording.runs[0].launches
            ),
            (4, vec![], 6)
        );
        // The program's own executable, and one replacement for both replays.
        assert_eq!(calls(&lab, "cuGraphInstantiateWithFlags").len(), 2);
    }
}

#[test]
fn replays_launches_and_captures_mix() {
    let lab = with_stand_in();
    for (steps, facts) in [
        (
            "fenced graph add-fenced instantiate replay fenced replay",
            4,
        ),
        ("graph add-fenced nest add-fenced instantiate replay", 2),
        ("graph add-fenced instantiate replay wait stream replay", 2),
        (
            "stream capture fenced record stream follow fenced record swap follow end instantiate replay",
            2,
        ),
        // The first launch sets the recorder up while another stream is being captured.
        (
            "stream capture fenced swap fenced wait-stream swap end instantiate replay",
            2,
        ),
    ] {
        let (_, recording) = record_unchanged(&lab, steps, &[]);
        assert_eq!(
            (recorded(&recording), gaps(&recording)),
            (facts, vec![]),
            "{steps}"
        );
    }
}

#[test]
fn updates_reach_the_replacement() {
    let lab = with_stand_in();
    for (first, update, then) in [
        ("add-fenced", "set-fenced", "instrumented fenced(6)"),
        (
            "add-fenced",
            "set-fenced set-fenced",
            "instrumented fenced(7)",
        ),
        ("add-fenced", "set-plain", "plain(6)"),
        (
            "add-fenced",
            "graph add-fenced update destroy-graph",
            "instrumented fenced(7)",
        ),
        (
            "add-plain",
            "graph add-fenced update",
            "instrumented fenced(7)",
        ),
        (
            "add-fenced",
            "graph add-plain add-plain update",
            "status 910 instrumented fenced(3)",
        ),
    ] {
        let steps = format!("graph {first} instantiate replay {update} replay");
        let (ran, recording) = record_unchanged(&lab, &steps, &[]);
        assert_eq!(ran.split_once("(3) ").unwrap().1, then, "{steps}");
        let instrumented = ran.matches("instrumented").count() as u64;
        assert_eq!(
            (recorded(&recording), gaps(&recording)),
            (instrumented, vec![]),
            "{steps}"
        );
    }
}

#[test]
fn where_the_recorder_cannot_follow_the_programs_own_graph_runs_and_leaves_a_gap() {
    let lab = with_stand_in();
    let (uncopyable, refused) = ([("UNCOPYABLE", "1")], [("TROUBLE", "instantiate")]);
    for (steps, variables, reason) in [
        (
            "add-fenced instantiate",
            &uncopyable[..],
            "cannot be copied",
        ),
        (
            "add-fenced instantiate",
            &refused,
            "could not be copied and instrumented",
        ),
        (
            "add-plain instantiate set-fenced",
            &[],
            "already instantiated",
        ),
        (
            "add-fenced add-plain instantiate disable",
            &[],
            "switched on or off",
        ),
        (
            "add-fenced nest instantiate graph add-fenced set-child",
            &[],
            "cannot follow",
        ),
        (
            "add-fenced instantiate graph add-fenced update graph add-fenced instantiate-for-gpu",
            &[],
            "launched from the GPU",
        ),
    ] {
        let (ran, recording) = record_unchanged(&lab, &format!("graph {steps} replay"), variables);
        assert!(ran.starts_with("fenced("), "{steps}: {ran}");
        let gaps = &recording.kernels[0].gaps;
        let gap = gaps.iter().find(|gap| gap.launches > 0).unwrap();
        assert!(
            gap.reason.contains(reason) && matches!(gap.effect, GapEffect::WorstCase(_)),
            "{steps}: {gaps:?}"
        );
        assert_eq!(recorded(&recording), 0, "{steps}");
    }
}

#[test]
fn nodes_that_can_run_at_once_never_share_an_arena() {
    let lab = with_stand_in();
    for (steps, facts) in [
        ("graph add-fenced branch add-plain instantiate replay", 1),
        (
            "graph add-fenced add-fenced branch add-fenced instantiate replay replay",
            6,
        ),
        (
            "graph add-fenced nest branch add-fenced instantiate replay",
            2,
        ),
        ("graph add-fenced instantiate plain stream replay", 1),
        (
            "stream capture fenced record fenced stream follow fenced record swap follow fenced end instantiate replay",
            4,
        ),
    ] {
        let (_, recording) = record_unchanged(&lab, steps, &[]);
        assert_eq!(
            (recorded(&recording), gaps(&recording)),
            (facts, vec![]),
            "{steps}"
        );
    }
}

#[test]
fn a_graph_keeps_its_shape_where_one_branch_may_wait_for_another() {
    let (lab, steps) = (
        with_stand_in(),
        "graph add-spinning branch add-signalling instantiate replay",
    );
    // On a GPU that the first kernel fills, the second must not grow.
    assert_eq!(
        record_unchanged(&lab, steps, &[]).0,
        "instrumented spinning(3) signalling(5)"
    );
    let (ran, recording) = record_unchanged(&lab, steps, &[("MULTIPROCESSORS", "8")]);
    assert!(recording.kernels.iter().all(|it| it.facts.len() == 1));
    assert_eq!(ran, "instrumented spinning(3) instrumented signalling(5)");
    assert_eq!(calls(&lab, "cuGraphAddKernelNode_v2").len(), 2);
    // The sweeps are put off: what the graph waits for might queue behind them.
    let ours = ["clear", "begin", "begin"];
    assert_eq!(
        calls(&lab, "cuLaunchKernel"),
        ours.map(|it| format!("stream0 sa_{it}"))
    );
}

#[test]
fn an_executable_waits_for_its_replacement_in_another_stream() {
    let (lab, steps) = (
        with_stand_in(),
        "graph add-fenced instantiate replay stream replay",
    );
    let (ran, _) = record_unchanged(&lab, steps, &[("SCOPE_ADVICE_LAUNCHES", "1")]);
    assert_eq!(ran, "instrumented fenced(3) fenced(3)");
    assert_eq!(
        calls(&lab, "cuGraphLaunch"),
        ["exec2 stream0", "exec1 stream2"]
    );
    assert_eq!(calls(&lab, "cuEventRecord")[0], "event1 stream0");
    assert_eq!(calls(&lab, "cuStreamWaitEvent"), ["stream2 event1"]);
}

#[test]
fn a_graph_with_nothing_to_advise_on_is_left_alone() {
    let lab = with_stand_in();
    let (_, recording) =
        record_unchanged(&lab, "graph add-plain add-plain instantiate replay", &[]);
    assert_eq!(recording.runs[0].launches, 2);
    assert_eq!(calls(&lab, "cuGraphLaunch"), ["exec1 stream0"]);
    assert_eq!(calls(&lab, "cuGraphClone").len(), 0);
}

#[test]
fn the_recorders_copies_end_with_the_programs_executable() {
    let steps = "graph add-fenced instantiate replay set-fenced replay update replay destroy-exec destroy-graph handles";
    let (ran, recording) = record_unchanged(&with_stand_in(), steps, &[]);
    assert!(ran.ends_with("0 graphs, 0 executables, 0 events"), "{ran}");
    assert_eq!(recorded(&recording), 3);
}

//! Safe advice, and the programs that break looser rules.

use super::*;

#[test]
fn one_counter_needs_a_release_and_an_acquire() {
    assert_eq!(safe(COUNTER), "release.gpu acquire.gpu");
}

#[test]
fn the_scope_is_the_level_at_which_the_flag_is_shared() {
    assert_eq!(safe(COUNTER_IN_ONE_BLOCK), "sc.cta sc.cta");
    assert_eq!(
        safe(&COUNTER.replace("0.1.0", "0.0.1")),
        "release.cluster acquire.cluster"
    );
    assert_eq!(
        safe(&COUNTER.replace("gpu", "sys")),
        "release.gpu acquire.gpu"
    );
    assert_eq!(
        safe(&COUNTER.replace("gpu", "sys").replace("0.1.0", "1.0.0")),
        "- -"
    );
}

#[test]
fn an_access_keeps_the_level_of_its_word_and_the_half_that_it_needs() {
    let findings = analyze(&record(
        "0.0.0: st x = 1; atom.acq_rel.sys f += 1 unused
0.1.0: atom.acq_rel.sys f += 0 until 1; ld x; red.release.gpu y += 1",
    ));
    let changes = [101, 200, 202].map(|line| change(at(&findings, line), Confidence::Safe));
    // The spin can give up, so timing decides which blocks reach the last line.
    assert_eq!(changes, ["release.gpu", "acquire.gpu", "relaxed.gpu"]);
    assert_eq!(
        change(at(&findings, 202), Confidence::Review),
        "relaxed.cta"
    );
}

#[test]
fn a_reduction_is_no_flag_unless_the_order_of_its_updates_matters() {
    let tally = "0.0.0: st x = 1; fence.sc.gpu; red.relaxed.gpu f += 1
0.1.0: st y = 1; fence.sc.gpu; atom.relaxed.gpu f += 1 unused";
    assert_eq!(safe(tally), "sc.cta sc.cta");
    let last_store_wins = "0.0.0: st.relaxed.gpu f = 1; fence.sc.gpu; st.relaxed.gpu g = 2
0.1.0: st.relaxed.gpu g = 1; fence.sc.gpu; st.relaxed.gpu f = 2";
    assert_eq!(safe(last_store_wins), "- -");
}

#[test]
fn of_two_fences_with_one_job_one_goes() {
    let twice = COUNTER.replacen("fence.sc.gpu", "fence.sc.gpu; fence.sc.gpu", 1);
    let changes = safe(&twice);
    let either = [
        "none release.gpu acquire.gpu",
        "release.gpu none acquire.gpu",
    ];
    assert!(either.contains(&changes.as_str()), "{changes}");
}

#[test]
fn a_fence_beside_a_barrier_goes() {
    let program = "0.0.0: st x = 1; fence.sc.gpu; syncthreads; ld y
0.0.0: st y = 1; syncthreads; fence.sc.gpu; ld x";
    assert_eq!(safe(program), "none none");
    assert_eq!(
        safe(&program.replace("syncthreads", "bar.sync 1")),
        "sc.cta sc.cta"
    );
}

#[test]
fn a_relay_keeps_its_fence_although_one_word_is_on_both_sides() {
    let program = "0.0.0: st x = 1; fence.sc.gpu; st.relaxed.gpu f = 1
0.1.0: ld.relaxed.gpu f until 1; fence.sc.gpu; st.relaxed.gpu f = 2
0.2.0: ld.relaxed.gpu f until 2; fence.sc.gpu; ld x";
    assert_eq!(safe(program), "- - -");
}

#[test]
fn private_data_can_go_round_through_another_block() {
    let program = "0.0.0: st x = 1; fence.sc.gpu; st.relaxed.gpu f = 1
0.1.0: ld.relaxed.gpu f until 1; fence.sc.gpu; st.relaxed.gpu g = 1
0.0.0: ld.relaxed.gpu g until 1; fence.sc.gpu; ld x";
    assert_eq!(safe(program), "release.gpu acq_rel.gpu acquire.gpu");
}

#[test]
fn a_relay_from_a_cluster_to_the_grid_keeps_gpu_scope() {
    let program = "0.0.0: st x = 1; st.release.cluster f = 1
0.0.1: ld.relaxed.cluster f until 1; fence.sc.gpu; atom.relaxed.gpu g += 1 unused
0.1.0: atom.relaxed.gpu g += 0 until 1; fence.sc.gpu; ld x";
    assert_eq!(safe(program), "acq_rel.gpu acquire.gpu");
}

#[test]
fn a_release_to_another_flag_subsumes_nothing() {
    let program = "0.0.0: st x = 1; fence.release.gpu; st.release.gpu g = 1; st.relaxed.gpu f = 1
0.1.0: ld.relaxed.gpu f until 1; fence.acquire.gpu; ld x";
    assert_eq!(safe(program), "- -");
}

#[test]
fn copies_of_one_line_do_not_subsume_each_other() {
    let copies = COUNTER.replacen("fence.sc.gpu", "fence.sc.gpu @ 1; fence.sc.gpu @ 1", 1);
    assert_eq!(safe(&copies), "release.gpu acquire.gpu");
}

#[test]
fn fences_stay_sc_round_a_relay_that_does_not_release() {
    let program = "0.0.0: st x = 1; fence.sc.gpu; st.relaxed.gpu f = 1
0.1.0: ld.acquire.gpu f until 1; st.relaxed.gpu g = 1
0.2.0: ld.relaxed.gpu g until 1; fence.sc.gpu; ld x";
    assert_eq!(safe(program), "- -");
}

#[test]
fn fences_stay_sc_where_a_barrier_parts_one_from_its_signal() {
    let program = "0.0.0: st x = 1; fence.sc.gpu; syncthreads
0.0.0: syncthreads; atom.relaxed.gpu f += 1 unused
0.1.0: ld.acquire.gpu f until 1; fence.sc.gpu; ld x";
    assert_eq!(safe(program), "- -");
}

#[test]
fn two_halves_of_one_word_are_two_flags() {
    let program = "0.0.0: atom.relaxed.gpu p = 1 from 0; fence.sc.gpu; ld.relaxed.gpu q
0.1.0: atom.relaxed.gpu q = 1 from 0; fence.sc.gpu; ld.relaxed.gpu p";
    assert_eq!(safe(program), "- -");
}

#[test]
fn a_barrier_does_not_stand_in_for_a_thread_that_has_exited() {
    let program = "0.0.0: st x = 1; fence.sc.gpu; st.relaxed.gpu f = 1
0.0.0: ld.relaxed.gpu f until 1; fence.sc.gpu; syncthreads; ld x";
    assert_eq!(safe(program), "sc.cta sc.cta");
}

#[test]
fn aligned_barriers_in_sequence_never_meet() {
    let lock = "atom.acq_rel.gpu f = 1 from 0 until 0 repeats 1 @ 2; syncthreads @ 3; st x = 1 @ 4; \
                syncthreads @ 5; atom.acq_rel.gpu f = 0 unused @ 6";
    let mut recording = record(&format!(
        "with: shared-code\n0.0.0: syncthreads @ 1; {lock}\n0.1.0: syncthreads @ 1; {lock}"
    ));
    let mut orders = |instruction: &str| {
        let sites = recording.kernels[0].graph.sites.iter_mut();
        for barrier in sites.filter(|site| matches!(site.op, Op::Barrier(_))) {
            barrier.origin.instruction = instruction.into();
            barrier.read_qualifiers();
        }
        let findings = analyze(&recording);
        [2, 6].map(|line| change(at(&findings, line), Confidence::Safe))
    };
    assert_eq!(orders("bar.sync"), ["acquire.gpu", "release.gpu"]);
    assert_eq!(orders("barrier.sync"), ["-", "release.gpu"]);
}

#[test]
fn findings_are_ranked_by_executions_times_cycles_saved() {
    let mut recording = record(COUNTER);
    (recording.kernels[0].facts[0].executions.values_mut()).for_each(|count| *count = 10);
    let findings = analyze(&recording);
    let gain = |it: &Verdict| Some((line(&it.place), it.advice.first()?.gain_cycles));
    assert_eq!(
        Vec::from_iter(findings.verdicts.iter().map_while(gain)),
        [(201, 6410), (101, 2610)]
    );
}

#[test]
fn half_a_fence_gains_nothing_before_sm_90() {
    let mut recording = record(COUNTER);
    recording.kernels[0].arch = 86;
    let findings = analyze(&recording);
    assert_eq!(
        [101, 201].map(|line| at(&findings, line).advice[0].gain_cycles),
        [0, 0]
    );
}

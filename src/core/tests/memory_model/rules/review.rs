//! Advice under assumptions, and that of the published rules.

use super::*;

const VOLATILE_DATA: &str = "\
0.0.0: st.volatile x = 1; fence.sc.gpu; st.volatile f = 1
0.1.0: ld.volatile f until 1; fence.sc.gpu; ld.volatile x";

fn review(program: &str) -> String {
    fences(&analyze(&record_unproved(program)), Confidence::Review)
}

fn paper(program: &str) -> Findings {
    let options = Options {
        paper: true,
        ..Options::default()
    };
    analysis::analyze(&record(program), &options)
}

#[test]
fn a_hand_off_of_volatile_data_keeps_each_fences_evident_role() {
    assert_eq!(review(VOLATILE_DATA), "release.gpu acquire.gpu");
    let findings = analyze(&record_unproved(VOLATILE_DATA));
    let assumptions = &advice(at(&findings, 201), Confidence::Review)
        .unwrap()
        .assumptions;
    assert_eq!(assumptions.len(), 1);
    assert!(assumptions[0].text.contains("just before the write"));
    assert!(assumptions[0].places.iter().any(|place| line(place) == 200));
}

#[test]
fn a_relay_keeps_both_halves() {
    let relay = "0.0.0: st x = 1; fence.sc.gpu; st.relaxed.gpu f = 1
0.1.0: ld.relaxed.gpu f until 1; fence.sc.gpu; st.relaxed.gpu g = 2
0.2.0: ld.relaxed.gpu g until 2; fence.sc.gpu; ld x";
    let inspected = format!("with: inspected\n{relay}");
    for program in [relay, &relay.replace(" g ", " f "), &inspected] {
        assert_eq!(review(program), "release.gpu acq_rel.gpu acquire.gpu");
    }
}

#[test]
fn a_lock_whose_data_is_atomic_keeps_its_fences() {
    let thread = "atom.relaxed.gpu f = 1 from 0 until 0 @ 1; fence.sc.gpu @ 2; atom.relaxed.gpu x += 1 @ 3; \
                  fence.sc.gpu @ 4; atom.relaxed.gpu f = 0 unused @ 5";
    let program = format!("with: shared-code\n0.0.0: {thread}\n0.1.0: {thread}");
    assert_eq!(review(&program), "acquire.gpu release.gpu");
}

#[test]
fn a_fence_between_accesses_to_one_flag_may_go_to_block_scope() {
    let program = "0.0.0: atom.relaxed.gpu f = 1 unused; fence.sc.gpu; ld.volatile f
0.1.0: st.volatile f = 2";
    assert_eq!(
        (safe(program), review(program)),
        ("-".into(), "sc.cta".into())
    );
}

#[test]
fn a_flag_in_managed_memory_narrows_only_if_the_cpu_stays_away() {
    let mut recording = record(&COUNTER.replace("gpu", "sys"));
    let mut move_to = |memory| {
        (recording.kernels[0].facts[0].groups.iter_mut()).for_each(|group| group.memory = memory);
        analyze(&recording)
    };
    let findings = move_to(MemoryKind::Managed);
    assert_eq!(fences(&findings, Confidence::Safe), "- -");
    assert_eq!(
        fences(&findings, Confidence::Review),
        "release.gpu acquire.gpu"
    );
    let assumptions = &at(&findings, 101).advice[0].assumptions;
    let texts = Vec::from_iter(assumptions.iter().map(|it| &it.text));
    assert!(matches!(texts[..], [cpu, rdma] if cpu.contains("managed") && rdma.contains("RDMA")));
    assert_eq!(
        fences(&move_to(MemoryKind::Host), Confidence::Review),
        "release.sys acquire.sys"
    );
}

#[test]
fn the_published_rules_name_their_variant() {
    let variants = |program| {
        let findings = paper(program);
        [101, 201]
            .map(|line| advice(at(&findings, line), Confidence::Paper).and_then(|it| it.variant))
    };
    assert_eq!(variants(COUNTER), [None, None]);
    assert_eq!(variants(VOLATILE_DATA), [None, Some(1)]);
    assert_eq!(variants(COUNTER_IN_ONE_BLOCK), [Some(3), Some(3)]);
    let beside =
        "0.0.0: st x = 1; fence.sc.gpu; syncthreads\n0.0.0: syncthreads; fence.sc.gpu; ld x";
    assert_eq!(variants(beside), [Some(2), Some(2)]);
}

#[test]
fn the_published_rules_leave_a_needed_fence_needed() {
    let program = "0.0.0: st x = 1; syncthreads
0.0.0: syncthreads; fence.release.gpu; red.relaxed.gpu f += 1
0.1.0: ld.acquire.gpu f until 1; ld x";
    let findings = paper(program);
    let fence = at(&findings, 201);
    assert!(advice(fence, Confidence::Paper).is_some());
    assert_eq!(
        (fence.status, fence.witnesses[0].duty),
        (Status::Needed, Duty::Release)
    );
    assert!(at(&analyze(&record(program)), 201).advice.is_empty());
}

#[test]
fn a_counter_that_deals_out_work_hands_nothing_over() {
    let program = "0.0.0: atom.relaxed.gpu g += 1; fence.sc.gpu; syncthreads; st x = 1; fence.sc.gpu; st.volatile f = 1
0.1.0: atom.relaxed.gpu g += 1; ld.volatile f until 1; fence.sc.gpu; ld x";
    assert_eq!(review(program), "none release.gpu acquire.gpu");
}

#[test]
fn a_blocks_own_lock_leaves_shared_data_to_the_grids_lock() {
    // As the code of a warp's first lane does, each fence may be skipped.
    let lock = |flag, data| {
        format!(
            "atom.relaxed.gpu {flag} = 1 from 0 until 0; fence.sc.gpu; st {data} = 1; ld w if 0 guards 2; \
             fence.sc.gpu; atom.relaxed.gpu {flag} = 0 unused"
        )
    };
    let (own, grids) = (lock('f', 'x'), lock('g', 'y'));
    let program =
        format!("0.0.0: {grids}; {own}; ld.volatile f; red.relaxed.gpu g += 0\n0.1.0: {grids}");
    let findings = analyze(&record(&program));
    let changes = [107, 110].map(|line| change(at(&findings, line), Confidence::Review));
    assert_eq!(changes, ["sc.cta", "sc.cta"]);
}

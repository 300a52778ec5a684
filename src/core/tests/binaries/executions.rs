//! Whether a fence ran, from the callbacks of the instructions around it.

use crate::toolchain::{Compiled, cases_folder, read_ptx, read_sass, user_line};
use scope_advice_core::code::sass;
use scope_advice_core::model::{Op, Site, SiteGraph};
use std::collections::BTreeMap;

fn graph_of(compiled: &Compiled) -> SiteGraph {
    let names = read_ptx(&compiled.ptx());
    read_sass(&compiled.cubin("-lineinfo"), &names)
        .remove(0)
        .graph
}

fn case(name: &str) -> SiteGraph {
    graph_of(&Compiled::optimised(&cases_folder().join(name), "90a"))
}

/// The executions of the fences on each line, where `count` gives those of the callbacks on a line.
fn fences(graph: &SiteGraph, count: impl Fn(u32) -> u64) -> Vec<(u32, u64)> {
    let counted = sass::counted_sites(graph).into_iter();
    let fired = counted
        .map(|id| (id, count(user_line(graph.site(id)))))
        .collect();
    let mut lines = BTreeMap::new();
    for (id, executions) in sass::infer_executions(graph, &fired) {
        if matches!(graph.site(id).op, Op::Fence(_)) {
            *lines.entry(user_line(graph.site(id))).or_default() += executions;
        }
    }
    lines.into_iter().collect()
}

#[test]
fn a_fence_that_no_callback_gives_away_has_a_count_of_zero() {
    let spins = |line| if line == 7 { 900 } else { 40 };
    assert_eq!(
        fences(&case("third_launch_shares.cu"), spins),
        [(8, 40), (10, 40), (12, 0)]
    );
}

#[test]
fn a_fence_between_silent_accesses_never_ran() {
    let relay = case("token_relay.cu");
    assert_eq!(fences(&relay, |_| 1), [(7, 1), (11, 1), (15, 1)]);
    let without_the_middle = |line| u64::from(!(10..=12).contains(&line));
    assert_eq!(fences(&relay, without_the_middle), [(7, 1), (15, 1)]);
}

#[test]
fn a_fence_may_have_run_if_the_launch_never_got_past_it() {
    let hangs_after_it = |line| u64::from(line < 8);
    assert_eq!(fences(&case("host_mailbox.cu"), hangs_after_it), [(7, 0)]);
}

#[test]
fn the_path_around_a_doubtful_fence_is_not_one_that_a_thread_took() {
    let text = ".version 9.0\n.target sm_90\n.address_size 64\n.entry k(.param .u64 p) {
        .reg .b64 %p; ld.param.u64 %p, [p];
        st.global.u32 [%p], 1; st.release.cta.global.u32 [%p + 4], 1; ret; }";
    let compiled = Compiled::from_ptx(text, "90");
    let graph = read_sass(&compiled.cubin(""), &read_ptx(text))
        .remove(0)
        .graph;
    assert_eq!(fences(&graph, |_| 3), [(0, 3)]);
}

#[test]
fn only_a_tensor_copy_has_no_callback() {
    let graph = case("tma_own_tile.cu");
    let unseen = sass::unseen_classes(&graph);
    let is_unseen = |site: &Site| {
        site.op
            .access()
            .and_then(|it| it.class)
            .is_some_and(|it| unseen.contains(&it))
    };
    let sites = graph.iter().filter(|it| is_unseen(it.1)).map(|it| it.0);
    let mut opcodes = Vec::from_iter(sites.map(|id| &graph.site(id).origin.instruction[..7]));
    opcodes.dedup();
    assert_eq!(opcodes, ["UTMASTG", "UTMALDG"]);
    assert_eq!(sass::unseen_classes(&case("token_relay.cu")), [].into());
}

#[test]
fn the_silence_of_an_arrival_proves_nothing() {
    let all_but_arrivals = |line| u64::from(![9, 21].contains(&line));
    assert_eq!(
        fences(&case("warp_specialised.cu"), all_but_arrivals),
        [(15, 1), (18, 1)]
    );
}

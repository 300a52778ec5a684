//! What the Compute Sanitizer's callbacks leave out: fences, and some copies.

use crate::model::{Op, Site, SiteGraph, SiteId, Space};
use std::collections::{BTreeMap, BinaryHeap, HashMap};

/// The sites that touch global memory without a callback: tensor stores and reductions, bulk
/// reductions, and tensor loads unless the recorder has a callback for them.
pub fn unobservable_sites(graph: &SiteGraph, tensor_loads_fire: bool) -> Vec<SiteId> {
    let is_unobservable = |site: &Site| match site.origin.instruction.split('.').next() {
        _ if !matches!(&site.op, Op::Access(access) if access.class.is_some()) => false,
        Some("UTMASTG" | "UTMAREDG" | "UBLKRED") => true,
        Some("UTMALDG") => !tensor_loads_fire,
        _ => false,
    };
    graph
        .iter()
        .filter(|(_, site)| is_unobservable(site))
        .map(|(id, _)| id)
        .collect()
}

/// The executions of every fence and scoped access that may have run.
///
/// `fired` has a count for each instruction that is counted, under any one of its sites; 0 says that
/// it never ran. Of an instruction that is missing from `fired` nothing is assumed, and such a site is
/// treated like a fence.
///
/// A fence may have run if it lies on a path from the entry to an exit that avoids every instruction
/// that never ran. Its count is an estimate from the nearest counted instructions on each side.
pub fn infer_executions(graph: &SiteGraph, fired: &BTreeMap<SiteId, u64>) -> BTreeMap<SiteId, u64> {
    let counts = counts_by_site(graph, fired);
    let mut forward = vec![Vec::new(); graph.sites.len()];
    let mut backward = forward.clone();
    for (from, site) in graph.iter() {
        for to in &site.next {
            forward[from.index()].push(to.index());
            backward[to.index()].push(from.index());
        }
    }
    let exits = graph.iter().filter(|(_, site)| site.op == Op::Exit);
    let before = bounds(&forward, &counts, graph.iter().take(1).map(|(id, _)| id));
    let after = bounds(&backward, &counts, exits.map(|(id, _)| id));
    // A launch that trapped or was killed need not have reached any exit.
    let ended = after.first().is_some_and(Option::is_some);

    let judged = graph
        .iter()
        .filter(|(_, site)| site.op.semantics().is_some());
    judged
        .filter_map(|(id, _)| {
            let at = id.index();
            if let Some(count) = counts[at] {
                return (count > 0).then_some((id, count));
            }
            let sides = [
                before[at]?,
                if ended {
                    after[at]?
                } else {
                    after[at].unwrap_or(0)
                },
            ];
            Some((
                id,
                sides
                    .into_iter()
                    .filter(|count| *count > 0)
                    .min()
                    .unwrap_or(1),
            ))
        })
        .collect()
}

fn counts_by_site(graph: &SiteGraph, fired: &BTreeMap<SiteId, u64>) -> Vec<Option<u64>> {
    fn instruction(site: &Site) -> (&str, u32) {
        (&site.origin.function, site.origin.offset)
    }
    let mut by_instruction: HashMap<_, u64> = HashMap::new();
    for (id, count) in fired {
        if let Some(site) = graph.sites.get(id.index()) {
            let known = by_instruction.entry(instruction(site)).or_default();
            *known = (*known).max(*count);
        }
    }
    // Silence proves nothing where a callback may not fire: a generic address may be local, and a
    // copy also has sites at its waits.
    let always_fires = |site: &Site| match &site.op {
        Op::Access(access) => {
            !access.asynchronous && access.width.is_some() && access.space != Space::Generic
        }
        Op::Barrier(barrier) => matches!(barrier, crate::model::Barrier::Block { .. }),
        _ => false,
    };
    let count = |site: &Site| {
        let count = *by_instruction.get(&instruction(site))?;
        let is_judged_access = matches!(site.op, Op::Access(_)) && site.op.semantics().is_some();
        (always_fires(site) || is_judged_access).then_some(count)
    };
    graph.sites.iter().map(count).collect()
}

/// For each site that can be reached from `ends` or from an instruction that ran, without passing one
/// that never ran: the greatest count among the nearest instructions that ran, or 0 if there is none.
fn bounds(
    edges: &[Vec<usize>],
    counts: &[Option<u64>],
    ends: impl Iterator<Item = SiteId>,
) -> Vec<Option<u64>> {
    let ran = counts
        .iter()
        .enumerate()
        .filter_map(|(at, count)| Some((count.filter(|count| *count > 0)?, at)));
    let mut pending: BinaryHeap<_> = ends.map(|end| (0, end.index())).chain(ran).collect();
    let mut bounds = vec![None; edges.len()];
    while let Some((count, at)) = pending.pop() {
        if bounds[at].is_none() {
            bounds[at] = Some(count);
            let uncounted = edges[at].iter().filter(|next| counts[**next].is_none());
            pending.extend(uncounted.map(|next| (count, *next)));
        }
    }
    bounds
}

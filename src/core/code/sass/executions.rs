//! What the Compute Sanitizer's callbacks leave out: fences, shared memory, and some copies.
//!
//! A fence is said never to have run only where that is certain. So is the opposite, but for work on
//! shared memory alone, which is taken to have run wherever it can have.

use crate::model::{Barrier, ClassId, Op, Site, SiteGraph, SiteId, Space};
use crate::reachability::{Edges, digraph, immediate_dominators, reachable, reversed};
use fixedbitset::FixedBitSet;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet};

/// The classes that may touch global memory without a callback: tensor copies and bulk reductions.
pub fn unseen_classes(graph: &SiteGraph) -> BTreeSet<ClassId> {
    let is_unseen = |site: &&Site| {
        let opcode = site.origin.instruction.split('.').next();
        matches!(opcode, Some("UTMALDG" | "UTMASTG" | "UTMAREDG" | "UBLKRED"))
    };
    let sites = graph.sites.iter().filter(is_unseen);
    sites.filter_map(|site| site.op.access()?.class).collect()
}

/// One site of each instruction that [`infer_executions`] wants a count of: the scoped accesses, and
/// the nearest accesses and block barriers on each side of a fence.
pub fn counted_sites(graph: &SiteGraph) -> Vec<SiteId> {
    let sites = &graph.sites;
    let fences = (0..sites.len()).filter(|at| sites[*at].op.is_fence());
    let [after, before] = edges(graph).map(|edges| {
        reachable(&edges, fences.clone(), |from, _| {
            !always_fires(&sites[from])
        })
    });
    let near = &after | &before;
    let mut instructions = HashSet::new();
    graph
        .iter()
        .filter(|(id, site)| is_scoped_access(site) || (near[id.index()] && fires(site)))
        .filter(|(_, site)| instructions.insert(instruction(site)))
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
/// that never ran. It did run if all such paths to or from something that ran pass through it. Its
/// count is then an estimate from the nearest counted instructions on each side, and otherwise 0.
pub fn infer_executions(graph: &SiteGraph, fired: &BTreeMap<SiteId, u64>) -> BTreeMap<SiteId, u64> {
    if graph.sites.is_empty() {
        return BTreeMap::new();
    }
    let counts = counts_by_site(graph, fired);
    let [forward, backward] = edges(graph);
    let entry = [SiteId::ENTRY.index()];
    let exits = Vec::from_iter(graph.those(|op| *op == Op::Exit).map(SiteId::index));
    let before = bounds(&forward, &counts, &entry);
    let after = bounds(&backward, &counts, &exits);
    // A launch that trapped or was killed need not have reached any exit.
    let ended = exits.iter().any(|exit| before[*exit].is_some());
    let mut certain = shared_work(graph, [&forward, &backward]);
    certain |= unavoidable(&forward, &counts, &entry);
    certain |= unavoidable(&backward, &counts, &exits);

    let executions = |at: usize| {
        if let Some(count) = counts[at] {
            return (count > 0).then_some(count);
        }
        let sides = [before[at]?, after[at].or((!ended).then_some(0))?];
        let estimate = sides.into_iter().filter(|count| *count > 0).min();
        Some(estimate.unwrap_or(1) * u64::from(certain[at]))
    };
    graph
        .scoped_sites()
        .filter_map(|(id, _)| Some((id, executions(id.index())?)))
        .collect()
}

fn instruction(site: &Site) -> (&str, u32) {
    (&site.origin.function, site.origin.offset)
}

fn is_scoped_access(site: &Site) -> bool {
    site.op.is_strong() && site.op.semantics().is_some() && !is_shared(site)
}

fn is_shared(site: &Site) -> bool {
    matches!(&site.op, Op::Access(access) if matches!(access.space, Space::Shared | Space::ClusterShared))
}

/// Strong accesses to shared memory, and the fences that adjoin them.
fn shared_work(graph: &SiteGraph, directions: [&Edges; 2]) -> FixedBitSet {
    let sites = &graph.sites;
    let accesses = (0..sites.len()).filter(|&at| is_shared(&sites[at]) && sites[at].op.is_strong());
    let adjoins = |_, to: usize| matches!(sites[to].op, Op::Flow | Op::Fence(_));
    let [after, before] = directions.map(|edges| reachable(edges, accesses.clone(), adjoins));
    &after | &before
}

/// Whether a callback at this site's instruction shows that the site ran. A copy also has sites at
/// its waits, and `BAR.ARV` has no callback.
fn fires(site: &Site) -> bool {
    match &site.op {
        Op::Access(access) => !access.asynchronous && access.width.is_some() && !is_shared(site),
        Op::Barrier(barrier) => matches!(barrier, Barrier::Block { waits: true, .. }),
        _ => false,
    }
}

/// Whether silence shows that it did not. A generic address may be local.
fn always_fires(site: &Site) -> bool {
    let is_generic = matches!(&site.op, Op::Access(access) if access.space == Space::Generic);
    is_scoped_access(site) || (fires(site) && !is_generic)
}

/// The successors and the predecessors on paths that the machine code has. The path around a
/// doubtful fence is none: it starts at a flow site that has the fence's own origin.
fn edges(graph: &SiteGraph) -> [Edges; 2] {
    let successors = |site: &Site| {
        let is_own_fence = |to: &&SiteId| {
            site.op == Op::Flow
                && !site.origin.instruction.is_empty()
                && graph.op(**to).is_fence()
                && instruction(graph.site(**to)) == instruction(site)
        };
        let fence = site.next.iter().find(is_own_fence);
        let next = fence.map_or(&site.next[..], std::slice::from_ref);
        next.iter().map(|to| to.index()).collect()
    };
    let forward = graph.sites.iter().map(successors).collect();
    let backward = reversed(&forward);
    [forward, backward]
}

fn counts_by_site(graph: &SiteGraph, fired: &BTreeMap<SiteId, u64>) -> Vec<Option<u64>> {
    let mut by_instruction: HashMap<_, u64> = HashMap::new();
    for (id, count) in fired {
        if let Some(site) = graph.sites.get(id.index()) {
            let known = by_instruction.entry(instruction(site)).or_default();
            *known = (*known).max(*count);
        }
    }
    let count = |site: &Site| {
        let count = *by_instruction.get(&instruction(site))?;
        (always_fires(site) || (fires(site) && count > 0)).then_some(count)
    };
    graph.sites.iter().map(count).collect()
}

/// The sites that ran, with their counts.
fn ran(counts: &[Option<u64>]) -> impl Iterator<Item = (u64, usize)> + '_ {
    let sites = counts.iter().enumerate();
    sites.filter_map(|(at, count)| Some((count.filter(|count| *count > 0)?, at)))
}

/// For each site that can be reached from `ends` or from an instruction that ran, without passing one
/// that never ran: the greatest count among the nearest instructions that ran, or 0 if there is none.
fn bounds(edges: &Edges, counts: &[Option<u64>], ends: &[usize]) -> Vec<Option<u64>> {
    let mut pending: BinaryHeap<_> = ends
        .iter()
        .map(|end| (0, *end))
        .chain(ran(counts))
        .collect();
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

/// The sites that lie on every path from `ends` to the entry or to some one instruction that ran,
/// of the paths that avoid all that never ran.
fn unavoidable(edges: &Edges, counts: &[Option<u64>], ends: &[usize]) -> FixedBitSet {
    let mut open = edges.clone();
    open.push(ends.to_vec());
    for next in &mut open {
        next.retain(|&to| counts[to] != Some(0));
    }
    let tree = immediate_dominators(&digraph(&open, ()), edges.len());
    let starts = ran(counts).map(|(_, at)| at).chain([SiteId::ENTRY.index()]);
    let upwards = tree.iter().map(|&above| Vec::from_iter(above)).collect();
    reachable(&upwards, starts.filter(|&at| tree[at].is_some()), |_, _| {
        true
    })
}

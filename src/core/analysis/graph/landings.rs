//! The places to which a fence could move: the ways out of its polling loop, or the way that only the
//! signalling threads take.

use super::flow::Flow;
use super::threads::Threads;
use crate::code::source;
use crate::model::{Access, Barrier, Landing, Op, SiteGraph, SiteId};
use std::collections::BTreeSet;

const WARP: u64 = 32;
/// No polling loop has more sites, nor has the way from a branch to its flag.
const MOST_SITES: usize = 400;

pub struct LoopExits {
    pub landings: Vec<Landing>,
    /// A failed try leaves no trace.
    pub is_spin: bool,
}

/// The sites that follow the starts, with the first ones that do not let the search pass.
fn follow(
    code: &SiteGraph,
    starts: &[SiteId],
    passes: &dyn Fn(SiteId, SiteId) -> bool,
) -> Option<BTreeSet<SiteId>> {
    let (mut found, mut pending) = (BTreeSet::from_iter(starts.iter().copied()), starts.to_vec());
    while let Some(site) = pending.pop() {
        let next = code.site(site).next.iter();
        pending.extend(next.filter(|&&to| passes(site, to) && found.insert(to)));
        if found.len() > MOST_SITES {
            return None;
        }
    }
    Some(found)
}

/// `None` unless each copy of the fence comes straight after a read that its loop repeats.
pub fn after_loop(flow: &Flow, fences: &[SiteId]) -> Option<LoopExits> {
    let code = flow.code;
    let is_vote = |site: SiteId| matches!(code.op(site), Op::Barrier(Barrier::Warp(_)));
    let is_idle = |site: SiteId| {
        site != SiteId::ENTRY
            && (code.site(site).op == Op::Flow || is_vote(site) || fences.contains(&site))
    };
    let poll = |site| {
        code.access(site)
            .filter(|it| it.is_strong() && it.kind.reads())
    };
    // Most fences are ruled out here, with no look at the whole kernel.
    let mut before = fences.iter().flat_map(|&it| flow.before(it));
    if !before.all(|&it| is_idle(it) || poll(it).is_some()) {
        return None;
    }
    let from = |starts: &[SiteId]| follow(code, starts, &|at, _| is_idle(at));
    let mut reads = Vec::new();
    for (id, site) in code.iter().filter(|it| !is_idle(it.0)) {
        let next = site.next.iter().filter(|&&it| is_idle(it));
        let after = from(&Vec::from_iter(next.copied()))?;
        if let Some(&fence) = fences.iter().find(|it| after.contains(it)) {
            reads.push((poll(id).map(|_| id)?, fence));
        }
    }
    let path = |site: SiteId| source::call_path(&code.site(site).origin.frames);
    let (mut landings, mut is_spin, mut is_repeated) = (BTreeSet::new(), true, false);
    for &(read, fence) in &reads {
        // One line may also poll another word, which this fence does not follow.
        let is_try = |site: SiteId| reads.iter().any(|it| it.0 == site) && path(site) == path(read);
        let is_beyond = |site: SiteId| !is_idle(site) && !is_try(site) && !flow.traps(site);
        let ends = |way| {
            let found = from(&[way])?;
            Some([
                found.iter().any(|&it| is_try(it)),
                found.iter().any(|&it| is_beyond(it)),
            ])
        };
        let first = &code.site(read).next;
        let mut exits = BTreeSet::new();
        for branch in from(first)? {
            let (true, &[a, b]) = (is_idle(branch), &code.site(branch).next[..]) else {
                continue;
            };
            for (way, other) in [(a, b), (b, a)] {
                let ([retries, leaves], [other_retries, other_leaves]) = (ends(way)?, ends(other)?);
                if leaves && other_retries && (!retries || !other_leaves) {
                    exits.insert((branch, way));
                }
            }
        }
        let body = follow(code, first, &|at, to| {
            is_idle(at) && !exits.contains(&(at, to))
        })?;
        let exits = Vec::from_iter(exits.into_iter().filter(|it| body.contains(&it.0)));
        let behind = from(&Vec::from_iter(exits.iter().map(|it| it.1)))?;
        let is_inside = |it: &SiteId| !behind.contains(it) && body.contains(it);
        if body.iter().any(|&it| is_beyond(it)) || !is_inside(&fence) {
            return None;
        }
        if exits.is_empty() || fences.iter().any(|it| behind.contains(it)) {
            return None;
        }
        is_repeated |= body.iter().any(|&it| is_try(it));
        let mut tries = body.iter().copied().filter(|&it| is_try(it)).chain([read]);
        let is_blocking = |it: &Access| it.wait().is_some_and(|it| !it.is_peek);
        let has_vote = body.iter().any(|&it| is_vote(it));
        is_spin &= tries.all(|it| poll(it).is_some_and(is_blocking)) && !has_vote;
        // Without a proof or a vote, a loop that also does other work may be all one loop.
        let does_work = || {
            behind
                .iter()
                .any(|&it| is_beyond(it) && flow.share_a_loop(it, read))
        };
        if !is_spin && !has_vote && does_work() {
            return None;
        }
        // A failed try that writes could be what the fence releases for.
        if !is_spin && !poll(read)?.only_reads() {
            return None;
        }
        landings.extend(exits.into_iter().map(|(branch, way)| Landing {
            from: fence,
            branch,
            way,
            flag: read,
        }));
    }
    let landings = Vec::from_iter(landings);
    (is_repeated && !landings.is_empty()).then_some(LoopExits { landings, is_spin })
}

/// For one copy of a fence: the way of the next branch that few threads take and that writes a flag.
/// With it, the share of the fence's warps that take that way, as a fraction.
pub fn at_signal(
    flow: &Flow,
    threads: &Threads,
    fence: SiteId,
) -> Option<(Vec<Landing>, [u64; 2])> {
    let code = flow.code;
    let only_next = |site: SiteId| match code.site(site).next[..] {
        [next] => Some(next),
        _ => None,
    };
    let mut branch = only_next(fence)?;
    if let Op::Barrier(Barrier::Block { waits: true, .. } | Barrier::Warp(_)) = code.site(branch).op
    {
        branch = only_next(branch)?;
    }
    code.selection
        .branches
        .iter()
        .find(|it| it.site == branch)?;
    // The source may put another way into the branch elsewhere.
    let has_one_way_in =
        |site| matches!(flow.before(site), [first, rest @ ..] if rest.iter().all(|it| it == first));
    if !has_one_way_in(branch) || !has_one_way_in(only_next(fence)?) {
        return None;
    }
    let count = |kinds: u64| threads.count(kinds & threads.blocks[0]);
    let warps = count(threads.running(fence)).div_ceil(WARP);
    code.site(branch).next.iter().find_map(|&way| {
        let taking = threads.taking(branch, way);
        let few = Some(count(taking)).filter(|it| (1..warps).contains(it))?;
        let is_theirs = |site: SiteId| threads.running(site) & !taking == 0;
        let is_signal = |site: &SiteId| {
            let access = code.access(*site);
            access.is_some_and(|it| it.is_strong() && it.kind.writes() && !it.only_reads())
        };
        let theirs = follow(code, &[way], &|at, to| {
            !is_signal(&at) && is_theirs(at) && is_theirs(to)
        })?;
        let signals = theirs
            .into_iter()
            .filter(|it| is_signal(it) && is_theirs(*it));
        let landings = Vec::from_iter(signals.map(|flag| Landing {
            from: fence,
            branch,
            way,
            flag,
        }));
        (!landings.is_empty()).then_some((landings, [few, warps]))
    })
}

//! The sentences and witnesses for mbarriers, the cluster barrier and proxy fences.

use crate::analysis::graph::scenario::{Half, can_serve};
use crate::analysis::rules::need::RequiredOrdering;
use crate::model::{
    Duty, Edit, Op, ProxySpace, Rework, Role, Scope, SiteGraph, SiteId, SiteKind, Verdict,
};

pub fn why(verdict: &Verdict, edit: Edit) -> &'static str {
    match (edit, verdict.kind) {
        (Edit::Remove, _) => {
            "No ordinary access before it is on words that an asynchronous operation uses after it, or another proxy fence orders them. The completion of a copy needs no fence."
        }
        (Edit::Rework(_, Rework::Space(ProxySpace::Global)), _) => {
            "Only global memory is reached through both proxies on a path through it."
        }
        (Edit::Rework(_, Rework::Space(ProxySpace::SharedCta)), _) => {
            "Only the block's own shared memory is reached through both proxies on a path through it."
        }
        (Edit::Rework(_, Rework::Space(_)), _) => {
            "Only shared memory is reached through both proxies on a path through it."
        }
        (Edit::Rework(..), _) => {
            "It hands nothing over between blocks, and a block fence orders the accesses of each block's own threads."
        }
        (_, SiteKind::ClusterArrive) => {
            "It hands nothing over: no access before it conflicts with one after it, but for those that another barrier orders."
        }
        _ if edit.scope() == Some(Scope::Block) => {
            "Only threads of the mbarrier's own block arrive at it and wait on it."
        }
        _ => {
            "The mbarrier only keeps blocks in step: no access before an arrival conflicts with one after a wait, but for those that another barrier orders."
        }
    }
}

/// What advice to review takes for granted.
pub fn check(kind: SiteKind) -> &'static str {
    match kind {
        SiteKind::MbarrierArrive | SiteKind::MbarrierWait => {
            "The mbarrier only keeps blocks in step. A thread that waits on it waits for every phase in turn, and each block waits for all arrivals before it exits. With no input do the accesses before an arrival and after a wait touch the same global words."
        }
        SiteKind::ProxyFence => {
            "With no input does an asynchronous operation after the fence use global words of an ordinary access before it, and each block fences for its own shared memory."
        }
        _ => {
            "With no input do the accesses before and after the barrier touch the same global words, beyond those that they did in the recording."
        }
    }
}

/// Each step with its party, in happens-before order.
pub fn steps(code: &SiteGraph, required: &RequiredOrdering) -> Vec<(u8, Role, SiteId)> {
    let RequiredOrdering {
        duty,
        site,
        before,
        after,
        ..
    } = required;
    let writes = |site| can_serve(Half::Release, code.site(site));
    let flag = |party, site| {
        (
            party,
            if writes(site) {
                Role::Signal
            } else {
                Role::Wait
            },
            site,
        )
    };
    let data = |party, site| match code.site(site).op {
        Op::Exit => (party, Role::Exit, site),
        Op::Fence(_) => (party, Role::Fence, site),
        Op::Barrier(_) | Op::WaitForGrid => flag(party, site),
        _ => (
            party,
            if writes(site) {
                Role::PayloadWrite
            } else {
                Role::PayloadRead
            },
            site,
        ),
    };
    let partner = before
        .between
        .iter()
        .chain(&after.between)
        .map(|it| flag(1, it.site));
    let (own, ends) = ([flag(0, *site)], [before.end, after.end]);
    match duty {
        Duty::Release => [data(0, ends[0])]
            .into_iter()
            .chain(own)
            .chain(partner)
            .chain([data(1, ends[1])])
            .collect(),
        Duty::Acquire => [data(1, ends[0])]
            .into_iter()
            .chain(partner)
            .chain(own)
            .chain([data(0, ends[1])])
            .collect(),
        Duty::Proxy => vec![
            data(0, ends[0]),
            (0, Role::Fence, *site),
            (0, Role::AsyncAccess, ends[1]),
        ],
        _ => vec![own[0], flag(1, ends[1])],
    }
}

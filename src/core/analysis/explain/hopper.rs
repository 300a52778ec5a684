//! The sentences for mbarriers, the cluster barrier and proxy fences.

use crate::model::{Edit, ProxySpace, Rework, Scope, SiteKind, Verdict};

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

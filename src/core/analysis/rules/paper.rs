//! The rules of Nayak and Basu, "Over-synchronization in GPU Programs" (MICRO 2024). They can advise
//! against a fence that is needed, and are here for comparison.
//!
//! On words that several blocks touch and one writes, a store keeps the same thread's next gpu-scope
//! fence, and a plain load its previous one. Every other such fence is reported. A trace says which
//! fences those are. Without one the control flow is followed, which can only keep more.

use super::need::Query;
use crate::analysis::graph::search::{Along, SIDES};
use crate::analysis::graph::sharing::{Words, class_of};
use crate::model::{Access, AccessKind, Facts, Scope, SiteId};
use petgraph::Direction::{self, Incoming, Outgoing};

/// What the published rules make of one fence in one launch.
#[derive(Clone, Copy)]
pub struct Reading {
    /// Some path keeps it. Our own advice takes its variant from this, so that a trace changes none.
    pub is_kept: bool,
    /// No thread keeps it or, where threads were not followed, no path.
    pub is_reported: bool,
    /// It adjoins a barrier or another fence: Variant 2.
    pub is_beside: bool,
    /// It stands among accesses to shared words that bypass L1: Variant 1. Else it is Variant 3.
    pub is_among_strong: bool,
}

impl Reading {
    pub fn of(query: &Query, facts: &Facts) -> Reading {
        let scenario = query.scenario;
        let is_barrier = |site| scenario.flow().is_whole_block_barrier(site);
        let is_kept = SIDES.into_iter().any(|side| is_kept(query, side));
        Reading {
            is_kept,
            is_reported: match &facts.kept_by_threads {
                Some(kept) => !query.copies.iter().any(|copy| kept.contains(copy)),
                None => !is_kept,
            },
            is_beside: query.adjoins(
                &|site| is_barrier(site) || is_other_fence(query, site),
                &|_| false,
            ),
            is_among_strong: is_next_to_strong(query, true) && !is_next_to_strong(query, false),
        }
    }

    pub fn and(self, other: Reading) -> Reading {
        Reading {
            is_kept: self.is_kept || other.is_kept,
            is_reported: self.is_reported && other.is_reported,
            is_beside: self.is_beside && other.is_beside,
            is_among_strong: self.is_among_strong || other.is_among_strong,
        }
    }

    /// The variant under which the fence would go to block scope.
    pub fn narrowing_variant(self) -> u8 {
        if self.is_among_strong { 1 } else { 3 }
    }
}

/// Whether the nearest access on some path is a strong global one, to a word that is shared or is not.
fn is_next_to_strong(query: &Query, shared: bool) -> bool {
    let code = query.scenario.code;
    let is_access = |site| code.access(site).is_some();
    let is_wanted = |site| {
        class_of(code, site).is_some()
            && code.op(site).is_strong()
            && is_shared(query, site) == shared
    };
    SIDES.into_iter().any(|side| {
        let paths = query.scenario.paths(side, Along::ProgramOrder);
        paths
            .until(is_access)
            .find(query.copies, is_wanted)
            .is_some()
    })
}

fn is_kept(query: &Query, side: Direction) -> bool {
    let keeps = |site| {
        let is_of_kind = |access: &Access| match side {
            Incoming => access.kind == AccessKind::Store,
            Outgoing => access.kind == AccessKind::Load && !access.is_strong(),
        };
        query.scenario.code.access(site).is_some_and(is_of_kind) && is_shared(query, site)
    };
    let paths = query.scenario.paths(side, Along::ProgramOrder);
    let mut paths = paths.short_of(|site| is_other_fence(query, site));
    paths.find(query.copies, keeps).is_some()
}

fn is_shared(query: &Query, site: SiteId) -> bool {
    let spans_blocks = |words: &Words| words.group().is_some_and(|it| it.level > Scope::Block);
    query.scenario.level_of(site) > Some(Scope::Block)
        && query.scenario.words_of(site).any(spans_blocks)
}

fn is_other_fence(query: &Query, site: SiteId) -> bool {
    query.scenario.code.op(site).is_gpu_fence() && !query.is_copy(site)
}

//! Whether advice changes the machine code at all. In doubt it does.

use super::data::Report;
use crate::model::{
    Advice, Edit, Kernel, Order, Recording, Scope, Semantics, SiteKind, Space, Verdict,
};

/// For the changes of a suggestion.
pub fn is_changed(report: &Report, all: &[(usize, Advice)]) -> bool {
    let verdicts = &report.analyzed.verdicts;
    (all.iter()).any(|(index, advice)| changes(report.recording, &verdicts[*index], advice))
}

pub fn changes(recording: &Recording, verdict: &Verdict, advice: &Advice) -> bool {
    use SiteKind::{Atomic, Fence, Load, Store};
    let (Edit::Set(to), Fence | Atomic | Load | Store) = (advice.edit(), verdict.kind) else {
        return true;
    };
    verdict.copies.is_empty()
        || verdict.copies.iter().any(|at| {
            let kernel = &recording.kernels[at.kernel];
            let space = kernel.graph.access(at.site).map(|it| it.space);
            let [before, after] =
                [verdict.semantics, to].map(|it| as_built(kernel, verdict.kind, space, it));
            before != after
        })
}

/// One form for all those that `ptxas` compiles alike.
fn as_built(
    kernel: &Kernel,
    kind: SiteKind,
    space: Option<Space>,
    written: Semantics,
) -> Semantics {
    let is_fence = kind == SiteKind::Fence;
    let order = match written.order {
        Order::Acquire | Order::Release if is_fence && !kernel.has_one_way_fences() => {
            Order::AcqRel
        }
        order => order,
    };
    let is_shared = space == Some(Space::Shared);
    let scope = match (written.scope, order) {
        // Instructions for shared memory have no scope.
        (_, Order::Relaxed) if is_shared => Scope::Block,
        // Nor has the one that empties L1.
        (Scope::Sys, Order::Acquire) if is_shared || is_fence => Scope::Gpu,
        (Scope::Cluster, _) => Scope::Gpu,
        (scope, _) => scope,
    };
    Semantics { scope, order }
}

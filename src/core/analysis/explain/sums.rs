//! Advice to review for the sums of a Triton kernel that was read and never run.
//!
//! With no run any atomic may raise a flag for another kernel, so the rules leave its order alone. But
//! Triton gives each atomic `acq_rel` unasked, and a kernel whose atomics are all sums has no flag of its own.

use super::premises::check;
use crate::analysis::solve::solver::Solver;
use crate::model::{
    Advice, Confidence, Edit, Op, Order, Scope, Semantics, SiteGraph, SiteKind, Strength, WordUse,
};

const WHY: &str =
    "Nothing uses its result, and the kernel has no flag that could rely on its order.";
const CHECK: &str = "No other kernel, nor the CPU, reads these words while this kernel runs, as it would \
                     a count of finished blocks.";

/// `now` is what safe advice has left of the operation.
pub fn advice(solver: &Solver, index: usize, now: Edit) -> Option<Advice> {
    let operation = &solver.operations.list[index];
    let now = now.semantics().filter(|it| it.order != Order::Relaxed)?;
    let mut kernels = solver.evidence(index);
    let applies = operation.kind == SiteKind::Atomic
        && operation.place.file()?.ends_with(".py")
        && kernels.all(|it| it.is_inspected() && has_only_sums(&it.kernel.graph));
    if !applies {
        return None;
    }
    let to = Semantics {
        order: Order::Relaxed,
        ..now
    };
    let hidden = solver.hidden_copies(index).into_iter();
    let hidden =
        hidden.map(|holder| format!("The same goes for any use of this line by {holder}."));
    let checks = [CHECK.into()].into_iter().chain(hidden);
    Some(Advice {
        why: WHY.into(),
        assumptions: checks.map(|text: String| check(&text, [])).collect(),
        ..solver.advice(index, Confidence::Review, Edit::Set(to))
    })
}

/// A fence, a one-way order or sys scope is the author's own choice, and so a sign of a flag.
fn has_only_sums(code: &SiteGraph) -> bool {
    let is_no_flag = |op: &Op| match op {
        Op::Fence(_) => false,
        // Triton's own traffic in shared memory tells other blocks nothing.
        Op::Access(access) if access.class.is_some() => match access.strength {
            Strength::Plain => true,
            Strength::Volatile => !WordUse::by(access).is_flag(),
            Strength::Scoped(Semantics { scope, order }) => {
                !WordUse::by(access).is_flag()
                    && scope < Scope::Sys
                    && matches!(order, Order::AcqRel | Order::Relaxed)
            }
        },
        _ => true,
    };
    code.ops().all(is_no_flag) && code.plain_spins().is_empty()
}

//! What libcu++ and the `__nv_atomic` builtins have in common: an access that takes a C++ memory order.
//!
//! `seq_cst` compiles to two operations, a `fence.sc` and then the access, and each gets its own
//! advice. The fence is folded into the access's order where that loses nothing. Otherwise it is
//! written out before the access.

use super::code::Code;
use super::fence;
use super::fix::Fix;
use super::operation::Operation;
use crate::fix::shortfall::Shortfall;
use crate::model::{Order, Semantics, SiteKind};
use std::ops::Range;

/// The order of the access that a call with this C++ order compiles to.
fn compiled_order(kind: SiteKind, written: Order) -> Order {
    match (written, kind) {
        (Order::Sc, SiteKind::Store) => Order::Relaxed,
        (Order::Sc, _) => Order::Acquire,
        _ => written,
    }
}

/// Whether a call that makes an access of this kind and C++ order could compile to the operation.
pub fn emits(kind: SiteKind, written: Order, operation: &Operation) -> bool {
    if operation.kind == SiteKind::Fence {
        written == Order::Sc && operation.from.order == Order::Sc
    } else {
        operation.kind == kind && operation.from.order == compiled_order(kind, written)
    }
}

/// The scope and C++ order to give the call, and the edits that put a fence before it if need be.
/// That fence comes before the operands, so they must be pure: see [`super::operands`].
pub fn plan(
    code: &Code,
    call: &Range<usize>,
    has_pure_operands: bool,
    written: Order,
    own: &[&Operation],
) -> Result<(Semantics, Fix), Shortfall> {
    let fence = own.iter().find(|it| it.kind == SiteKind::Fence);
    let access = own.iter().find(|it| it.kind != SiteKind::Fence);
    let access = access.filter(|_| fence.is_some() == (written == Order::Sc));
    let access = access.ok_or(Shortfall::UnexpectedOperations)?;
    let wanted = access.target();
    let Some((fence, to)) = fence.and_then(|fence| Some((fence, fence.edit.semantics()?))) else {
        return Ok((wanted, Fix::default()));
    };
    let joined = |order| Semantics {
        scope: wanted.scope.max(to.scope),
        order,
    };
    if to == joined(Order::Sc) && wanted == joined(access.from.order) {
        return Ok((to, Fix::default()));
    }
    if to == joined(Order::Release) && fence.serves_own_line && access.kind != SiteKind::Load {
        let order = Order::from_halves(wanted.order.acquires(), true);
        return Ok((joined(order), Fix::default()));
    }
    if !has_pure_operands {
        return Ok((joined(Order::Sc), Fix::refused(Shortfall::ImpureOperands)));
    }
    let (to, mut fix) = fence::available(code, code.span_of(call), fence, to);
    fix.edits.extend(fence::put_before(code, call, to));
    Ok((wanted, fix))
}

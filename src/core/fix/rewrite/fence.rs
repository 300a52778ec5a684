//! Fences written as calls: `__threadfence`, `cuda::atomic_thread_fence` and
//! `__nv_atomic_thread_fence`.
//!
//! None of these compiles to a one-way fence. With `acquire` or `release`, libcu++ gives
//! `fence.acq_rel` and the builtin gives `fence.sc`. So those are written as inline PTX.

use super::call::{Call, Context};
use super::code::Code;
use super::declaration::Definitions;
use super::fix::Fix;
use super::guard::Target;
use super::names::{
    self, BUILTIN_ORDERS, BUILTIN_SCOPES, LIBCU_ORDERS, LIBCU_SCOPES, THREADFENCES,
};
use super::operation::{Operation, Via};
use super::statement::{self, Position};
use super::text_edit::TextEdit;
use crate::fix::shortfall::Shortfall;
use crate::model::{Edit, Order, Scope, Semantics, SiteKind};
use std::ops::Range;

pub const SM_90_AND_CUDA_12_8: &str = "sm_90 and CUDA 12.8";

/// `__threadfence_block()`
pub const BLOCK_FENCE: Semantics = Semantics {
    scope: Scope::Block,
    order: Order::Sc,
};

/// What code of this scope asks of the GPU.
pub fn needs(scope: Scope) -> Option<&'static str> {
    (scope == Scope::Cluster).then_some("sm_90")
}

pub struct Fence {
    tokens: Range<usize>,
    name: usize,
    scope: Scope,
    /// `None` where compilers differ in what they make of it.
    order: Option<Order>,
    family: Family,
}

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Intrinsic,
    /// `cuda::atomic_thread_fence`
    Libcu,
    /// The same in `cuda::std`, which takes no scope, or with its namespace left out.
    LibcuStd,
    Builtin,
}

impl Fence {
    pub fn at(code: &Code, name: usize) -> Option<Fence> {
        let (family, orders, scopes) = match code.word(name) {
            "__nv_atomic_thread_fence" => (Family::Builtin, BUILTIN_ORDERS, BUILTIN_SCOPES),
            "atomic_thread_fence" if code.word(name.wrapping_sub(2)) == "cuda" => {
                (Family::Libcu, LIBCU_ORDERS, LIBCU_SCOPES)
            }
            "atomic_thread_fence" => (Family::LibcuStd, LIBCU_ORDERS, LIBCU_SCOPES),
            word if THREADFENCES.parse(word).is_none() => return None,
            _ => (Family::Intrinsic, LIBCU_ORDERS, THREADFENCES),
        };
        let first = code.path_start(name);
        let has_namespace = matches!(family, Family::Libcu | Family::LibcuStd);
        if code.is_member(first) || (name - first > 1 && !has_namespace) {
            return None;
        }
        let (order, scope) = match &code.arguments(name + 1)?[..] {
            [] => (Order::Sc, THREADFENCES.parse(code.word(name))?),
            [order] => (orders.read(code, order)?, Scope::Sys),
            [order, scope] => (orders.read(code, order)?, scopes.read(code, scope)?),
            _ => return None,
        };
        Some(Fence {
            tokens: first..code.partner(name + 1)? + 1,
            name,
            scope,
            order: order.includes(Order::AcqRel).then_some(order),
            family,
        })
    }

    /// The fence as a call in the family that the user chose, if that has one for it.
    fn as_call(&self, code: &Code, to: Semantics) -> Option<String> {
        let two_way = to.order.includes(Order::AcqRel);
        match self.family {
            Family::Libcu if two_way && to.scope != Scope::Cluster => Some(format!(
                "{cuda}::atomic_thread_fence({cuda}::{}, {cuda}::{})",
                LIBCU_ORDERS.name(to.order),
                LIBCU_SCOPES.name(to.scope),
                cuda = names::libcu_namespace(code)
            )),
            Family::Builtin if two_way => Some(format!(
                "__nv_atomic_thread_fence({}, {})",
                BUILTIN_ORDERS.name(to.order),
                BUILTIN_SCOPES.name(to.scope)
            )),
            _ => None,
        }
    }
}

impl Call for Fence {
    fn tokens(&self) -> &Range<usize> {
        &self.tokens
    }

    fn emits(&self, operation: &Operation) -> bool {
        let libcu = self.is_portable();
        operation.kind == SiteKind::Fence
            && operation.from.scope == self.scope
            && self.order.is_none_or(|order| order == operation.from.order)
            && match operation.via {
                Via::Direct => true,
                Via::Intrinsic => !libcu,
                Via::Libcu => libcu,
                Via::Semaphore | Via::Barrier | Via::Library(_) => false,
            }
    }

    fn is_portable(&self) -> bool {
        matches!(self.family, Family::Libcu | Family::LibcuStd)
    }

    fn shadowed(&self, code: &Code, _: &Operation, defined: &Definitions) -> Option<Shortfall> {
        let name = code.word(self.name);
        match defined.macros.contains(name) {
            true => Some(Shortfall::Macro(name.into())),
            false => (defined.has(name) && self.family != Family::Libcu)
                .then(|| Shortfall::Redefined(name.into())),
        }
    }

    fn rewrite(&self, code: &Code, own: &[&Operation], _: &Context) -> Result<Fix, Shortfall> {
        let Edit::Set(advised) = own[0].edit else {
            return statement::remove(code, &self.tokens).map(Fix::of);
        };
        let (to, mut fix) = available(code, self.span(code), own[0], advised);
        if to != own[0].from {
            let is_statement = statement::position(code, &self.tokens) != Position::Expression;
            let text = self
                .as_call(code, to)
                .unwrap_or_else(|| source_text(to, is_statement));
            fix.edits.push(TextEdit::new(self.span(code), text));
        }
        Ok(fix)
    }
}

/// The weakest fence that gives `to` and can stand in for `call`, and a fix that says what it takes.
pub fn available(
    code: &Code,
    call: Range<usize>,
    operation: &Operation,
    mut to: Semantics,
) -> (Semantics, Fix) {
    let mut fix = Fix {
        requires: needs(to.scope),
        ..Fix::default()
    };
    if to.order.includes(Order::AcqRel) || to.order == operation.from.order {
        return (to, fix);
    }
    let obstacle = if !operation.has_one_way_fences {
        Shortfall::OneWayTarget(to.order)
    } else if let Some(guard) = Fix::only_for(Target::Sm90, code, call) {
        fix.requires = Some(SM_90_AND_CUDA_12_8);
        fix.merge(guard);
        return (to, fix);
    } else {
        Shortfall::OneWayGuard(to.order)
    };
    to.order = Order::AcqRel;
    fix.shortfalls.push(obstacle);
    (to, fix)
}

/// The edits that put exactly this fence before a call.
pub fn put_before(code: &Code, call: &Range<usize>, to: Semantics) -> Vec<TextEdit> {
    let Range { start, end } = code.span_of(call);
    if statement::position(code, call) == Position::InBlock {
        return vec![TextEdit::insert(start, source_text(to, true) + "; ")];
    }
    let open = format!("({}, ", source_text(to, false));
    vec![TextEdit::insert(start, open), TextEdit::insert(end, ")")]
}

/// Exactly this fence, with no header and no semicolon.
pub fn source_text(to: Semantics, is_statement: bool) -> String {
    let qualifiers = names::qualifiers(to);
    let ptx = format!("asm volatile(\"fence{qualifiers};\" ::: \"memory\")");
    match to.order {
        Order::Sc => format!("{}()", THREADFENCES.name(to.scope)),
        _ if is_statement => ptx,
        _ => format!("[] {{ {ptx}; }}()"),
    }
}

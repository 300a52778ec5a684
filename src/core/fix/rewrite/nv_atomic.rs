//! The `__nv_atomic` builtins that load, store or modify a word.

use super::call::{Call, Context};
use super::code::Code;
use super::fix::Fix;
use super::names::{BUILTIN_ORDERS, BUILTIN_SCOPES};
use super::operation::{Operation, Via};
use super::text_edit::TextEdit;
use super::{fence, operands, seq_cst};
use crate::fix::shortfall::Shortfall;
use crate::model::{Order, Scope, SiteKind};
use std::ops::Range;

pub struct Builtin {
    tokens: Range<usize>,
    open: usize,
    kind: SiteKind,
    order: Order,
    scope: Scope,
    /// The tokens of the order, of a compare-and-swap's order on failure, and of the scope.
    tail: Range<usize>,
    has_failure_order: bool,
}

impl Builtin {
    pub fn at(code: &Code, name: usize) -> Option<Builtin> {
        let kind = match code.word(name).strip_prefix("__nv_atomic_")? {
            "thread_fence" => return None,
            "load" | "load_n" => SiteKind::Load,
            "store" | "store_n" => SiteKind::Store,
            _ => SiteKind::Atomic,
        };
        let has_failure_order = code.word(name).contains("compare_exchange");
        let arguments = code.arguments(name + 1)?;
        let scope = BUILTIN_SCOPES.parse(code.plain_name(arguments.last()?)?);
        let tail_length = 1 + usize::from(has_failure_order) + usize::from(scope.is_some());
        let tail = &arguments[arguments.len().checked_sub(tail_length)?..];
        let orders = &tail[..=usize::from(has_failure_order)];
        let parse = |argument| BUILTIN_ORDERS.read(code, argument);
        let close = code.partner(name + 1)?;
        Some(Builtin {
            tokens: code.path_start(name)..close + 1,
            open: name + 1,
            kind,
            // The compiler goes by the order on success alone.
            order: orders.iter().map(parse).collect::<Option<Vec<_>>>()?[0],
            scope: scope.unwrap_or(Scope::Sys),
            tail: tail[0].start..close,
            has_failure_order,
        })
    }

    /// The builtin reads through each pointer but the first.
    fn has_pure_operands(&self, code: &Code) -> bool {
        let arguments = code.arguments(self.open).unwrap_or_default();
        let mut operands = arguments.into_iter().filter(|it| it.end < self.tail.start);
        let is_pure_word = |word: Range<usize>| match code.word(word.start) {
            "&" => operands::is_pure_place(code, word.start + 1..word.end),
            _ => operands::is_pure(code, word, true),
        };
        operands.next().is_some_and(is_pure_word)
            && operands.all(|value| operands::is_pure(code, value, false))
    }
}

impl Call for Builtin {
    fn tokens(&self) -> &Range<usize> {
        &self.tokens
    }

    fn emits(&self, operation: &Operation) -> bool {
        operation.via == Via::Direct
            && operation.from.scope == self.scope
            && seq_cst::emits(self.kind, self.order, operation)
    }

    fn rewrite(&self, code: &Code, own: &[&Operation], _: &Context) -> Result<Fix, Shortfall> {
        let is_pure = self.has_pure_operands(code);
        let (to, mut fix) = seq_cst::plan(code, &self.tokens, is_pure, self.order, own)?;
        let mut tail = vec![BUILTIN_ORDERS.name(to.order)];
        if self.has_failure_order {
            tail.push(BUILTIN_ORDERS.name(match to.order {
                Order::Sc => Order::Sc,
                order => Order::from_halves(order.acquires(), false),
            }));
        }
        tail.push(BUILTIN_SCOPES.name(to.scope));
        fix.requires = fix.requires.or(fence::needs(to.scope));
        fix.edits
            .push(TextEdit::new(code.span_of(&self.tail), tail.join(", ")));
        Ok(fix)
    }
}

//! The members of libcu++'s `atomic` and `atomic_ref`.
//!
//! The order is an argument, but the scope is part of the type: see [`super::scope_in_type`].

use super::atomics::{Atomics, Form, Spelling, Use};
use super::call::{Call, Context};
use super::code::Code;
use super::declaration::{Declaration, Definitions};
use super::expression::receiver_start;
use super::fix::Fix;
use super::names::{self, LIBCU_ORDERS, is_from_libcu};
use super::operation::{Operation, Via};
use super::text_edit::TextEdit;
use super::{operands, scope_in_type, seq_cst};
use crate::fix::shortfall::Shortfall;
use crate::model::{Order, SiteKind};
use std::ops::Range;

pub struct Member {
    /// From the start of the receiver.
    tokens: Range<usize>,
    name: usize,
    kind: SiteKind,
    order: Order,
    /// The tokens of the order arguments; empty if they are left out.
    orders: Range<usize>,
}

impl Member {
    pub fn at(code: &Code, name: usize) -> Option<Member> {
        let (kind, operands) = match code.word(name) {
            "load" => (SiteKind::Load, 0),
            "store" => (SiteKind::Store, 1),
            "compare_exchange_strong" | "compare_exchange_weak" => (SiteKind::Atomic, 2),
            word if word == "exchange" || word.starts_with("fetch_") => (SiteKind::Atomic, 1),
            _ => return None,
        };
        if !code.is_member(name) {
            return None;
        }
        let arguments = code.arguments(name + 1)?;
        let close = code.partner(name + 1)?;
        let orders = arguments.get(operands..)?;
        let parse = |argument| LIBCU_ORDERS.read(code, argument);
        let order = match orders.iter().map(parse).collect::<Option<Vec<_>>>()?[..] {
            [] | [Order::Sc, _] | [_, Order::Sc] => Order::Sc,
            [order] => order,
            [success, failure] => {
                Order::from_halves(success.acquires() || failure.acquires(), success.releases())
            }
            _ => return None,
        };
        Some(Member {
            tokens: receiver_start(code, name - 1)?..close + 1,
            name,
            kind,
            order,
            orders: orders.first().map_or(close, |first| first.start)..close,
        })
    }

    fn order_edit(&self, code: &Code, order: Order) -> TextEdit {
        let word = LIBCU_ORDERS.name(order);
        let qualified = names::libcu_order(code, order);
        let is_order = |&at: &usize| LIBCU_ORDERS.parse(code.word(at)).is_some();
        let end = code.span(self.orders.start - 1).end;
        match self.orders.clone().find(is_order) {
            Some(name) if is_from_libcu(code, name) => {
                TextEdit::new(code.span_of(&(name..self.orders.end)), word)
            }
            Some(_) => TextEdit::new(code.span_of(&self.orders), qualified),
            None if self.kind == SiteKind::Load => TextEdit::insert(end, qualified),
            None => TextEdit::insert(end, format!(", {qualified}")),
        }
    }

    fn receiver(&self) -> Range<usize> {
        self.tokens.start..self.name - 1
    }

    fn has_pure_operands(&self, code: &Code) -> bool {
        operands::is_pure_receiver(code, self.receiver())
            && operands::is_pure(code, self.name + 2..self.orders.start, true)
    }

    fn as_use<'a>(&self, atomics: &'a Atomics) -> Option<&'a Use> {
        (atomics.uses.iter()).find(|it| it.expression.form == Form::Member(self.name))
    }
}

impl Call for Member {
    fn tokens(&self) -> &Range<usize> {
        &self.tokens
    }

    fn emits(&self, operation: &Operation) -> bool {
        operation.via == Via::Libcu && seq_cst::emits(self.kind, self.order, operation)
    }

    fn may_be_lookalike(&self) -> bool {
        true
    }

    fn is_portable(&self) -> bool {
        true
    }

    fn object(&self, atomics: &Atomics) -> Option<usize> {
        self.as_use(atomics).map(|it| it.mention)
    }

    /// If the member may be the user's own, the operation may come from an operator on the same line.
    fn shadowed(&self, code: &Code, _: &Operation, defined: &Definitions) -> Option<Shortfall> {
        let (name, first) = (code.word(self.name), self.tokens.start);
        let is_atomic = |it: &Declaration| it.has("atomic") || it.has("atomic_ref");
        let is_deduced = |it: &Declaration| {
            let mut spellings = (it.name + 2..it.name + 8).filter_map(|at| Spelling::at(code, at));
            it.has("auto") && spellings.any(|found| found.tokens.start == it.name + 2)
        };
        let is_temporary = |at| Spelling::at(code, at).is_some_and(|it| it.tokens.start == first);
        let is_libcus = || {
            let declared = Declaration::of(code, first);
            self.receiver().any(is_temporary)
                || declared.is_some_and(|it| is_atomic(&it) || is_deduced(&it))
        };
        (defined.has(name) && !is_libcus()).then(|| Shortfall::Redefined(name.into()))
    }

    fn rewrite(&self, code: &Code, own: &[&Operation], file: &Context) -> Result<Fix, Shortfall> {
        let is_pure = self.has_pure_operands(code);
        let (to, mut fix) = seq_cst::plan(code, &self.tokens, is_pure, self.order, own)?;
        if to.order != self.order {
            fix.edits.push(self.order_edit(code, to.order));
        }
        let (used, had) = (self.as_use(file.atomics), own[0].from.scope);
        fix.merge(scope_in_type::narrow(code, file, used, had, to.scope));
        Ok(fix)
    }
}

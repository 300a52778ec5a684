//! Triton's `atomic_*` functions, with their `sem` and `scope` arguments.

use super::call::{Call, Context};
use super::code::Code;
use super::fix::Fix;
use super::names::{self, PTX_SCOPES};
use super::operation::Operation;
use super::text_edit::TextEdit;
use crate::code::ptx::order_named;
use crate::fix::shortfall::Shortfall;
use crate::model::{Order, Scope, Semantics, SiteKind};
use std::ops::Range;

const FUNCTIONS: [&str; 8] = ["add", "and", "cas", "max", "min", "or", "xchg", "xor"];
const MODULES: [&str; 5] = ["tl", "language", "core", "gl", "ttgl"];

pub struct Atomic {
    tokens: Range<usize>,
    /// The last token of the last argument.
    last: usize,
    /// The token of each value, where it is given.
    sem: Option<usize>,
    scope: Option<usize>,
    semantics: Semantics,
}

impl Atomic {
    pub fn at(code: &Code, name: usize) -> Option<Atomic> {
        if !FUNCTIONS.contains(&code.word(name).strip_prefix("atomic_")?) {
            return None;
        }
        let first = match code.word_before(name) {
            "." => name.checked_sub(2)?,
            _ => name,
        };
        // A method's pointer is not among its arguments.
        let is_method = first != name && !MODULES.contains(&code.word(first));
        let arguments = code.arguments(name + 1)?;
        if arguments.iter().any(|it| code.word(it.start) == "*") {
            return None;
        }
        let keyword = |argument: &Range<usize>| {
            let assigns =
                code.word(argument.start + 1) == "=" && code.word(argument.start + 2) != "=";
            assigns.then(|| code.word(argument.start))
        };
        let value = |key: &str, position: usize| {
            let named = arguments.iter().find(|it| keyword(it) == Some(key));
            let placed = arguments.get(position - usize::from(is_method));
            let placed = placed.filter(|it| keyword(it).is_none());
            named.map(|it| it.start + 2..it.end).or(placed.cloned())
        };
        let (sem, scope) = (value("sem", 3), value("scope", 4));
        let literal = |value: &Option<Range<usize>>, default| match value {
            Some(tokens) if tokens.len() != 1 => None,
            Some(tokens) if code.word(tokens.start) != "None" => {
                let word = code.word(tokens.start).strip_prefix(['"', '\''])?;
                word.strip_suffix(['"', '\''])
            }
            _ => Some(default),
        };
        Some(Atomic {
            tokens: first..code.partner(name + 1)? + 1,
            last: arguments.last()?.end - 1,
            semantics: Semantics {
                order: order_named(literal(&sem, "acq_rel")?)?,
                scope: PTX_SCOPES.parse(literal(&scope, "gpu")?)?,
            },
            sem: sem.map(|tokens| tokens.start),
            scope: scope.map(|tokens| tokens.start),
        })
    }
}

/// Whether a call on the line, or around it, could compile to an atomic with this scope and order.
pub fn may_have_atomic(code: &Code, line: u32, semantics: Semantics) -> bool {
    let own = code.tokens_on(line);
    let around = code.parents_of(own.clone());
    let names = around.map(|open| open.wrapping_sub(1)).chain(own);
    let may_be_atomic = |word: &str| word.contains("atomic") || word.contains("asm");
    let mut calls = names.filter(|&at| may_be_atomic(code.word(at)));
    calls.any(|at| Atomic::at(code, at).is_none_or(|call| call.semantics == semantics))
}

impl Call for Atomic {
    fn tokens(&self) -> &Range<usize> {
        &self.tokens
    }

    fn emits(&self, operation: &Operation) -> bool {
        // Triton compiles an addition of zero to a load.
        matches!(operation.kind, SiteKind::Atomic | SiteKind::Load)
            && operation.from == self.semantics
    }

    fn rewrite(&self, code: &Code, own: &[&Operation], _: &Context) -> Result<Fix, Shortfall> {
        let targets = || own.iter().map(|operation| operation.target());
        let order = targets().fold(Order::Relaxed, |order, to| order.join(to.order));
        let advised = targets().fold(Scope::Block, |scope, to| scope.max(to.scope));
        let scope = names::without_cluster(advised);
        let mut fix = Fix::default();
        if scope != advised {
            fix.shortfalls.push(Shortfall::NoClusterScope("Triton"));
        }
        let mut added = String::new();
        let mut set = |key: &str, token: Option<usize>, word: &str| match token {
            Some(token) => {
                let is_single = code.word(token).starts_with('\'');
                let quote = if is_single { '\'' } else { '"' };
                let text = format!("{quote}{word}{quote}");
                fix.edits.push(TextEdit::new(code.span(token), text));
            }
            None => added += &format!(", {key}=\"{word}\""),
        };
        if order != self.semantics.order {
            set("sem", self.sem, &order.to_string());
        }
        if scope != self.semantics.scope {
            set("scope", self.scope, PTX_SCOPES.name(scope));
        }
        fix.edits
            .push(TextEdit::insert(code.span(self.last).end, added));
        Ok(fix)
    }
}

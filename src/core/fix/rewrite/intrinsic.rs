//! `atomicAdd` and its kin. They are all relaxed, so only their scope changes.

use super::call::{Call, Context};
use super::code::Code;
use super::declaration::Definitions;
use super::fix::Fix;
use super::names::{self, BUILTIN_SCOPES, INTRINSIC_SUFFIXES};
use super::operation::{Operation, Via};
use super::text_edit::TextEdit;
use super::{fence, statement};
use crate::fix::shortfall::Shortfall;
use crate::model::{Order, Scope, SiteKind};
use std::ops::Range;

/// Each intrinsic, the operation in its opcode, and the builtin that can give it cluster scope.
const FAMILY: [(&str, &str, Option<&str>); 11] = [
    ("atomicAdd", ".add", Some("__nv_atomic_fetch_add")),
    ("atomicSub", ".add", Some("__nv_atomic_fetch_sub")),
    ("atomicAnd", ".and", Some("__nv_atomic_fetch_and")),
    ("atomicOr", ".or", Some("__nv_atomic_fetch_or")),
    ("atomicXor", ".xor", Some("__nv_atomic_fetch_xor")),
    ("atomicMin", ".min", Some("__nv_atomic_fetch_min")),
    ("atomicMax", ".max", Some("__nv_atomic_fetch_max")),
    ("atomicExch", ".exch", Some("__nv_atomic_exchange")),
    ("atomicCAS", ".cas", Some("__nv_atomic_compare_exchange_n")),
    ("atomicInc", ".inc", None),
    ("atomicDec", ".dec", None),
];

pub struct Atomic {
    /// From its name on.
    tokens: Range<usize>,
    name: usize,
    stem: &'static str,
    opcode: &'static str,
    builtin: Option<&'static str>,
    scope: Scope,
}

impl Atomic {
    pub fn at(code: &Code, name: usize) -> Option<Atomic> {
        let word = code.word(name);
        let &(stem, opcode, builtin) = FAMILY.iter().find(|entry| word.starts_with(entry.0))?;
        let first = code.path_start(name);
        if name - first > 1 || code.is_member(first) {
            return None;
        }
        code.arguments(name + 1)?;
        Some(Atomic {
            name,
            tokens: name..code.partner(name + 1)? + 1,
            stem,
            opcode,
            builtin,
            scope: INTRINSIC_SUFFIXES.parse(&word[stem.len()..])?,
        })
    }

    fn at_cluster_scope(&self, code: &Code, operation: &Operation) -> Option<Vec<TextEdit>> {
        let has = |part| operation.instructions.contains(part);
        let wide = has(".v2") || has(".v4") || has("128");
        let builtin = self.builtin.filter(|_| operation.has_builtins && !wide)?;
        let name = code.span_of(&(code.path_start(self.name)..self.name + 1));
        let scope = BUILTIN_SCOPES.name(Scope::Cluster);
        let tail = format!("__NV_ATOMIC_RELAXED, {scope}");
        // Two builtins differ from their intrinsics: one gives no old value, and the simple form of the
        // other takes no float. A helper function would become the operation's line for all its
        // callers, so the adapter stays on this line.
        let adapter = match self.stem {
            "atomicCAS" => format!(
                "([](auto *at, auto from, auto to) {{ decltype(+*at) old = from; \
                 {builtin}(at, &old, to, false, __NV_ATOMIC_RELAXED, {tail}); return old; }})"
            ),
            "atomicExch" => format!(
                "([](auto *at, auto to) {{ decltype(+*at) value = to, old; \
                 {builtin}(at, &value, &old, {tail}); return old; }})"
            ),
            _ => {
                let end = code.span(self.tokens.end - 2).end;
                let arguments = TextEdit::insert(end, format!(", {tail}"));
                return Some(vec![TextEdit::new(name, builtin), arguments]);
            }
        };
        Some(vec![TextEdit::new(name, adapter)])
    }
}

impl Call for Atomic {
    fn tokens(&self) -> &Range<usize> {
        &self.tokens
    }

    fn emits(&self, operation: &Operation) -> bool {
        operation.kind == SiteKind::Atomic
            && operation.via <= Via::Intrinsic
            && (operation.from.scope, operation.from.order) == (self.scope, Order::Relaxed)
            && operation.instructions.contains(self.opcode)
    }

    fn shadowed(&self, code: &Code, own: &Operation, defined: &Definitions) -> Option<Shortfall> {
        let name = code.word(self.name);
        if defined.macros.contains(name) {
            return Some(Shortfall::Macro(name.into()));
        }
        // Another instance of a template may call the overload, which has no form for other scopes.
        let may_differ = own.via != Via::Intrinsic || statement::is_generic(code, self.name);
        (may_differ && defined.has(name)).then(|| Shortfall::Redefined(name.into()))
    }

    fn rewrite(&self, code: &Code, own: &[&Operation], _: &Context) -> Result<Fix, Shortfall> {
        if own[0].instructions.contains("16") {
            return Err(Shortfall::SixteenBits(self.stem));
        }
        let scope = own[0].target().scope;
        let mut fix = Fix::default();
        if scope == Scope::Cluster {
            if let Some(edits) = self.at_cluster_scope(code, own[0]) {
                fix.edits = edits;
                fix.requires = Some(fence::SM_90_AND_CUDA_12_8);
                return Ok(fix);
            }
            fix.shortfalls.push(Shortfall::NoClusterForm(self.stem));
        }
        let suffix = INTRINSIC_SUFFIXES.name(names::without_cluster(scope));
        let edit = TextEdit::new(code.span(self.name), self.stem.to_owned() + suffix);
        fix.edits.push(edit);
        Ok(fix)
    }
}

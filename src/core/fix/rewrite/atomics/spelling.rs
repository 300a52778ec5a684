//! A libcu++ type that has a scope, as it is written.
//!
//! The scope changes neither the size nor the layout of these types, but that a `cuda::barrier` of block
//! scope is laid out as an mbarrier.

use crate::fix::rewrite::code::Code;
use crate::fix::rewrite::names::{self, LIBCU_SCOPES};
use crate::fix::rewrite::text_edit::TextEdit;
use crate::fix::rewrite::{directive, expression, statement};
use crate::model::Scope;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Template {
    Atomic,
    AtomicRef,
    Semaphore,
    Barrier,
}

pub struct Spelling {
    pub tokens: Range<usize>,
    pub template: Template,
    /// `None` if it is not a literal.
    pub scope: Option<Scope>,
    /// An atomic's `T`. Empty for the others.
    pub value: Range<usize>,
    name: usize,
    scope_argument: Option<Range<usize>>,
    /// It is from `cuda::std`, and so takes no scope.
    pub is_std: bool,
}

impl Spelling {
    pub fn at(code: &Code, name: usize) -> Option<Spelling> {
        let template = match code.word(name) {
            "atomic" => Template::Atomic,
            "atomic_ref" => Template::AtomicRef,
            "binary_semaphore" | "counting_semaphore" => Template::Semaphore,
            "barrier" if code.word(name.wrapping_sub(2)) == "cuda" => Template::Barrier,
            _ => return None,
        };
        let first = code.path_start(name);
        let is_libcus = names::is_from_libcu(code, name);
        let is_std = is_libcus && code.word(name - 2) == "std";
        let close = match expression::template_close(code, name + 1) {
            None if is_std && code.word(name) == "binary_semaphore" => name,
            close => close?,
        };
        let start = close.min(name + 2);
        let comma = expression::operand_end(code, start).min(close);
        let (value, scope_argument) = match template {
            Template::Semaphore | Template::Barrier => {
                (start..start, (!is_std).then_some(start..comma))
            }
            _ => (start..comma, (comma < close).then_some(comma + 1..close)),
        };
        let scope = match &scope_argument {
            Some(argument) => LIBCU_SCOPES.read(code, argument),
            None => Some(Scope::Sys),
        };
        let has_literal = scope_argument.is_some() && scope.is_some();
        (is_libcus || has_literal || first == name).then_some(Spelling {
            tokens: first..close + 1,
            template,
            scope,
            value,
            name,
            scope_argument,
            is_std,
        })
    }

    /// `None` if no literal scope can be written here.
    pub fn with_scope(&self, code: &Code, scope: Scope) -> Option<Vec<TextEdit>> {
        self.scope?;
        let word = LIBCU_SCOPES.name(scope);
        let qualified = format!("{}::{word}", names::libcu_namespace(code));
        if let Some(argument) = &self.scope_argument {
            return Some(vec![match names::is_from_libcu(code, argument.end - 1) {
                true => TextEdit::new(code.span(argument.end - 1), word),
                false => TextEdit::new(code.span_of(argument), qualified),
            }]);
        }
        if !names::is_from_libcu(code, self.name) || statement::in_macro_arguments(code, self.name)
        {
            return None;
        }
        let (after, text, header) = match (self.template, self.tokens.end - self.name) {
            (Template::Semaphore, 1) => (self.name, format!("<{qualified}>"), "semaphore"),
            (Template::Semaphore, 3) => (self.name + 1, qualified, "semaphore"),
            (Template::Semaphore, _) => (self.name + 1, qualified + ", ", "semaphore"),
            _ => (self.tokens.end - 2, format!(", {qualified}"), "atomic"),
        };
        let mut edits = vec![TextEdit::insert(code.span(after).end, text)];
        if self.is_std {
            edits.push(TextEdit::new(code.span_of(&(self.name - 2..self.name)), ""));
            if directive::include_of(code, &format!("cuda/{header}")).is_none() {
                let beside = directive::include_of(code, &format!("cuda/std/{header}"))?;
                let line = format!("#include <cuda/{header}>{}", code.line_ending());
                edits.push(TextEdit::insert(beside.start, line));
            }
        }
        Some(edits)
    }
}

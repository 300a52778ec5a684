//! Finds the operator behind an access where the object's declaration is out of sight, as in a header.
//!
//! The compiled code shows that the line operates on an atomic. If the line calls nothing and has
//! only one operator that can do so, it is that one.

use super::found::{Expression, Form};
use super::object::{Role, Value};
use crate::fix::rewrite::code::{Code, looks_like_macro};
use crate::fix::rewrite::declaration::{Declaration, Definitions};
use crate::fix::rewrite::expression::{self, ends_operand, operator};
use crate::model::SiteKind;
use std::ops::Range;

pub fn only_operator(
    code: &Code,
    line: u32,
    kind: SiteKind,
    defined: &Definitions,
) -> Option<Expression> {
    let tokens = code.tokens_on(line);
    let is_edge = |word| matches!(word, ";" | "{" | "}" | ")" | "else");
    let hides = |at: usize| {
        let word = code.word(at);
        looks_like_macro(word) || defined.macros.contains(word) || expression::is_call(code, at)
    };
    if !is_edge(code.word_before(tokens.start))
        || !is_edge(code.word_before(tokens.end))
        || tokens.clone().any(hides)
    {
        return None;
    }
    let (mut at, mut found) = (tokens.start, Vec::new());
    while at < tokens.end {
        let sign = operator(code, at);
        let makes = match sign {
            "++" | "--" | "+=" | "-=" | "&=" | "|=" | "^=" => Some(SiteKind::Atomic),
            "=" => Some(SiteKind::Store),
            _ => None,
        };
        if makes == Some(kind) {
            let object = object_of(code, at)?;
            let declared = Declaration::of(code, object.start).filter(|_| object.len() == 1);
            if !declared.is_some_and(|it| it.name == object.start || it.is_of_numbers()) {
                found.push(object);
            }
        }
        at += if code.word(at) == sign { 1 } else { sign.len() };
    }
    let [object] = <[_; 1]>::try_from(found).ok()?;
    let value = Value {
        tokens: object.clone(),
        depth: 0,
    };
    match value.role(code) {
        Role::Operation(Form::Member(_), _) => None,
        Role::Operation(form, whole) if form.kind(code) == kind && whole.end <= tokens.end => {
            Some(Expression {
                object,
                tokens: whole,
                form,
            })
        }
        _ => None,
    }
}

/// What the operator that starts at `sign` changes.
fn object_of(code: &Code, sign: usize) -> Option<Range<usize>> {
    let is_step = matches!(operator(code, sign), "++" | "--");
    if is_step && !ends_operand(code, sign.wrapping_sub(1)) {
        let mut end = (sign + 2..).find(|&at| code.word(at) != "*")?;
        loop {
            end = match code.word(end) {
                "(" | "[" => code.partner(end)? + 1,
                "." | "->" | "::" => end + 1,
                _ if code.is_name(end) => end + 1,
                _ => return (end > sign + 2).then_some(sign + 2..end),
            };
        }
    }
    let mut start = expression::receiver_start(code, sign)?;
    let is_declared = Declaration::of(code, start).is_some_and(|it| it.name == start);
    while !is_step && !is_declared && code.word_before(start) == "*" {
        start -= 1;
    }
    Some(start..sign)
}

//! Where a piece of C++ stands: whether it is a whole statement, and in what kind of function.

use super::{Code, Edit};
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// One statement among others, which can go, or have another put before it.
    InBlock,
    /// The body of an `if`, a loop or a label, where exactly one statement must stand.
    Body,
    /// Part of a larger expression, or not known.
    Expression,
}

pub fn position(code: &Code, tokens: &Range<usize>) -> Position {
    let in_braces = code.parents(tokens.start).next();
    if code.word(tokens.end) != ";" || in_braces.is_none_or(|open| code.word(open) != "{") {
        return Position::Expression;
    }
    let before = tokens.start - 1;
    match code.word(before) {
        // The token before a directive may be in another branch of an `#if`.
        ";" | "{" | "}" if code.follows_directive(tokens.start) => Position::Body,
        ";" | "{" | "}" => Position::InBlock,
        "else" | "do" => Position::Body,
        ")" => match code.partner(before).map(|open| code.word_before(open)) {
            Some("if" | "for" | "while" | "constexpr") => Position::Body,
            _ => Position::Expression,
        },
        ":" if !header(code, before).any(|word| word == "?") => Position::Body,
        _ => Position::Expression,
    }
}

/// The words before a token, back to the end of the previous statement.
fn header(code: &Code, index: usize) -> impl Iterator<Item = &str> {
    let words = (0..index).rev().map(|at| code.word(at));
    words.take_while(|word| !matches!(*word, ";" | "{" | "}"))
}

/// Takes out the statement that `tokens` and the semicolon after them make.
pub fn remove(code: &Code, tokens: &Range<usize>) -> Result<Edit, String> {
    let span = || code.span_of(&(tokens.start..tokens.end + 1));
    match position(code, tokens) {
        Position::Expression => Err("the fence is part of a larger expression".into()),
        Position::Body => Ok(Edit::new(span(), "{}")),
        Position::InBlock => {
            let span = span();
            let first = code.line_span(code.line_at(span.start));
            let last = code.line_span(code.line_at(span.end - 1));
            let before = &code.text[first.start..span.start];
            let after = &code.text[span.end..last.end];
            let span = match (before.trim().is_empty(), after.trim().is_empty()) {
                (true, true) => first.start..last.end,
                (false, true) => first.start + before.trim_end().len()..span.end,
                (_, false) => span.start..last.end - after.trim_start().len(),
            };
            Ok(Edit::new(span, ""))
        }
    }
}

/// Whether the function around a token may also be compiled for the CPU, going by `__host__` and
/// by macros such as `HOST_DEVICE`.
pub fn may_run_on_host(code: &Code, index: usize) -> bool {
    let blocks = code.parents(index).filter(|&open| code.word(open) == "{");
    blocks
        .flat_map(|open| header(code, open))
        .any(|word| word == "__host__" || (is_macro_name(word) && word.contains("HOST")))
}

/// Whether a token is among the arguments of what looks like a macro, which a new comma would part.
pub fn in_macro_arguments(code: &Code, index: usize) -> bool {
    code.parents(index).any(|open| {
        let name = code.word_before(open);
        code.word(open) == "(" && (name == "assert" || is_macro_name(name))
    })
}

fn is_macro_name(word: &str) -> bool {
    word.contains(|c: char| c.is_ascii_uppercase()) && !word.contains(char::is_lowercase)
}

/// Whether the file makes `name` a macro.
pub fn is_redefined(code: &Code, name: &str) -> bool {
    code.directives.iter().any(|span| {
        let parts = code.text[span.clone()].split(['#', '(', ' ', '\t', '\r']);
        parts
            .filter(|part| !part.is_empty())
            .take(2)
            .eq(["define", name])
    })
}

/// The bytes of the file's `#include <header>`.
pub fn include_of(code: &Code, header: &str) -> Option<Range<usize>> {
    let wanted = format!("<{header}>");
    let includes = |span: &&Range<usize>| {
        let directive = code.text[span.start + 1..span.end].trim_start();
        let path = directive.strip_prefix("include");
        path.is_some_and(|path| path.trim_start().starts_with(&wanted))
    };
    code.directives.iter().find(includes).cloned()
}

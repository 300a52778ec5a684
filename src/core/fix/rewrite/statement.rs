//! Where a piece of C++ stands: whether it is a whole statement, and in what kind of function.

use super::code::{Code, Language, looks_like_macro};
use super::directive;
use super::text_edit::TextEdit;
use crate::fix::shortfall::Shortfall;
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
    let in_braces = code.parent(tokens.start);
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
        ":" if !header_has(code, before, "?") => Position::Body,
        _ => Position::Expression,
    }
}

/// The tokens before one, back to the start of its statement or argument list. Of what is in
/// parentheses or square brackets it gives only the opening one.
pub fn header(code: &Code, index: usize) -> impl Iterator<Item = usize> {
    let before = move |&at: &usize| match code.word_before(at) {
        "" | ";" | "{" | "}" | "(" | "[" => None,
        ")" | "]" => code.partner(at - 1),
        _ => Some(at - 1),
    };
    std::iter::successors(before(&index), before)
}

pub fn header_has(code: &Code, index: usize, word: &str) -> bool {
    header(code, index).any(|at| code.word(at) == word)
}

/// Takes out the statement that `tokens` and the semicolon after them make.
pub fn remove(code: &Code, tokens: &Range<usize>) -> Result<TextEdit, Shortfall> {
    let span = || code.span_of(&(tokens.start..tokens.end + 1));
    let span = match position(code, tokens) {
        Position::Expression => return Err(Shortfall::InExpression),
        Position::Body => return Ok(TextEdit::new(span(), "{}")),
        Position::InBlock => span(),
    };
    let lines = code.whole_lines(&span);
    let before = code.text[lines.start..span.start].trim_end();
    let after = code.text[span.end..lines.end].trim_start();
    let is_joined = code.text[..lines.start].trim_end().ends_with('\\');
    let span = match (before.is_empty() && !is_joined, after.is_empty()) {
        (true, true) => lines,
        (false, true) => lines.start + before.len()..span.end,
        (_, false) => span.start..lines.end - after.len(),
    };
    Ok(TextEdit::new(span, ""))
}

/// Whether the word is a keyword, so that parentheses after it are not a call's.
pub fn takes_parentheses(word: &str) -> bool {
    matches!(
        word,
        "if" | "while" | "for" | "switch" | "return" | "constexpr"
    )
}

/// Whether a token may be among the arguments of a macro, which a new comma would part. A header that
/// we do not read can make a macro of any name.
pub fn in_macro_arguments(code: &Code, index: usize) -> bool {
    let parentheses = code.parents(index).filter(|&open| code.word(open) == "(");
    let mut names = parentheses.map(|open| code.word_before(open)).peekable();
    let is_call = |name: &&str| {
        name.ends_with(|c: char| c.is_alphanumeric() || c == '_') && !takes_parentheses(name)
    };
    names.peek().is_some_and(is_call)
        || names.any(|name| {
            name == "assert" || looks_like_macro(name) || directive::is_macro(code, name)
        })
}

/// Whether a part of the line can be compiled without the rest.
pub fn branches(code: &Code, line: u32) -> bool {
    let tokens = code.tokens_on(line);
    let first = tokens
        .clone()
        .take(1)
        .filter(|_| code.language == Language::Cpp);
    let lead = first.flat_map(|first| header(code, first));
    lead.chain(tokens).any(|at| match code.word(at) {
        "if" | "else" | "for" | "while" | "case" | "return" | "?" | "{" | "}" | "and" | "or" => {
            true
        }
        word @ ("&" | "|") => code.word(at + 1) == word,
        _ => false,
    })
}

/// The open braces around a token, innermost first.
pub fn blocks_around(code: &Code, index: usize) -> impl Iterator<Item = usize> {
    code.parents(index).filter(|&open| code.word(open) == "{")
}

/// Whether a token is in a function's body, and not directly in a class or a namespace.
pub fn is_in_function(code: &Code, index: usize) -> bool {
    let opens_scope = |at: usize| match code.word(at) {
        "struct" | "class" | "union" => !matches!(code.word_before(at), "<" | ","),
        "extern" => code.word(at + 2) == "{",
        word => word == "namespace",
    };
    let block = blocks_around(code, index).next();
    block.is_some_and(|open| !header(code, open).any(opens_scope))
}

/// Whether the code around a token can be compiled for several types.
pub fn is_generic(code: &Code, index: usize) -> bool {
    blocks_around(code, index).any(|open| {
        let start = header(code, open).last().unwrap_or(open);
        (start..open).any(|at| matches!(code.word(at), "template" | "auto"))
    })
}

/// The `<` that the `>` at `close` ends, if what lies between could be template arguments.
pub fn template_open(code: &Code, close: usize) -> Option<usize> {
    let mut depth = 0;
    for at in (1..=close).rev() {
        match code.word(at) {
            ">" => depth += 1,
            _ if depth == 0 => return None,
            "<" if depth == 1 => return Some(at),
            "<" => depth -= 1,
            ";" | "{" | "}" | "=" | "?" | "|" | "&" => return None,
            _ => {}
        }
    }
    None
}

//! Whether a line can be the source of an operation that the binary places there.
//!
//! It says no only where that is plain, since macros, operators and libraries hide their operations.

use super::code::{Code, Language, looks_like_macro};
use super::declaration::{
    Declaration, Definitions, declares_function, is_among, is_number_type, is_statement_word,
};
use super::find::calls_on;
use super::names::{INTRINSIC_SUFFIXES, THREADFENCES, is_intrinsic};
use super::operation::{Operation, Via};
use super::source::Source;
use super::{directive, operands, statement};
use crate::model::SiteKind;

pub fn may_hold(code: &Source, line: u32, operation: &Operation, defined: &Definitions) -> bool {
    let calls = calls_on(code, line);
    // The compiler may place a call on any line of its arguments.
    let own = code.tokens_on(line);
    let around = code.parents_of(own.clone());
    let open = around.take_while(|&open| code.word(open) != "{").last();
    let start = open.and_then(|open| statement::header(code, open).last());
    let mut names = (start.unwrap_or(own.start)..own.end).filter(|&at| code.is_name(at));
    if code.language == Language::Python || calls.iter().any(|call| call.emits(operation)) {
        return true;
    }
    match operation.via {
        _ if operation.kind.is_hoppers() && operation.via == Via::Intrinsic => true,
        Via::Semaphore | Via::Barrier | Via::Library(_) => true,
        Via::Libcu => names.any(|at| may_be_atomic(code, at)),
        Via::Direct | Via::Intrinsic => names.any(|at| may_stand_for(code, at, operation, defined)),
    }
}

/// Whether one of the file's macros puts another such operation on the line.
pub fn is_in_macro_too(code: &Code, line: u32, operation: &Operation) -> bool {
    let is_alike = |word: &str| match operation.kind {
        SiteKind::Fence => THREADFENCES.parse(word) == Some(operation.from.scope),
        kind if kind.is_hoppers() => false,
        _ => is_intrinsic(word) && THREADFENCES.parse(word).is_none(),
    };
    let mut words = code.tokens_on(line).map(|at| code.word(at));
    words.any(|word| !is_intrinsic(word) && directive::may_expand_to(code, word, &is_alike))
}

/// Whether a function can end on this line.
pub fn may_return(code: &Code, line: u32) -> bool {
    code.tokens_on(line).any(|at| {
        let word = code.word(at);
        matches!(word, "}" | "return") || looks_like_macro(word) || directive::is_macro(code, word)
    })
}

fn is_builtin(word: &str) -> bool {
    is_number_type(word)
        || is_statement_word(word)
        || operands::is_index(word)
        || is_among("void const auto constexpr volatile printf", word)
        || word.starts_with("__sync")
        || (word.starts_with("__") && word.ends_with("__") && !word.contains("asm"))
}

/// Whether the name may be an object of libcu++, or a function or macro that gives one.
fn may_be_atomic(code: &Code, at: usize) -> bool {
    let word = code.word(at);
    let is_index_part =
        code.word_before(at) == "." && operands::is_index(code.word(at.wrapping_sub(2)));
    let is_type = match code.word(at + 1) {
        "::" => true,
        "<" if word.starts_with("atomic") => {
            let mut rest = code.tokens_on(code.line_of(at));
            let close = rest.find(|&it| statement::template_open(code, it) == Some(at + 1));
            close.is_some_and(|close| code.is_name(close + 1))
        }
        _ => word.starts_with("thread_scope_"),
    };
    let is_other = |it: Declaration| it.name == at || it.is_of_numbers();
    !(is_builtin(word)
        || is_index_part
        || is_type
        || declares_function(code, at)
        || Declaration::of(code, at).is_some_and(is_other))
}

/// Whether the name may be the builtin or the `asm` behind the operation, or a macro for it.
fn may_stand_for(code: &Code, at: usize, operation: &Operation, defined: &Definitions) -> bool {
    let (word, is_called) = (code.word(at), matches!(code.word(at + 1), "(" | "<"));
    let is_fence = matches!(operation.kind, SiteKind::Fence | SiteKind::ProxyFence);
    if directive::is_macro(code, word) {
        let may_operate = |inner: &str| {
            inner != word && !inner.starts_with(char::is_numeric) && !is_builtin(inner)
        };
        return directive::may_expand_to(code, word, &may_operate);
    }
    if defined.macros.contains(word) || matches!(word, "asm" | "__asm" | "__asm__") {
        return true;
    }
    if let Some(scope) = THREADFENCES.parse(word) {
        return is_fence && scope == operation.from.scope;
    }
    if is_intrinsic(word) {
        let suffix = word.find('_').map_or("", |start| &word[start..]);
        let scope = INTRINSIC_SUFFIXES.parse(suffix);
        return !is_fence && scope.is_none_or(|scope| scope == operation.from.scope);
    }
    let stands_alone = matches!(code.word_before(at), ";" | "{" | "}" | ")" | "else")
        && !matches!(code.word(at + 1), "=" | "[" | "." | "->");
    !is_builtin(word)
        && !defined.functions.contains(word)
        && (is_called || stands_alone || (looks_like_macro(word) && code.word(at + 1) == ")"))
        && Declaration::of(code, at).is_none()
}

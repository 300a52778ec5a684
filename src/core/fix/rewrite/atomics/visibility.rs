//! Which code can see a declared name. It errs towards too much.

use crate::fix::rewrite::code::Code;
use crate::fix::rewrite::statement;
use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Visibility {
    /// To these tokens of a function.
    Local(Range<usize>),
    Member,
    /// To the translation unit.
    Unit,
    /// Another translation unit can declare it too.
    Linked,
}

/// Whether the name is a member in a constructor's list of initializers.
pub fn initializes(code: &Code, name: usize) -> bool {
    matches!(code.word_before(name), ":" | ",")
        && matches!(code.word(name + 1), "(" | "{")
        && code.parent(name).is_none_or(|open| code.word(open) == "{")
        && !statement::is_in_function(code, name)
}

/// Of what is declared with this name.
pub fn visibility(code: &Code, name: usize) -> Visibility {
    let has = |token, word| statement::header_has(code, token, word);
    let is_unnamed = |open| code.word_before(open) == "namespace";
    let end_of = |open| code.partner(open).unwrap_or(code.tokens().end);
    match code.parent(name) {
        Some(open) if code.word(open) != "{" => {
            // To the end of the body, past a constructor's initializers, or of a loop's one statement.
            let mut at = end_of(open) + 1;
            loop {
                match code.word(at) {
                    "{" if !matches!(code.word(end_of(at) + 1), "," | "{" | "else") => {
                        return Visibility::Local(name..end_of(at));
                    }
                    ";" if code.word(at + 1) == "else" => at += 1,
                    "" | ";" | "}" | ")" => {
                        return Visibility::Local(name..at.min(code.tokens().end));
                    }
                    "(" | "{" | "[" => at = end_of(at) + 1,
                    _ => at += 1,
                }
            }
        }
        Some(open) if statement::is_in_function(code, name) => {
            Visibility::Local(name..end_of(open))
        }
        Some(open) if !has(open, "namespace") && !has(open, "extern") => Visibility::Member,
        _ if has(name, "static") || code.parents(name).any(is_unnamed) => Visibility::Unit,
        _ => Visibility::Linked,
    }
}

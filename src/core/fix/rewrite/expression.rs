//! Where a C++ expression starts and ends, and which operator stands beside it.

use super::code::Code;
use super::declaration::{is_among, is_number_type, is_statement_word};
use super::statement::{self, template_open};
use std::ops::Range;

/// Each comes before those that it starts with.
const LONG_OPERATORS: [&str; 20] = [
    "<<=", ">>=", "++", "--", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "==", "!=", "<=",
    ">=", "&&", "||", "<<", ">>",
];

/// The whole operator that a token is part of, as `+=` is two tokens. Any other token is itself.
pub fn operator(code: &Code, token: usize) -> &str {
    let is_symbol = |at: usize| code.word(at).len() == 1 && "+-*/%&|^<>=!".contains(code.word(at));
    let joins = |at: usize| is_symbol(at) && code.span(at).end == code.span(at + 1).start;
    if !is_symbol(token) {
        return code.word(token);
    }
    let mut start = (0..token).rfind(|&at| !joins(at)).map_or(0, |at| at + 1);
    loop {
        let rest = &code.text[code.span(start).start..];
        let fits =
            |long: &&str| rest.starts_with(long) && (start..start + long.len()).all(is_symbol);
        let found = LONG_OPERATORS
            .into_iter()
            .find(fits)
            .unwrap_or(code.word(start));
        start += found.len();
        if start > token {
            return found;
        }
    }
}

pub fn operator_before(code: &Code, token: usize) -> &str {
    operator(code, token.wrapping_sub(1))
}

/// Whether an operand ends here, so that a `*` or `&` after it is binary, and a `(` makes a call.
pub fn ends_operand(code: &Code, token: usize) -> bool {
    match operator(code, token) {
        ")" => code.partner(token).is_some_and(|open| {
            !statement::takes_parentheses(code.word_before(open)) && !is_cast(code, token)
        }),
        "]" => true,
        "++" | "--" => ends_operand(code, token.wrapping_sub(2)),
        word => {
            word.ends_with(|c: char| c.is_alphanumeric() || "_.'\"".contains(c))
                && !is_statement_word(word)
        }
    }
}

/// Whether the `)` ends a cast to a pointer or a number.
pub fn is_cast(code: &Code, close: usize) -> bool {
    let is_called = |open: usize| {
        let before = code.word_before(open);
        code.is_name(open.wrapping_sub(1)) && !matches!(before, "return" | "else" | "do")
    };
    let last = code.word_before(close);
    code.word(close) == ")"
        && (last == "*" || is_number_type(last))
        && code.partner(close).is_some_and(|open| !is_called(open))
}

/// Whether the `(` only groups: it belongs to no call and no statement.
pub fn groups(code: &Code, open: usize) -> bool {
    code.word(open) == "("
        && match code.word_before(open) {
            "return" | "else" | "do" => true,
            ">" => false,
            _ => !code.is_name(open.wrapping_sub(1)) && !ends_operand(code, open.wrapping_sub(1)),
        }
}

/// The `>` that ends the template arguments which start at `open`.
pub fn template_close(code: &Code, open: usize) -> Option<usize> {
    if code.word(open) != "<" || !code.is_name(open.wrapping_sub(1)) {
        return None;
    }
    let parent = code.parent(open);
    let end = parent.and_then(|it| code.partner(it)).unwrap_or(usize::MAX);
    let mut rest = (open..end).take_while(|&at| !matches!(code.word(at), "" | ";" | "{"));
    rest.find(|&at| {
        code.word(at) == ">" && code.parent(at) == parent && template_open(code, at) == Some(open)
    })
}

/// The token after an argument, an initializer or the right side of an assignment.
pub fn operand_end(code: &Code, start: usize) -> usize {
    let (mut at, mut conditions) = (start, 0);
    loop {
        match code.word(at) {
            "" | ";" | ")" | "]" | "}" => return at,
            "," | ":" if conditions == 0 => return at,
            "?" => conditions += 1,
            ":" => conditions -= 1,
            "(" | "[" | "{" => at = code.partner(at).unwrap_or(at).max(at),
            "<" => at = template_close(code, at).unwrap_or(at),
            _ => {}
        }
        at += 1;
    }
}

/// The arguments or parameters after the `(` at `open`. A comma in template arguments parts none.
pub fn list(code: &Code, open: usize) -> Vec<Range<usize>> {
    let from = |start: usize| start..operand_end(code, start);
    let next = |last: &Range<usize>| (code.word(last.end) == ",").then(|| from(last.end + 1));
    std::iter::successors(Some(from(open + 1)), next).collect()
}

/// The `(` after a function's name, past its template arguments and a kernel's `<<<...>>>`.
pub fn list_after(code: &Code, name: usize) -> Option<usize> {
    let is_triple = |at: usize, angle: &str| (at..at + 3).all(|it| code.word(it) == angle);
    let mut at = name + 1;
    if !is_triple(at, "<") {
        at = template_close(code, at).map_or(at, |close| close + 1);
    }
    if is_triple(at, "<") {
        let mut rest = (at..).take_while(|&it| !matches!(code.word(it), "" | ";"));
        at = rest.find(|&it| is_triple(it, ">") && code.word(it + 3) == "(")? + 3;
    }
    (code.word(at) == "(").then_some(at)
}

/// The first token of the postfix expression that ends before the `.` or `->` at `dot`.
pub fn receiver_start(code: &Code, dot: usize) -> Option<usize> {
    let is_operand = |at: usize| {
        let word = code.word(at);
        code.is_name(at) && !statement::takes_parentheses(word) && !matches!(word, "else" | "do")
    };
    let mut last = dot.checked_sub(1)?;
    loop {
        if matches!(code.word(last), ")" | "]" | "}") {
            let open = code.partner(last)?;
            let before = open.checked_sub(1)?;
            last = match code.word(before) {
                ">" => match template_open(code, before) {
                    Some(angle) => angle - 1,
                    None => return Some(open),
                },
                "]" => before,
                ")" if code.word(open) == "[" => before,
                _ if is_operand(before) => before,
                _ => return Some(open),
            };
        } else {
            let first = is_operand(last).then(|| code.path_start(last))?;
            if !code.is_member(first) {
                return Some(first);
            }
            last = first.checked_sub(2)?;
        }
    }
}

/// Whether the token opens the arguments of a call, other than a cast or an `atomic_ref`'s constructor.
pub fn is_call(code: &Code, open: usize) -> bool {
    let template = || template_open(code, open.checked_sub(1)?);
    let name = template().map_or(code.word_before(open), |angle| code.word_before(angle));
    code.word(open) == "("
        && !groups(code, open)
        && !statement::takes_parentheses(name)
        && !is_number_type(name)
        && !is_among("atomic_ref static_cast reinterpret_cast sizeof", name)
}

/// Whether evaluating the tokens may change something: they call or assign.
pub fn has_effects(code: &Code, mut tokens: Range<usize>) -> bool {
    tokens.any(|at| match operator(code, at) {
        "==" | "!=" | "<=" | ">=" => false,
        "++" | "--" | "{" => true,
        word => word.ends_with('=') || is_call(code, at),
    })
}

//! What the code around it does with an expression that stands for an atomic or a semaphore.

use super::found::Form;
use crate::fix::rewrite::code::Code;
use crate::fix::rewrite::declaration::{declares_function, is_number_type};
use crate::fix::rewrite::expression::{self, ends_operand, operand_end, operator, operator_before};
use crate::fix::rewrite::{directive, statement};
use std::ops::Range;

/// How the names start of what takes any pointer or variable, and sees only its bytes.
const UNTYPED: [&str; 12] = [
    "cudaFree",
    "cudaGetSymbol",
    "cudaHostAlloc",
    "cudaHostGetDevicePointer",
    "cudaMalloc",
    "cudaMemAdvise",
    "cudaMemPrefetch",
    "cudaMemcpy",
    "cudaMemset",
    "memcpy",
    "memset",
    "sizeof",
];

/// An object, or a pointer to one.
#[derive(Clone)]
pub struct Value {
    pub tokens: Range<usize>,
    /// How many `*` or `[]` lead to the object.
    pub depth: u32,
}

pub enum Role {
    /// With the tokens of the whole operation.
    Operation(Form, Range<usize>),
    /// The pointer is assigned these tokens.
    Assigned(Range<usize>),
    /// Its type does not matter here.
    Harmless,
    /// It is handed to whatever stands around it.
    Passed,
    Unknown,
}

impl Value {
    /// Takes in the subscripts, parentheses and pointer arithmetic around it.
    pub fn widened(mut self, code: &Code) -> Value {
        while let Some(wider) = self.step(code) {
            self = wider;
        }
        self
    }

    fn step(&self, code: &Code) -> Option<Value> {
        let (Range { start, end }, depth) = (self.tokens.clone(), self.depth);
        let is_unary = !ends_operand(code, start.wrapping_sub(2));
        let (tokens, depth) = match (operator_before(code, start), operator(code, end)) {
            (_, "[") if depth > 0 => (start..code.partner(end)? + 1, depth - 1),
            (_, "++" | "--") if depth > 0 => (start..end + 2, depth),
            (_, "." | "->" | "++" | "--" | "[" | "(") => return None,
            ("(", ")") if expression::groups(code, start - 1) => (start - 1..end + 1, depth),
            ("*", _) if depth > 0 && is_unary => (start - 1..end, depth - 1),
            ("&", _) if is_unary => (start - 1..end, depth + 1),
            ("++" | "--", _) if depth > 0 => (start - 2..end, depth),
            ("(" | "," | "=", "+" | "-") if depth > 0 => {
                let last = operand_end(code, end);
                let is_beside = |&at: &usize| code.parent(at) == code.parent(end);
                let mut words = (end..last).filter(is_beside).map(|at| code.word(at));
                if words.any(|word| matches!(word, "?" | "=" | "<" | ">" | "&" | "|")) {
                    return None;
                }
                (start..last, depth)
            }
            _ => return None,
        };
        Some(Value { tokens, depth })
    }

    pub fn role(&self, code: &Code) -> Role {
        let Range { start, end } = self.tokens;
        let operand = |first: usize| first..operand_end(code, first);
        let (before, after) = (operator_before(code, start), operator(code, end));
        let assigns = |form: fn(Range<usize>) -> Form, operand: Range<usize>| match operand
            .is_empty()
            || code.word(operand.start) == "{"
        {
            true => Role::Unknown,
            false => Role::Operation(form(operand.clone()), start..operand.end),
        };
        match (self.depth, before, after) {
            (0, _, ".") | (1, _, "->") => self.member(code),
            (_, _, "." | "->" | "[" | "(") => Role::Unknown,
            (0, _, "++" | "--") => Role::Operation(Form::Postfix, start..end + 2),
            (0, "++" | "--", _) => Role::Operation(Form::Prefix, start - 2..end),
            (0, _, "+=" | "-=" | "&=" | "|=" | "^=") => assigns(Form::Compound, operand(end + 2)),
            (0, _, "=") => assigns(Form::Assignment, operand(end + 1)),
            (_, _, "=") => Role::Assigned(operand(end + 1)),
            _ => Role::Passed,
        }
    }

    fn member(&self, code: &Code) -> Role {
        let name = self.tokens.end + 1;
        match (code.word(name), code.close_of(name + 1)) {
            ("~", _) | ("notify_one" | "notify_all" | "is_lock_free" | "max", _) => Role::Harmless,
            (_, Some(close)) => Role::Operation(Form::Member(name), self.tokens.start..close + 1),
            _ => Role::Unknown,
        }
    }

    /// The role of a passed value that no object of the family receives.
    pub fn role_alone(&self, code: &Code) -> Role {
        let Range { start, end } = self.tokens;
        let (before, after) = (operator_before(code, start), operator(code, end));
        let callee = self.callee(code);
        let called = callee.map_or("", |name| code.word(name));
        if UNTYPED.iter().any(|it| called.starts_with(it)) || before == "sizeof" {
            return Role::Harmless;
        }
        if self.depth == 0 {
            // A macro may do anything with an argument.
            let declares = |at| declares_function(code, at);
            let takes_value = |name: usize| {
                statement::takes_parentheses(called)
                    || is_number_type(called)
                    || matches!(called, "static_cast" | "min" | "max" | "store" | "exchange")
                    || called.starts_with("fetch_")
                    || (code.is_name(name) && code.mentions(called).any(declares))
            };
            let parent = code.parent(start).map(|open| code.word(open));
            let is_element =
                parent == Some("{") && matches!((before, after), ("{" | ",", "}" | ","));
            let is_value =
                callee.is_none_or(takes_value) && !directive::is_macro(code, called) && !is_element;
            return match is_value {
                true => Role::Operation(Form::Conversion, start..end),
                false => Role::Unknown,
            };
        }
        let is_harmless = matches!(called, "reinterpret_cast" | "if" | "free")
            || expression::is_cast(code, start.wrapping_sub(1))
            || matches!(before, "!" | "delete")
            || matches!((before, after), (";" | "{" | "}", "+=" | "-="))
            || (matches!(after, "==" | "!=") && is_null(code, &(end + 2..end + 3)))
            || (code.word(start) == "new"
                && statement::position(code, &self.tokens) != statement::Position::Expression);
        match is_harmless {
            true => Role::Harmless,
            false => Role::Unknown,
        }
    }

    /// The last token of the name of what takes the value as a whole argument.
    pub fn callee(&self, code: &Code) -> Option<usize> {
        let open = code.parent(self.tokens.start)?;
        let is_whole = code.word(open) == "("
            && matches!(code.word_before(self.tokens.start), "(" | ",")
            && matches!(code.word(self.tokens.end), ")" | ",");
        let before = open.checked_sub(1).filter(|_| is_whole)?;
        let mut names = statement::header(code, open).filter(|&at| code.is_name(at));
        let named = names.find(|&at| expression::list_after(code, at) == Some(open));
        Some(named.unwrap_or(before))
    }
}

pub fn is_null(code: &Code, tokens: &Range<usize>) -> bool {
    (tokens.clone()).all(|at| matches!(code.word(at), "nullptr" | "NULL" | "0" | "{" | "}"))
}

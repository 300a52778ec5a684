//! Follows each spelling to its aliases, and to the objects that it declares or makes.

use super::object::Value;
use super::search::Search;
use super::spelling::Template;
use super::visibility::{Visibility, visibility};
use crate::fix::rewrite::declaration::{Declaration, Definitions};
use crate::fix::rewrite::expression::{self, operand_end};
use crate::fix::rewrite::host::{self, CompiledFor};
use crate::fix::rewrite::statement;
use std::ops::Range;

impl Search<'_> {
    /// `tokens` are a spelling, or an alias of it.
    pub fn visit_type(&mut self, spelling: usize, tokens: Range<usize>) {
        if self.is_first_visit(tokens.start, spelling, 0)
            && self.alias(spelling, &tokens).is_none()
            && self.expression_of_type(spelling, &tokens).is_none()
            && self.declarators(spelling, &tokens).is_none()
        {
            self.doubt(spelling, tokens.start);
        }
    }

    fn alias(&mut self, spelling: usize, &Range { start, end }: &Range<usize>) -> Option<()> {
        let code = self.code;
        let name = match code.word_before(start) {
            "=" if code.word(start.wrapping_sub(3)) == "using" && code.word(end) == ";" => {
                start - 2
            }
            "typedef" if code.word(end + 1) == ";" => end,
            _ => return None,
        };
        let visibility = match visibility(code, code.is_name(name).then_some(name)?) {
            Visibility::Local(tokens) => Visibility::Local(tokens),
            _ => Visibility::Unit,
        };
        for at in self.mentions_of(name, &visibility) {
            let last = expression::template_close(code, at + 1).unwrap_or(at);
            if code.word_before(at) != "~" {
                self.visit_type(spelling, code.path_start(at)..last + 1);
            }
        }
        self.name(spelling, name, visibility);
        Some(())
    }

    /// `sizeof(T)`, `new T`, `T(word)`, a cast to `T *`, or `allocate<T>(count)`.
    fn expression_of_type(&mut self, spelling: usize, tokens: &Range<usize>) -> Option<()> {
        let (code, &Range { start, end }) = (self.code, tokens);
        let before = start.checked_sub(1)?;
        let after_brackets = |at: usize| match code.word(at) {
            "(" | "{" | "[" => code.partner(at).map(|close| close + 1),
            _ => Some(at),
        };
        let placement = code
            .partner(before)
            .filter(|&open| code.word_before(open) == "new");
        let outer = code.word_before(before);
        let (tokens, depth) = match (code.word(before), code.word(end), code.word(end + 1)) {
            ("(", ")", _) if matches!(outer, "sizeof" | "alignof" | "alignas") => return Some(()),
            (word, ..) if word == "new" || placement.is_some() => {
                self.found.constructed.push(spelling);
                if let Some(open) = placement {
                    self.slot(spelling, open + 1..before, false);
                }
                let new = placement.map_or(before, |open| open - 1);
                (new..after_brackets(end)?, 1)
            }
            (_, "(" | "{", _) if self.found.spellings[spelling].template == Template::AtomicRef => {
                self.slot(spelling, end + 1..code.partner(end)?, false);
                (start..after_brackets(end)?, 0)
            }
            ("<", "*" | "&", ">") if matches!(outer, "reinterpret_cast" | "static_cast") => {
                let depth = u32::from(code.word(end) == "*");
                (before - 1..code.partner(end + 2)? + 1, depth)
            }
            ("(", "*", ")") if expression::is_cast(code, end + 1) => {
                let last = operand_end(code, end + 2);
                let is_whole = matches!(code.word_before(before), "(" | "," | "=");
                (before..is_whole.then_some(last)?, 1)
            }
            ("<", ">", "(") if code.is_name(before - 1) => {
                let space = host::compiled_for(code, start, &Definitions::default());
                if space != CompiledFor::Unknown {
                    return None;
                }
                self.found.allocators.push((spelling, before - 1));
                (code.path_start(before - 1)..code.partner(end + 1)? + 1, 1)
            }
            _ => return None,
        };
        self.visit_value(spelling, start, Value { tokens, depth });
        Some(())
    }

    /// The variables, the members or the parameter that follow the type.
    fn declarators(&mut self, spelling: usize, tokens: &Range<usize>) -> Option<()> {
        let code = self.code;
        let is_ref = self.found.spellings[spelling].template == Template::AtomicRef;
        let list = code.parent(tokens.start);
        let list = list.filter(|&open| code.word(open) == "(" && code.word_before(open) != "for");
        if statement::header_has(code, tokens.start, "typedef") {
            return None;
        }
        let mut at = tokens.end;
        loop {
            let name = (at..).find(|&it| !Declaration::is_declarator(code.word(it)))?;
            let pointers = (at..name).filter(|&it| code.word(it) == "*").count() as u32;
            let mut binds = pointers > 0 || (at..name).any(|it| code.word(it) == "&");
            let mut depth = pointers;
            at = name + usize::from(code.is_name(name));
            while code.word(at) == "[" {
                (at, depth) = (code.partner(at)? + 1, depth + 1);
                binds |= list.is_some();
            }
            if let Some(open) = list {
                if !matches!(code.word(at), "," | ")") {
                    return None;
                }
                if code.is_name(name) {
                    self.declare(spelling, name, depth);
                }
                return self.parameter(spelling, open, tokens.start);
            }
            let is_function = code.word(at) == "(" && !statement::is_in_function(code, name);
            if !code.is_name(name) || (is_function && (binds || is_ref)) {
                return None;
            }
            let (initializer, next) = match code.word(at) {
                "=" => (at + 1..operand_end(code, at + 1), operand_end(code, at + 1)),
                "(" | "{" => (at + 1..code.partner(at)?, code.partner(at)? + 1),
                _ => (at..at, at),
            };
            self.declare(spelling, name, depth);
            let visible = visibility(code, name);
            if binds || is_ref {
                if visible == Visibility::Member {
                    self.aggregated.push(spelling);
                }
                self.slot(spelling, initializer, binds || code.word(at) == "=");
            } else if !matches!(visible, Visibility::Unit | Visibility::Linked) {
                self.found.constructed.push(spelling);
            }
            match code.word(next) {
                "," => at = next + 1,
                word => return (word == ";").then_some(()),
            }
        }
    }
}

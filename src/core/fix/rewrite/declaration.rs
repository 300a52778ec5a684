//! Finds where a name is declared, without parsing C++. What is not plain is not found.

use super::code::{Code, looks_like_macro};
use super::{directive, statement};
use std::collections::HashSet;
use std::ops::Range;

const NUMBER_TYPES: &str = "bool char short int long signed unsigned float double size_t ptrdiff_t \
    uint int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t uintptr_t";
/// Words that stand before an expression, and not before a declared name.
const STATEMENT_WORDS: &str = "case delete do else for goto if new return sizeof switch while";

/// `list` is words with a space between them.
pub fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

pub fn is_number_type(word: &str) -> bool {
    is_among(NUMBER_TYPES, word)
}

pub fn is_statement_word(word: &str) -> bool {
    is_among(STATEMENT_WORDS, word)
}

pub struct Declaration<'c> {
    code: &'c Code,
    pub name: usize,
    specifiers: Range<usize>,
    /// The `*`, `&` and qualifiers before the name.
    declarator: Range<usize>,
}

impl<'c> Declaration<'c> {
    /// That of the variable which the token names, or declares.
    pub fn of(code: &'c Code, token: usize) -> Option<Declaration<'c>> {
        let word = code.word(token);
        if directive::is_macro(code, word) || matches!(code.word_before(token), "." | "->" | "::") {
            return None;
        }
        let mentions = (0..=token).rev().filter(|&at| code.word(at) == word);
        let mut visible = mentions.filter(|&at| is_visible(code, at, token));
        visible.find_map(|at| Declaration::at(code, at))
    }

    /// Whether the word can stand between a type and the name that it declares.
    pub fn is_declarator(word: &str) -> bool {
        matches!(
            word,
            "*" | "&" | "const" | "volatile" | "__restrict__" | "__restrict"
        )
    }

    /// The last token before a name and its declarator.
    pub fn type_before(code: &Code, name: usize) -> Option<usize> {
        (0..name).rfind(|&at| !Declaration::is_declarator(code.word(at)))
    }

    fn at(code: &'c Code, name: usize) -> Option<Declaration<'c>> {
        let start_of = |name| Declaration::type_before(code, name).map_or(0, |at| at + 1);
        let declarator = start_of(name)..name;
        let parent = code.parent(name);
        let specifiers = match parent.map(|open| (code.word_before(open), code.word(open))) {
            // A structured binding or a lambda's capture, of a type that is not written.
            Some((before, "[")) => {
                let is_new = matches!(before, "auto" | "&") || is_initialised(code, name);
                is_new.then_some(name..name)?
            }
            Some(("if" | "while" | "switch" | "constexpr", "(")) if !is_initialised(code, name) => {
                return None;
            }
            Some((before, "(")) if before != "for" => specifiers_before(code, declarator.start)?,
            _ if code.word_before(declarator.start) == "," => {
                let first = statement::header(code, name).last()?;
                let is_variable = |&at: &usize| {
                    code.is_name(at) && matches!(code.word(at + 1), "=" | "," | "(" | "[" | "{")
                };
                let sibling = (first + 1..name).filter(is_variable);
                let mut siblings = sibling.filter_map(|at| specifiers_before(code, start_of(at)));
                // After a braced value the start is lost, and so the type is not known.
                match code.word(first) {
                    "," => name..name,
                    _ => siblings.next()?,
                }
            }
            _ => specifiers_before(code, declarator.start)?,
        };
        Some(Declaration {
            code,
            name,
            specifiers,
            declarator,
        })
    }

    /// Those before the name.
    fn words(&self) -> impl Iterator<Item = &str> {
        let tokens = self.specifiers.clone().chain(self.declarator.clone());
        tokens.map(|at| self.code.word(at))
    }

    pub fn has(&self, word: &str) -> bool {
        self.words().any(|it| it == word)
    }

    pub fn is_array(&self) -> bool {
        self.code.word(self.name + 1) == "["
    }

    pub fn is_pointer(&self) -> bool {
        self.declarator.clone().any(|at| self.code.word(at) == "*")
    }

    /// A parameter, or a variable of a function.
    pub fn is_local(&self) -> bool {
        let parent = self.code.parent(self.name);
        parent.is_some_and(|open| self.code.word(open) != "{")
            || statement::is_in_function(self.code, self.name)
    }

    /// Whether the variable itself is in the thread's own registers or stack.
    pub fn is_private(&self) -> bool {
        let is_shared = |word: &str| {
            matches!(word, "&" | "static" | "extern" | "__shared__")
                || (word.len() > 1 && looks_like_macro(word))
                || directive::is_macro(self.code, word)
        };
        self.is_local() && !self.words().any(is_shared)
    }

    /// A number of a built-in type, or pointers to such.
    pub fn is_of_numbers(&self) -> bool {
        let is_neutral = |word: &&str| {
            is_among("const constexpr static volatile std ::", word)
                || (word.starts_with("__") && word.ends_with("__"))
        };
        let words = self.specifiers.clone().map(|at| self.code.word(at));
        let mut types = words.filter(|word| !is_neutral(word)).peekable();
        types.peek().is_some() && types.all(is_number_type)
    }
}

fn is_initialised(code: &Code, name: usize) -> bool {
    code.word(name + 1) == "=" && code.word(name + 2) != "="
}

/// The type and its specifiers that end before `end`, if they start a statement or a parameter.
fn specifiers_before(code: &Code, end: usize) -> Option<Range<usize>> {
    let mut first = end;
    while let Some(before) = first.checked_sub(1) {
        first = match code.word(before) {
            word if is_statement_word(word) => return None,
            ">" => statement::template_open(code, before)?,
            ")" if code.word_before(code.partner(before)?) != "constexpr" => {
                code.partner(before)?
            }
            "::" => before,
            _ if code.is_name(before) => before,
            ";" | "{" | "}" | "(" | "," => break,
            ":" if !statement::header_has(code, before, "?") => break,
            _ => return None,
        };
    }
    (first < end && code.word(first) != "(").then_some(first..end)
}

/// Whether a declaration at `mention` would be in scope at `token`.
fn is_visible(code: &Code, mention: usize, token: usize) -> bool {
    let encloses =
        |open: Option<usize>| open.is_none_or(|it| code.parents(token).any(|at| at == it));
    let Some(open) = code.parent(mention) else {
        return true;
    };
    if code.word(open) == "{" {
        return encloses(Some(open));
    }
    let is_control = matches!(code.word_before(open), "for" | "if" | "while" | "switch");
    let Some(close) = code.partner(open).filter(|&close| close < token) else {
        return is_control || has_body(code, open);
    };
    let outer = code.parent(open);
    if code.word(open) == "[" && matches!(code.word_before(open), "auto" | "&") {
        return encloses(outer);
    }
    // Parameters and the variables of a loop last as long as the statement that they begin.
    let is_beside = |at: &usize| code.parent(*at) == outer;
    let mut rest = (close..token).filter(is_beside).map(|at| code.word(at));
    encloses(outer)
        && !rest.clone().any(|word| matches!(word, ";" | "}"))
        && (is_control || rest.any(|word| word == "{"))
}

/// The names that the user's own files give a meaning.
#[derive(Default)]
pub struct Definitions {
    pub macros: HashSet<String>,
    pub functions: HashSet<String>,
}

impl Definitions {
    pub fn add(&mut self, code: &Code) {
        let macros = directive::macros(code);
        self.macros.extend(macros.map(|found| found.0.to_owned()));
        let functions = code.tokens().filter(|&at| declares_function(code, at));
        self.functions
            .extend(functions.map(|at| code.word(at).to_owned()));
    }

    pub fn has(&self, name: &str) -> bool {
        self.macros.contains(name) || self.functions.contains(name)
    }
}

pub fn declares_function(code: &Code, name: usize) -> bool {
    let before = name.wrapping_sub(1);
    let follows_type = matches!(code.word(before), "*" | "&" | ">")
        || (code.is_name(before) && !is_statement_word(code.word(before)));
    code.word(name + 1) == "("
        && follows_type
        && code.is_name(name)
        && (has_body(code, name + 1) || !statement::is_in_function(code, name))
}

/// Whether a function's body follows the parameters that start at `open`.
fn has_body(code: &Code, open: usize) -> bool {
    let next = code.partner(open).map(|close| code.word(close + 1));
    matches!(next, Some("{" | "const" | "noexcept"))
}

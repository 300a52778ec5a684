//! C++ or Python source as tokens, with just enough structure to find a call and its arguments.
//!
//! Nothing is preprocessed. Directives and comments are kept apart from the tokens, so code inside a
//! `#define` is never taken for a call.

use std::ops::{Range, RangeInclusive};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Cpp,
    Python,
}

impl Language {
    pub fn of(path: &str) -> Language {
        match path.ends_with(".py") {
            true => Language::Python,
            false => Language::Cpp,
        }
    }
}

#[derive(Clone, Debug)]
struct Token {
    span: Range<usize>,
    follows_directive: bool,
    /// The bracket that pairs with this one.
    partner: Option<usize>,
    /// The innermost open bracket around it.
    parent: Option<usize>,
}

pub struct Code {
    pub text: String,
    pub language: Language,
    pub comments: Vec<Range<usize>>,
    pub directives: Vec<Range<usize>>,
    tokens: Vec<Token>,
    line_starts: Vec<usize>,
}

impl Code {
    pub fn new(text: String, language: Language) -> Code {
        let breaks = text.match_indices('\n').map(|(at, _)| at + 1);
        let mut code = Code {
            line_starts: std::iter::once(0).chain(breaks).collect(),
            text,
            language,
            comments: Vec::new(),
            directives: Vec::new(),
            tokens: Vec::new(),
        };
        code.tokenize();
        code.pair_brackets();
        code
    }

    fn tokenize(&mut self) {
        let python = self.language == Language::Python;
        let mut follows_directive = false;
        let mut at = 0;
        while let Some(first) = self.text[at..].chars().next() {
            let rest = &self.text[at..];
            let length;
            if first.is_whitespace() || first == '\\' {
                length = first.len_utf8();
            } else if let Some(comment) = comment_length(rest, python) {
                length = comment;
                self.comments.push(at..at + length);
            } else if first == '#' {
                length = directive_length(rest);
                self.directives.push(at..at + length);
                follows_directive = true;
            } else {
                length = token_length(rest, first, python);
                self.tokens.push(Token {
                    span: at..at + length,
                    follows_directive: std::mem::take(&mut follows_directive),
                    partner: None,
                    parent: None,
                });
            }
            at += length;
        }
    }

    fn pair_brackets(&mut self) {
        let mut open: Vec<usize> = Vec::new();
        // Each arm of an `#if` starts with the brackets that were open at the `#if`.
        let mut open_at_if = Vec::new();
        let mut directives = self.directives.clone().into_iter().peekable();
        for index in self.tokens() {
            while let Some(span) = directives.next_if(|it| it.start < self.span(index).start) {
                match self.directive(&span).0 {
                    "if" | "ifdef" | "ifndef" => open_at_if.push(open.clone()),
                    "else" | "elif" => open = open_at_if.last().cloned().unwrap_or(open),
                    "endif" => drop(open_at_if.pop()),
                    _ => {}
                }
            }
            let opener = match self.word(index) {
                ")" => Some("("),
                "]" => Some("["),
                "}" => Some("{"),
                _ => None,
            };
            if let Some(partner) = open.pop_if(|last| Some(self.word(*last)) == opener) {
                self.tokens[partner].partner = Some(index);
                self.tokens[index].partner = Some(partner);
            }
            self.tokens[index].parent = open.last().copied();
            if matches!(self.word(index), "(" | "[" | "{") {
                open.push(index);
            }
        }
    }

    pub fn tokens(&self) -> Range<usize> {
        0..self.tokens.len()
    }

    /// A token's text; empty beyond either end of the file.
    pub fn word(&self, index: usize) -> &str {
        let token = self.tokens.get(index);
        token.map_or("", |token| &self.text[token.span.clone()])
    }

    pub fn word_before(&self, index: usize) -> &str {
        self.word(index.wrapping_sub(1))
    }

    /// Whether it follows a `.` or a `->`.
    pub fn is_member(&self, index: usize) -> bool {
        matches!(self.word_before(index), "." | "->")
    }

    /// The tokens that are this word.
    pub fn mentions(&self, word: &str) -> impl Iterator<Item = usize> {
        self.tokens().filter(move |&at| self.word(at) == word)
    }

    pub fn is_name(&self, index: usize) -> bool {
        let word = self.word(index);
        word.starts_with(|c: char| c == '_' || c.is_alphabetic()) && word.chars().all(is_name_char)
    }

    pub fn span(&self, index: usize) -> Range<usize> {
        self.tokens[index].span.clone()
    }

    /// The bytes of a run of tokens, which must not be empty.
    pub fn span_of(&self, tokens: &Range<usize>) -> Range<usize> {
        self.span(tokens.start).start..self.span(tokens.end - 1).end
    }

    pub fn partner(&self, index: usize) -> Option<usize> {
        self.tokens.get(index)?.partner
    }

    /// The `)` of this token, if it is a `(`.
    pub fn close_of(&self, open: usize) -> Option<usize> {
        self.partner(open).filter(|_| self.word(open) == "(")
    }

    /// The innermost open bracket around a token.
    pub fn parent(&self, index: usize) -> Option<usize> {
        self.tokens[index].parent
    }

    /// The open brackets around a token, innermost first.
    pub fn parents(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.parent(index), |&at| self.parent(at))
    }

    /// Those around the first of these tokens, if there is any.
    pub fn parents_of(&self, tokens: Range<usize>) -> impl Iterator<Item = usize> {
        tokens.take(1).flat_map(|first| self.parents(first))
    }

    /// A directive's name, and the rest of it without a comment.
    pub fn directive(&self, span: &Range<usize>) -> (&str, &str) {
        let text = self.text[span.start + 1..span.end].trim_start();
        let name_length = text.find(|c: char| !c.is_ascii_alphabetic());
        let (name, rest) = text.split_at(name_length.unwrap_or(text.len()));
        (name, rest.split("//").next().unwrap_or_default().trim())
    }

    pub fn follows_directive(&self, index: usize) -> bool {
        self.tokens[index].follows_directive
    }

    /// The line of a byte, from 1.
    pub fn line_at(&self, offset: usize) -> u32 {
        self.line_starts.partition_point(|&start| start <= offset) as u32
    }

    pub fn line_of(&self, index: usize) -> u32 {
        self.line_at(self.span(index).start)
    }

    /// The bytes of a line with its line ending; empty if there is no such line.
    pub fn line_span(&self, line: u32) -> Range<usize> {
        let start = |index| self.line_starts.get(index).copied();
        let index = (line as usize).wrapping_sub(1);
        let end = self.text.len();
        start(index).map_or(end..end, |first| first..start(index + 1).unwrap_or(end))
    }

    /// The lines that hold these bytes, which must not be empty.
    pub fn lines_at(&self, bytes: &Range<usize>) -> RangeInclusive<u32> {
        self.line_at(bytes.start)..=self.line_at(bytes.end - 1)
    }

    /// The bytes of those lines.
    pub fn whole_lines(&self, bytes: &Range<usize>) -> Range<usize> {
        let (first, last) = self.lines_at(bytes).into_inner();
        self.line_span(first).start..self.line_span(last).end
    }

    /// That of the first line.
    pub fn line_ending(&self) -> &'static str {
        let is_crlf = self.text[self.line_span(1)].ends_with("\r\n");
        if is_crlf { "\r\n" } else { "\n" }
    }

    /// The first token that starts at this byte or later.
    pub fn token_at(&self, offset: usize) -> usize {
        self.tokens
            .partition_point(|token| token.span.start < offset)
    }

    pub fn tokens_on(&self, line: u32) -> Range<usize> {
        let bytes = self.line_span(line);
        self.token_at(bytes.start)..self.token_at(bytes.end)
    }

    /// The tokens of each argument between the bracket `open` and its partner.
    pub fn arguments(&self, open: usize) -> Option<Vec<Range<usize>>> {
        let close = self.close_of(open)?;
        if (open + 1..=close).any(|index| self.follows_directive(index)) {
            return None;
        }
        let is_comma = |&at: &usize| self.word(at) == "," && self.parent(at) == Some(open);
        let mut arguments = Vec::new();
        let mut start = open + 1;
        for end in (open + 1..close).filter(is_comma).chain([close]) {
            if start < end {
                arguments.push(start..end);
            }
            start = end + 1;
        }
        Some(arguments)
    }

    /// The first token of the qualified name that ends at `last`: of `::a::b::last`, the `::`.
    pub fn path_start(&self, last: usize) -> usize {
        let mut first = last;
        while self.word_before(first) == "::" {
            first -= 1;
            let before = self.word_before(first);
            let is_apart = matches!(before, "else" | "return" | "do") || looks_like_macro(before);
            if is_apart || !self.is_name(first.wrapping_sub(1)) {
                break;
            }
            first -= 1;
        }
        first
    }

    /// The last name of an argument that is nothing but a qualified name.
    pub fn plain_name(&self, argument: &Range<usize>) -> Option<&str> {
        let last = argument.end - 1;
        (self.is_name(last) && self.path_start(last) == argument.start).then(|| self.word(last))
    }
}

/// Whether the name is in capitals, as macros are by custom.
pub fn looks_like_macro(word: &str) -> bool {
    word.contains(|c: char| c.is_ascii_uppercase()) && !word.contains(char::is_lowercase)
}

fn is_name_char(c: char) -> bool {
    c == '_' || c.is_alphanumeric()
}

fn line_length(rest: &str) -> usize {
    rest.find('\n').unwrap_or(rest.len())
}

/// A line, with those that a backslash joins to it.
fn logical_line_length(rest: &str) -> usize {
    let mut length = line_length(rest);
    while length < rest.len() && rest[..length].trim_end_matches('\r').ends_with('\\') {
        length += 1 + line_length(&rest[length + 1..]);
    }
    length
}

/// Stops at a comment, which may run on over further lines.
fn directive_length(rest: &str) -> usize {
    let line = &rest[..logical_line_length(rest)];
    match line.rfind("/*") {
        Some(open) if !line[open..].contains("*/") && !line[..open].contains(['"', '/']) => open,
        _ => line.len(),
    }
}

fn comment_length(rest: &str, python: bool) -> Option<usize> {
    if python {
        rest.starts_with('#').then(|| line_length(rest))
    } else if let Some(body) = rest.strip_prefix("/*") {
        Some(body.find("*/").map_or(rest.len(), |end| end + 4))
    } else {
        rest.starts_with("//").then(|| logical_line_length(rest))
    }
}

fn token_length(rest: &str, first: char, python: bool) -> usize {
    let run = |belongs: fn(char) -> bool| rest.find(|c| !belongs(c)).unwrap_or(rest.len());
    if first == '"' || first == '\'' {
        string_length(rest, python)
    } else if first.is_ascii_digit() && !python {
        run(|c| is_name_char(c) || c == '\'' || c == '.')
    } else if is_name_char(first) {
        let name = run(is_name_char);
        let raw = !python && matches!(&rest[..name], "R" | "LR" | "uR" | "UR" | "u8R");
        let string = raw.then(|| raw_string_length(&rest[name..])).flatten();
        name + string.unwrap_or(0)
    } else if rest.starts_with("::") || rest.starts_with("->") {
        2
    } else {
        first.len_utf8()
    }
}

fn string_length(rest: &str, python: bool) -> usize {
    let triple = python && (rest.starts_with("\"\"\"") || rest.starts_with("'''"));
    let quote = &rest[..if triple { 3 } else { 1 }];
    let mut characters = rest.char_indices().skip(quote.len());
    while let Some((at, c)) = characters.next() {
        if c == '\\' {
            if characters.next().is_some_and(|(_, next)| next == '\r') {
                characters.next();
            }
        } else if rest[at..].starts_with(quote) {
            return at + quote.len();
        } else if c == '\n' && !triple {
            return at;
        }
    }
    rest.len()
}

fn raw_string_length(rest: &str) -> Option<usize> {
    let (delimiter, _) = rest.strip_prefix('"')?.split_once('(')?;
    let end = format!("){delimiter}\"");
    Some(rest.find(&end)? + end.len())
}

//! The lexical level of PTX: comments, names, numbers, strings and balanced lists.

use crate::code::ptx::Error;
use std::ops::Range;

const SOURCE_BEGIN: &[u8] = b".source_begin";
const SOURCE_END: &[u8] = b".source_end";

fn syntax_error(text: &str, at: usize, problem: impl Into<String>) -> Error {
    Error::Syntax {
        line: 1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..at]).count(),
        problem: problem.into(),
    }
}

/// The text without its comments, and without the source of another language that PTX 9.4 can embed.
/// Lines keep their numbers.
pub fn without_comments(text: &str) -> Result<String, Error> {
    let bytes = text.as_bytes();
    let mut kept = String::with_capacity(text.len());
    let mut at = 0;
    let mut sources = memchr::memmem::find_iter(bytes, SOURCE_BEGIN).peekable();
    loop {
        while sources.next_if(|&source| source < at).is_some() {}
        let source = sources.peek().copied();
        let found = memchr::memchr2(b'/', b'"', &bytes[at..source.unwrap_or(bytes.len())]);
        let Some(start) = found.map(|found| at + found).or(source) else {
            break;
        };
        kept.push_str(&text[at..start]);
        let rest = &bytes[start..];
        at = if rest.starts_with(b"//") {
            start + memchr::memchr(b'\n', rest).unwrap_or(rest.len())
        } else if rest.starts_with(SOURCE_BEGIN) {
            let length = memchr::memmem::find(rest, SOURCE_END)
                .ok_or_else(|| syntax_error(text, start, "a `.source_begin` is never closed"))?;
            kept.extend(memchr::memchr_iter(b'\n', &rest[..length]).map(|_| '\n'));
            start + length + SOURCE_END.len()
        } else if rest.starts_with(b"/*") {
            let length = memchr::memmem::find(&rest[2..], b"*/")
                .ok_or_else(|| syntax_error(text, start, "a comment is never closed"))?;
            kept.push(' ');
            kept.extend(memchr::memchr_iter(b'\n', &rest[..length + 2]).map(|_| '\n'));
            start + length + 4
        } else {
            let end = match rest[0] {
                b'"' => string_end(text, start)?,
                _ => start + 1,
            };
            kept.push_str(&text[start..end]);
            end
        };
    }
    kept.push_str(&text[at..]);
    Ok(kept)
}

/// The offset after the string that opens at `start`.
fn string_end(text: &str, start: usize) -> Result<usize, Error> {
    let bytes = text.as_bytes();
    let mut at = start + 1;
    loop {
        match bytes.get(at) {
            Some(b'"') => return Ok(at + 1),
            Some(b'\\') => at += 2,
            Some(b'\n') | None => {
                return Err(syntax_error(text, start, "a string is never closed"));
            }
            Some(_) => at += 1,
        }
    }
}

fn continues_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$')
}

fn starts_name(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'$' | b'%')
}

/// Each name in `text`, with its dotted suffixes: `%tid.x`, `ld.shared::cta.u32`.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let bytes = text.as_bytes();
    let mut at = 0;
    std::iter::from_fn(move || {
        while at < bytes.len() {
            let (start, first) = (at, bytes[at]);
            at += 1;
            if !(starts_name(first) || first.is_ascii_digit() || first == b'.') {
                continue;
            }
            while at < bytes.len() {
                if continues_name(bytes[at]) || bytes[at] == b'.' {
                    at += 1;
                } else if bytes[at..].starts_with(b"::") {
                    at += 2;
                } else {
                    break;
                }
            }
            if starts_name(first) {
                return Some(&text[start..at]);
            }
        }
        None
    })
}

/// An integer literal with an optional sign, wrapped to 64 bits.
pub fn integer(text: &str) -> Option<i64> {
    let text = text.trim();
    let (sign, digits) = match text.strip_prefix('-') {
        Some(digits) => (-1, digits.trim_start()),
        None => (1, text),
    };
    let digits = digits.strip_suffix('U').unwrap_or(digits);
    let (radix, digits) = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &digits[2..]),
        [b'0', b'b' | b'B', ..] => (2, &digits[2..]),
        [b'0', _, ..] => (8, &digits[1..]),
        _ => (10, digits),
    };
    let value = u64::from_str_radix(digits, radix).ok()? as i64;
    Some(value.wrapping_mul(sign))
}

/// Splits at the commas that are outside all brackets.
pub fn split_list(text: &str) -> Vec<&str> {
    let mut items = Vec::new();
    let (mut depth, mut start) = (0i64, 0);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth -= 1,
            b',' if depth == 0 => {
                items.push(text[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
    }
    if !items.is_empty() || !text.trim().is_empty() {
        items.push(text[start..].trim());
    }
    items
}

/// The items of a list in braces or parentheses. Anything else is a list of one.
pub fn elements(text: &str) -> Vec<&str> {
    let inner = text
        .strip_prefix(['{', '('])
        .and_then(|rest| rest.strip_suffix(['}', ')']));
    split_list(inner.unwrap_or(text))
}

/// Reads tokens from one range of a text that has no comments.
#[derive(Clone)]
pub struct Cursor<'a> {
    /// From the start of the module, so that errors have the right line.
    text: &'a str,
    pub at: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, range: Range<usize>) -> Cursor<'a> {
        Cursor {
            text: &text[..range.end],
            at: range.start,
        }
    }

    pub fn error(&self, problem: impl Into<String>) -> Error {
        syntax_error(self.text, self.at, problem)
    }

    pub fn expected(&mut self, what: &str) -> Error {
        self.peek();
        let rest = self.text[self.at..].chars();
        let found: String = rest.take_while(|c| *c != '\n').take(24).collect();
        match found.as_str() {
            "" => self.error(format!("expected {what}, but the text ends")),
            _ => self.error(format!("expected {what}, found {found:?}")),
        }
    }

    pub fn slice(&self, range: Range<usize>) -> &'a str {
        &self.text[range]
    }

    fn skip_while(&mut self, accept: impl Fn(u8) -> bool) {
        let bytes = self.text.as_bytes();
        while self.at < bytes.len() && accept(bytes[self.at]) {
            self.at += 1;
        }
    }

    /// Moves to the next token and gives its first byte.
    pub fn peek(&mut self) -> Option<u8> {
        self.skip_while(|byte| byte.is_ascii_whitespace());
        self.text.as_bytes().get(self.at).copied()
    }

    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    pub fn expect(&mut self, byte: u8) -> Result<(), Error> {
        match self.eat(byte) {
            true => Ok(()),
            false => Err(self.expected(&format!("`{}`", char::from(byte)))),
        }
    }

    pub fn skip_line(&mut self) {
        self.skip_while(|byte| byte != b'\n');
    }

    fn token(&mut self, starts: impl Fn(u8) -> bool) -> Option<&'a str> {
        self.peek().filter(|first| starts(*first))?;
        let start = self.at;
        self.at += 1;
        self.skip_while(continues_name);
        Some(&self.text[start..self.at])
    }

    pub fn name(&mut self) -> Option<&'a str> {
        self.token(starts_name)
    }

    pub fn expect_name(&mut self, what: &str) -> Result<&'a str, Error> {
        self.name().ok_or_else(|| self.expected(what))
    }

    /// A directive or a qualifier, without its dot: `reg`, `shared::cta`.
    pub fn dotted(&mut self) -> Option<&'a str> {
        let length = self.token(|first| first == b'.')?.len();
        let start = self.at - length;
        while self.text.as_bytes()[self.at..].starts_with(b"::") {
            self.at += 2;
            self.skip_while(continues_name);
        }
        Some(&self.text[start + 1..self.at])
    }

    /// A token that starts with a digit.
    pub fn digits(&mut self) -> Option<&'a str> {
        self.token(|first| first.is_ascii_digit())
    }

    pub fn number(&mut self) -> Result<u32, Error> {
        let mut start = self.clone();
        self.digits()
            .and_then(integer)
            .and_then(|value| u32::try_from(value).ok())
            .ok_or_else(|| start.expected("a number"))
    }

    pub fn string(&mut self) -> Result<String, Error> {
        if self.peek() != Some(b'"') {
            return Err(self.expected("a string"));
        }
        let start = self.at;
        self.at = string_end(self.text, start)?;
        let bytes = crate::code::source::unescape(&self.text.as_bytes()[start + 1..self.at - 1]);
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Moves to the first of `stops` that is outside all brackets and strings, and gives the range
    /// before it.
    pub fn until(&mut self, stops: &[u8]) -> Result<Range<usize>, Error> {
        let (start, bytes) = (self.at, self.text.as_bytes());
        let mut depth = 0usize;
        while let Some(&byte) = bytes.get(self.at) {
            match byte {
                _ if depth == 0 && stops.contains(&byte) => return Ok(start..self.at),
                b'"' => self.at = string_end(self.text, self.at)? - 1,
                b'(' | b'[' | b'{' => depth += 1,
                b')' | b']' | b'}' if depth > 0 => depth -= 1,
                b')' | b']' | b'}' | b';' => break,
                _ => {}
            }
            self.at += 1;
        }
        Err(match depth {
            0 => self.expected(&format!("`{}`", char::from(stops[0]))),
            _ => self.expected("a closing bracket"),
        })
    }

    /// The inside of the parentheses that come next, if some do.
    pub fn parenthesized(&mut self) -> Result<Option<Range<usize>>, Error> {
        if !self.eat(b'(') {
            return Ok(None);
        }
        let inside = self.until(b")")?;
        self.at += 1;
        Ok(Some(inside))
    }

    /// The inside of the braces that come next.
    pub fn block(&mut self) -> Result<Range<usize>, Error> {
        self.expect(b'{')?;
        let (start, bytes) = (self.at, self.text.as_bytes());
        let mut depth = 1usize;
        while let Some(found) = memchr::memchr3(b'{', b'}', b'"', &bytes[self.at..]) {
            self.at += found + 1;
            match bytes[self.at - 1] {
                b'{' => depth += 1,
                b'}' if depth == 1 => return Ok(start..self.at - 1),
                b'}' => depth -= 1,
                _ => self.at = string_end(self.text, self.at - 1)?,
            }
        }
        let problem = "a `{` is never closed: the text may be truncated";
        Err(syntax_error(self.text, start, problem))
    }
}

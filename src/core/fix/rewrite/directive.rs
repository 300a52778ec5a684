//! What a file's preprocessor directives say, as far as that is plain without running them.

use super::code::Code;
use std::ops::Range;

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c != '_' && !c.is_alphanumeric());
    words.filter(|word| !word.is_empty())
}

/// Each macro of the file, with its parameters and body.
pub fn macros(code: &Code) -> impl Iterator<Item = (&str, &str)> {
    code.directives.iter().filter_map(|span| {
        let ("define", rest) = code.directive(span) else {
            return None;
        };
        let name = words(rest).next()?;
        Some((name, rest.strip_prefix(name)?))
    })
}

/// The line of a macro that has this word in its body.
pub fn line_of_macro_with(code: &Code, word: &str) -> Option<u32> {
    let has_word = |span: &&Range<usize>| match code.directive(span) {
        ("define", rest) => words(rest).skip(1).any(|it| it == word),
        _ => false,
    };
    let found = code.directives.iter().find(has_word);
    found.map(|span| code.line_at(span.start))
}

/// One for each time that the file defines the name.
pub fn bodies<'c>(code: &'c Code, name: &str) -> Vec<&'c str> {
    let own = macros(code).filter(|found| found.0 == name);
    own.map(|(_, body)| body).collect()
}

pub fn is_macro(code: &Code, name: &str) -> bool {
    !bodies(code, name).is_empty()
}

/// Whether the name is such a word, or a macro of this file that can expand to one.
pub fn may_expand_to(code: &Code, name: &str, is_wanted: &dyn Fn(&str) -> bool) -> bool {
    let (mut seen, mut pending) = (Vec::new(), vec![name]);
    while let Some(word) = pending.pop() {
        if is_wanted(word) {
            return true;
        }
        if !seen.contains(&word) {
            seen.push(word);
            pending.extend(bodies(code, word).into_iter().flat_map(words));
        }
    }
    false
}

/// The bytes of the file's `#include <header>`.
pub fn include_of(code: &Code, header: &str) -> Option<Range<usize>> {
    let wanted = format!("<{header}>");
    let includes = |span: &&Range<usize>| matches!(code.directive(span), ("include", path) if path.starts_with(&wanted));
    code.directives.iter().find(includes).cloned()
}

/// Whether the compiler was told other line numbers than the file has.
pub fn renumbers_lines(code: &Code) -> bool {
    code.directives
        .iter()
        .any(|span| match code.directive(span) {
            ("", rest) => rest.starts_with(|c: char| c.is_ascii_digit()),
            (name, _) => name == "line",
        })
}

/// The least `__CUDA_ARCH__` with which this byte is compiled, going by the `#if`s around it. It is
/// 0 where the CPU's compiler may see the byte too.
pub fn least_arch(code: &Code, offset: usize) -> u32 {
    // For each open `#if`: the least in this arm, and in all later ones.
    let mut arms: Vec<(u32, u32)> = Vec::new();
    for span in code.directives.iter().take_while(|it| it.start < offset) {
        let (name, rest) = code.directive(span);
        let inherited = match name {
            "if" | "ifdef" | "ifndef" => 0,
            "else" | "elif" | "elifdef" | "elifndef" | "endif" => arms.pop().map_or(0, |arm| arm.1),
            _ => continue,
        };
        let (holds, fails) = match name {
            "if" | "elif" => implied_by(rest),
            "ifdef" => implied_by(&format!("defined {rest}")),
            "ifndef" => implied_by(&format!("!defined {rest}")),
            "endif" => continue,
            _ => (0, 0),
        };
        arms.push((holds.max(inherited), fails.max(inherited)));
    }
    arms.iter().map(|arm| arm.0).max().unwrap_or(0)
}

/// The least `__CUDA_ARCH__` if the condition holds, and if it does not.
fn implied_by(condition: &str) -> (u32, u32) {
    let dense = condition.replace(char::is_whitespace, "");
    let bare = dense.replace(['(', ')'], "");
    if bare == "!defined__CUDA_ARCH__" {
        return (0, 1);
    }
    if dense.contains(['|', '?']) || dense.contains("!(") {
        return (0, 0);
    }
    let least = |term: &str| match term {
        "defined__CUDA_ARCH__" | "__CUDA_ARCH__" => Some(1),
        _ => {
            let bound = term.strip_prefix("__CUDA_ARCH__>")?;
            bound.trim_start_matches('=').parse().ok()
        }
    };
    (bare.split("&&").filter_map(least).max().unwrap_or(0), 0)
}

/// The arms of `#if`s that hold this byte, outermost first, each by where its directive starts.
pub fn open_arms(code: &Code, offset: usize) -> Vec<usize> {
    let mut arms = Vec::new();
    for span in code.directives.iter().take_while(|it| it.start < offset) {
        let name = code.directive(span).0;
        if name.starts_with("el") || name == "endif" {
            arms.pop();
        }
        arms.extend((name.starts_with("el") || name.starts_with("if")).then_some(span.start));
    }
    arms
}

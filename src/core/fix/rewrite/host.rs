//! Whether a piece of source is also compiled for the CPU, whose threads were not seen.

use super::code::{Code, looks_like_macro};
use super::declaration::Definitions;
use super::{directive, statement};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompiledFor {
    Gpu,
    Both,
    /// The function's execution space is hidden in a macro of another file, or left to compiler flags.
    Unknown,
}

/// The innermost function or lambda that names an execution space decides.
pub fn compiled_for(code: &Code, token: usize, defined: &Definitions) -> CompiledFor {
    if directive::least_arch(code, code.span(token).start) > 0 {
        return CompiledFor::Gpu;
    }
    let mut blocks = statement::blocks_around(code, token);
    let decided = blocks.find_map(|open| by_header(code, open));
    // A program that defines these away builds its device functions for the CPU.
    let macros = &defined.macros;
    let is_emulated = macros.contains("__device__") || macros.contains("__global__");
    let decided = decided.filter(|it| *it == CompiledFor::Both || !is_emulated);
    decided.unwrap_or(CompiledFor::Unknown)
}

fn by_header(code: &Code, open: usize) -> Option<CompiledFor> {
    let header = Vec::from_iter(statement::header(code, open));
    let may_have = |is_wanted: &dyn Fn(&str) -> bool| {
        let mut words = header.iter().map(|&at| code.word(at));
        words.any(|word| directive::may_expand_to(code, word, is_wanted))
    };
    let surely = |space| {
        let mut tokens = header.iter().copied();
        let at = tokens.find(|&at| always_expands_to(code, code.word(at), space, 8))?;
        // An `#endif` after it may leave it out of some builds.
        (!(at + 1..=open).any(|later| code.follows_directive(later))).then_some(at)
    };
    if surely("__global__").is_some() {
        return Some(CompiledFor::Gpu);
    }
    let is_foreign_macro = |word: &str| looks_like_macro(word) && !directive::is_macro(code, word);
    if may_have(&|word| word == "__host__" || (word.contains("HOST") && is_foreign_macro(word))) {
        return Some(CompiledFor::Both);
    }
    if !may_have(&|word| matches!(word, "__device__" | "__global__")) {
        return None;
    }
    // The word before the function's name is its type.
    let may_add_host = |&at: &usize| {
        let is_specifier = code.is_name(at + 1) && !matches!(code.word(at + 2), "(" | "::");
        is_specifier && directive::may_expand_to(code, code.word(at), &is_foreign_macro)
    };
    // With `--expt-relaxed-constexpr` the CPU may call a `constexpr __device__` function.
    let is_certain = surely("__device__").is_some()
        && !may_have(&|word| word == "constexpr")
        && !header.iter().any(may_add_host);
    Some(match is_certain {
        true => CompiledFor::Gpu,
        false => CompiledFor::Unknown,
    })
}

/// Whether every definition that the file has for the name leads to the keyword.
fn always_expands_to(code: &Code, name: &str, keyword: &str, depth: u32) -> bool {
    let leads_there = |body: &&str| {
        directive::words(body).any(|word| always_expands_to(code, word, keyword, depth - 1))
    };
    match &directive::bodies(code, name)[..] {
        [] => name == keyword,
        bodies => depth > 0 && bodies.iter().all(leads_there),
    }
}

//! Keeps an edit from the targets that it is not for, with an `#if` around its lines.
//!
//! A source file may be built for more targets than the one that was recorded. Cluster scope does not
//! compile before sm_90. ptxas 13.0 takes `fence.acquire` and `fence.release` there without a word,
//! and emits code that `nvdisasm` calls illegal.

use super::code::Code;
use super::statement;
use std::ops::Range;

/// The least `__CUDA_ARCH__` that gets an edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    AnyGpu = 1,
    Sm90 = 900,
}

impl Target {
    pub fn directive(self) -> &'static str {
        match self {
            Target::AnyGpu => "#ifdef __CUDA_ARCH__",
            Target::Sm90 => "#if __CUDA_ARCH__ >= 900",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Guard {
    pub call: Range<usize>,
    pub target: Target,
}

impl Guard {
    pub fn join(self, other: Guard) -> Guard {
        Guard {
            call: self.call.start.min(other.call.start)..self.call.end.max(other.call.end),
            target: self.target.max(other.target),
        }
    }
}

/// Whether directives can stand before and after the lines of `call`.
pub fn fits(code: &Code, call: &Range<usize>) -> bool {
    let lines = code.whole_lines(call);
    let (first, last) = (code.token_at(lines.start), code.token_at(lines.end) - 1);
    let tokens = [first.saturating_sub(1), last].map(|token| code.span(token));
    let splits = |at: usize| {
        let mut pieces = code.comments.iter().chain(&tokens);
        pieces.any(|piece| piece.start < at && at < piece.end)
            || code.text[..at].trim_end().ends_with('\\')
    };
    !splits(lines.start)
        && !splits(lines.end)
        && !code.directives.iter().any(|it| lines.contains(&it.start))
        && !statement::in_macro_arguments(code, first)
        && !statement::in_macro_arguments(code, last)
}

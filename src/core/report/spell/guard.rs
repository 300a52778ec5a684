//! Keeps `fence.acquire` and `fence.release` from GPUs before sm_90.
//!
//! A source file may be built for more targets than the one that was recorded. For an older one,
//! ptxas 13.0 takes these fences without a word, and emits code that `nvdisasm` calls illegal.

use super::{Code, Edit, Fix, apply, in_order, statement};
use std::ops::Range;

/// The whole lines that hold these bytes, without a byte-order mark.
fn lines_of(code: &Code, bytes: &Range<usize>) -> Range<usize> {
    let start = code.line_span(code.line_at(bytes.start)).start;
    let end = code.line_span(code.line_at(bytes.end - 1)).end;
    end - code.text[start..end].trim_start_matches('\u{feff}').len()..end
}

/// Whether directives can stand before and after the lines of `call`.
pub fn fits(code: &Code, call: &Range<usize>) -> bool {
    let lines = lines_of(code, call);
    let first = code.tokens_on(code.line_at(lines.start)).start;
    let last = code.tokens_on(code.line_at(lines.end - 1)).end - 1;
    let tokens = [first.saturating_sub(1), last].map(|token| code.span(token));
    let splits = |at: usize| {
        let mut pieces = code.comments.iter().chain(&tokens);
        pieces.any(|piece| piece.start < at && at < piece.end)
            || code.text[..at].trim_end().ends_with('\\')
    };
    !splits(lines.start)
        && !splits(lines.end)
        && !statement::in_macro_arguments(code, first)
        && !statement::in_macro_arguments(code, last)
}

impl Fix {
    pub fn needs_guard(&self) -> bool {
        self.guard.is_some()
    }

    /// The edits as they go into the file: where older GPUs lack the new spelling, they keep the old.
    pub fn guarded(&self, code: &Code) -> Vec<Edit> {
        let Some(lines) = self.guard.as_ref().map(|call| lines_of(code, call)) else {
            return self.edits.clone();
        };
        let is_inside =
            |edit: &Edit| lines.contains(&edit.span.start) && edit.span.end <= lines.end;
        let (inside, mut edits): (Vec<_>, Vec<_>) = self.edits.iter().cloned().partition(is_inside);
        let eol = code.line_ending();
        let [new, old] = [&inside[..], &[]].map(|edits| {
            let text = apply(&code.text, lines.clone(), edits);
            text.trim_end_matches(eol).to_owned()
        });
        let text = [
            "#if __CUDA_ARCH__ >= 900",
            &new,
            "#else",
            &old,
            "#endif",
            "",
        ];
        edits.push(Edit::new(lines, text.join(eol)));
        in_order(edits)
    }
}

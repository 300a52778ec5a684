//! The edits for one line's advice, with what they leave undone.

use super::code::Code;
use super::directive;
use super::guard::{Guard, Target, fits};
use super::text_edit::{TextEdit, apply, in_order};
use crate::fix::shortfall::Shortfall;
use std::ops::Range;

/// What carries out one line's advice. With no edits, the shortfalls say why.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fix {
    /// Two lines' fixes may share an edit, of a declaration or an `#include`.
    pub edits: Vec<TextEdit>,
    /// The parts of the advice that the edits leave undone.
    pub shortfalls: Vec<Shortfall>,
    /// What the new code asks of the compiler and the GPU.
    pub requires: Option<&'static str>,
    /// The lines whose edits only some targets may get. See [`Fix::guarded`].
    pub(super) guard: Option<Guard>,
    /// Those of the edits that change a type, which must be the same for every target.
    pub(super) for_all_targets: Vec<TextEdit>,
}

impl Fix {
    pub fn refused(reason: Shortfall) -> Fix {
        Fix {
            shortfalls: vec![reason],
            ..Fix::default()
        }
    }

    pub fn of(edit: TextEdit) -> Fix {
        Fix {
            edits: vec![edit],
            ..Fix::default()
        }
    }

    pub fn merge(&mut self, other: Fix) {
        self.edits.extend(other.edits);
        self.for_all_targets.extend(other.for_all_targets);
        self.requires = self.requires.or(other.requires);
        self.guard = (self.guard.take().into_iter().chain(other.guard)).reduce(Guard::join);
        for shortfall in other.shortfalls {
            if !self.shortfalls.contains(&shortfall) {
                self.shortfalls.push(shortfall);
            }
        }
    }

    /// A fix with no edits yet, whose edits to the call reach only this target. `None` if the `#if`
    /// for that cannot stand there.
    pub(super) fn only_for(target: Target, code: &Code, call: Range<usize>) -> Option<Fix> {
        if directive::least_arch(code, call.start) >= target as u32 {
            return Some(Fix::default());
        }
        fits(code, &call).then(|| Fix {
            guard: Some(Guard { call, target }),
            ..Fix::default()
        })
    }

    pub fn spares_older_gpus(&self) -> bool {
        matches!(&self.guard, Some(guard) if guard.target == Target::Sm90)
    }

    /// The edits as they go into the file: other targets keep the old lines.
    pub fn guarded(&self, code: &Code) -> Vec<TextEdit> {
        let Some(guard) = &self.guard else {
            return self.edits.clone();
        };
        let lines = code.whole_lines(&guard.call);
        let is_inside =
            |edit: &TextEdit| lines.contains(&edit.span.start) && edit.span.end <= lines.end;
        let (inside, mut edits): (Vec<_>, Vec<_>) = self.edits.iter().cloned().partition(is_inside);
        if inside.is_empty() {
            return edits;
        }
        let eol = code.line_ending();
        let mut of_types = inside.clone();
        of_types.retain(|edit| self.for_all_targets.contains(edit));
        let [new, old] = [&inside, &of_types].map(|edits| {
            let text = apply(&code.text, lines.clone(), edits);
            text.trim_end_matches(eol).to_owned()
        });
        let text = [guard.target.directive(), &new, "#else", &old, "#endif", ""];
        edits.push(TextEdit::new(lines, text.join(eol)));
        in_order(edits)
    }
}

/// Whole lines of a file, and the edits to them.
pub struct Hunk {
    pub first_line: u32,
    pub before: String,
    /// Their bytes count from the start of `before`.
    pub edits: Vec<TextEdit>,
}

impl Hunk {
    /// One for each run of edits that share lines.
    pub fn all(code: &Code, edits: &[TextEdit]) -> Vec<Hunk> {
        let first_line = |edit: &TextEdit| code.line_at(edit.span.start);
        let last_line =
            |edit: &TextEdit| code.line_at(edit.span.end.saturating_sub(1).max(edit.span.start));
        let hunk = |edits: &[TextEdit]| {
            let first_line = first_line(&edits[0]);
            let start = code.line_span(first_line).start;
            let end = code.line_span(last_line(&edits[edits.len() - 1])).end;
            let moved = |edit: &TextEdit| {
                TextEdit::new(edit.span.start - start..edit.span.end - start, &edit.text)
            };
            Hunk {
                first_line,
                before: code.text[start..end].to_owned(),
                edits: edits.iter().map(moved).collect(),
            }
        };
        let runs = edits.chunk_by(|a, b| last_line(a) == first_line(b));
        runs.map(hunk).collect()
    }

    pub fn after(&self) -> String {
        apply(&self.before, 0..self.before.len(), &self.edits)
    }
}

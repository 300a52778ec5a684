//! Turns the PTX text that a `-lineinfo` or `-G` cubin carries back into an ordinary module.
//!
//! That text has lost its line directives and the contents of its debug sections. The directives are
//! put back from the line tables, and a statement whose line is not known gets line 0. A `-G` text
//! keeps the `debug` in its target, which ptxas accepts only with those sections.

use super::lines::PtxText;
use super::{Cubin, SourceLines};
use crate::model::Location;
use std::fmt::Write;
use std::sync::Arc;

/// An inlined location has to name its function. The line tables' names are not needed.
const INLINED_NAME: &str = "$L__inlined_function";

pub fn texts(cubin: &Cubin<'_>) -> Vec<String> {
    SourceLines::read(cubin)
        .texts()
        .iter()
        .map(restore)
        .collect()
}

fn restore(text: &PtxText<'_>) -> String {
    let mut output = Output::default();
    let mut depth = 0_usize;
    let mut in_debug_section = false;
    let mut between_statements = true;
    let mut current: &[Location] = &[];
    for (index, line) in text.lines.iter().enumerate() {
        let line = String::from_utf8_lossy(line);
        let code = without_comment(&line).trim();
        if in_debug_section || (depth == 0 && code.starts_with(".section")) {
            in_debug_section = !code.ends_with('}');
            continue;
        }
        if depth == 0 {
            current = &[];
        } else if between_statements && may_hold_instruction(code) && text.frames(index) != current
        {
            current = text.frames(index);
            output.locate(current);
        }
        output.text += &line;
        output.text.push('\n');
        if !code.is_empty() {
            between_statements = code.ends_with([';', ':', '{', '}']);
        }
        if !code.contains('"') {
            depth = (depth + code.matches('{').count()).saturating_sub(code.matches('}').count());
        }
    }
    output.finish()
}

fn without_comment(line: &str) -> &str {
    line.split_once("//").map_or(line, |(code, _)| code)
}

fn may_hold_instruction(code: &str) -> bool {
    code.contains(';') && !code.starts_with('.')
        || code.starts_with(char::is_alphabetic)
        || code.starts_with('@')
}

#[derive(Default)]
struct Output {
    text: String,
    files: Vec<Arc<str>>,
}

impl Output {
    /// `inlined_at` refers to an earlier directive, so the chain is written from the outside in.
    fn locate(&mut self, frames: &[Location]) {
        if frames.is_empty() {
            self.text += ".loc 1 0 0\n";
        }
        let mut caller = None;
        for frame in frames.iter().rev() {
            let known = self.files.iter().position(|file| *file == frame.file);
            let index = known.unwrap_or_else(|| {
                self.files.push(frame.file.clone());
                self.files.len() - 1
            });
            let place = format!("{} {} {}", index + 1, frame.line, frame.column);
            let _ = match caller.replace(place.clone()) {
                Some(caller) => writeln!(
                    self.text,
                    ".loc {place}, function_name {INLINED_NAME}, inlined_at {caller}"
                ),
                None => writeln!(self.text, ".loc {place}"),
            };
        }
    }

    fn finish(mut self) -> String {
        for (number, file) in (1..).zip(&self.files) {
            let path = file
                .replace('\\', "\\\\")
                .replace('"', "\\\"")
                .replace('\n', "\\n");
            let _ = writeln!(self.text, ".file {number} \"{path}\"");
        }
        if !self.files.is_empty() {
            let _ = writeln!(
                self.text,
                ".section .debug_str\n{{\n{INLINED_NAME}:\n.b8 0\n}}"
            );
        }
        self.text
    }
}

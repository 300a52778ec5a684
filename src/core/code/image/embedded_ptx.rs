//! Turns the PTX text that a `-lineinfo` or `-G` cubin carries back into an ordinary module.
//!
//! That text has lost its line directives and the contents of its debug sections. The directives are
//! put back from the line tables, and a statement whose line is not known gets line 0. A `-G` text
//! keeps the `debug` in its target, which ptxas accepts only with those sections.

use super::directives::{code_of, depth_after};
use super::lines::PtxText;
use super::{Cubin, SourceLines};
use crate::code::source;
use std::fmt::Write;

/// An inlined location has to name its function. The line tables' names are not needed.
const INLINED_NAME: &str = "$L__inlined_function";

pub fn texts(cubin: &Cubin<'_>) -> Vec<String> {
    SourceLines::read(cubin).texts.iter().map(restore).collect()
}

fn restore(text: &PtxText<'_>) -> String {
    let mut out = String::new();
    let mut depth = 0;
    let mut in_debug_section = false;
    for (index, line) in text.lines.iter().enumerate() {
        let code = code_of(line);
        if in_debug_section || (depth == 0 && code.starts_with(".section")) {
            in_debug_section = !code.ends_with('}');
            continue;
        }
        for ([file, line, column], call) in text.directives.before.get(&index).into_iter().flatten()
        {
            let _ = write!(out, ".loc {file} {line} {column}");
            if let Some([file, line, column]) = call {
                let _ = write!(
                    out,
                    ", function_name {INLINED_NAME}, inlined_at {file} {line} {column}"
                );
            }
            out.push('\n');
        }
        out += &String::from_utf8_lossy(line);
        out.push('\n');
        depth = depth_after(depth, code);
    }
    for (number, file) in (1..).zip(&text.directives.files) {
        let _ = writeln!(out, ".file {number} \"{}\"", source::escape(file));
    }
    if !text.directives.files.is_empty() {
        let _ = writeln!(out, ".section .debug_str\n{{\n{INLINED_NAME}:\n.b8 0\n}}");
    }
    out
}

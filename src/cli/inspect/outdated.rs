//! A cache keeps a kernel's builds from before each edit of its source. Their lines would be the wrong ones.

use scope_advice_core::code::{copies, source};
use scope_advice_core::model::{Kernel, Recording};
use scope_advice_core::outdated_lines;
use std::collections::BTreeSet;
use std::time::SystemTime;

/// Leaves out each kernel that is older than a source file and does not fit it, if some kernel was
/// built from that file since. With none, the report rather says to build again.
pub fn leave_out(kernels: Vec<Kernel>) -> Vec<Kernel> {
    let recording = Recording {
        runs: Vec::new(),
        sources: source::collect(&kernels),
        kernels,
    };
    let mut rebuilt = BTreeSet::new();
    for kernel in &recording.kernels {
        let files = copies::lines(&kernel.graph).into_iter().map(|line| line.0);
        rebuilt.extend(files.filter(|file| !is_older(kernel, file)));
    }
    let all = std::iter::zip(outdated_lines(&recording), recording.kernels);
    let current = all.filter(|(lines, kernel)| {
        !(lines.iter()).any(|at| is_older(kernel, &at.file) && rebuilt.contains(&at.file))
    });
    current.map(|(_, kernel)| kernel).collect()
}

fn is_older(kernel: &Kernel, file: &str) -> bool {
    kernel.module.as_deref().and_then(modified) < modified(file)
}

fn modified(path: &str) -> Option<SystemTime> {
    std::fs::metadata(path).ok()?.modified().ok()
}

//! A cache keeps a kernel's builds from before each edit of its source. Their lines would be the wrong ones.

use scope_advice_core::code::{copies, source};
use scope_advice_core::fix::{Sources, outdated_lines};
use scope_advice_core::model::{Kernel, Recording};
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
    let sources = Sources::new(&recording);
    let is_current = |kernel: &Kernel| {
        !outdated_lines(&sources, kernel)
            .any(|at| is_older(kernel, &at.file) && rebuilt.contains(&at.file))
    };
    let kept = Vec::from_iter(recording.kernels.iter().map(is_current));
    std::iter::zip(recording.kernels, kept)
        .filter_map(|(kernel, is_kept)| is_kept.then_some(kernel))
        .collect()
}

fn is_older(kernel: &Kernel, file: &str) -> bool {
    kernel.module.as_deref().and_then(modified) < modified(file)
}

fn modified(path: &str) -> Option<SystemTime> {
    std::fs::metadata(path).ok()?.modified().ok()
}

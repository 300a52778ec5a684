//! Searches in a graph whose nodes are numbers.

use rustc_hash::FxHashSet;

/// The starts, and all that `next` leads to from them.
pub fn reachable<'a>(starts: &[usize], next: impl Fn(usize) -> &'a [usize]) -> FxHashSet<usize> {
    let (mut pending, mut seen) = (starts.to_vec(), FxHashSet::default());
    while let Some(node) = pending.pop() {
        if seen.insert(node) {
            pending.extend(next(node));
        }
    }
    seen
}

//! Searches in a graph whose nodes are numbered from 0.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;

/// For each node, those that its edges lead to.
pub type Edges = Vec<Vec<usize>>;

pub fn reversed(edges: &Edges) -> Edges {
    let mut reversed = vec![Vec::new(); edges.len()];
    for (from, next) in edges.iter().enumerate() {
        next.iter().for_each(|to| reversed[*to].push(from));
    }
    reversed
}

/// The starts, and all that they lead to by the edges for which `follows(from, to)` holds.
pub fn reachable(
    edges: &Edges,
    starts: impl IntoIterator<Item = usize>,
    follows: impl Fn(usize, usize) -> bool,
) -> FixedBitSet {
    let mut pending = Vec::from_iter(starts);
    let mut seen = FixedBitSet::with_capacity(edges.len());
    while let Some(from) = pending.pop() {
        if !seen.put(from) {
            pending.extend(edges[from].iter().filter(|&&to| follows(from, to)));
        }
    }
    seen
}

/// The same, at a cost that follows what is reached and not the graph's size.
pub fn reachable_sparse<'a>(
    starts: &[usize],
    next: impl Fn(usize) -> &'a [usize],
) -> FxHashSet<usize> {
    let (mut pending, mut seen) = (starts.to_vec(), FxHashSet::default());
    while let Some(node) = pending.pop() {
        if seen.insert(node) {
            pending.extend(next(node));
        }
    }
    seen
}

//! Searches and dominators in a graph whose nodes are numbered from 0.

use fixedbitset::FixedBitSet;
use petgraph::algo::dominators;
use petgraph::graph::{DiGraph, NodeIndex};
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
pub fn reachable_sparse<'a, I: IntoIterator<Item = &'a usize>>(
    starts: &[usize],
    next: impl Fn(usize) -> I,
) -> FxHashSet<usize> {
    let (mut pending, mut seen) = (starts.to_vec(), FxHashSet::default());
    while let Some(node) = pending.pop() {
        if seen.insert(node) {
            pending.extend(next(node));
        }
    }
    seen
}

/// The same graph for petgraph's algorithms, with this weight on each edge.
pub fn digraph<E: Copy>(edges: &Edges, weight: E) -> DiGraph<(), E> {
    let mut graph = DiGraph::new();
    edges.iter().for_each(|_| _ = graph.add_node(()));
    for (from, next) in edges.iter().enumerate() {
        for &to in next {
            graph.add_edge(NodeIndex::new(from), NodeIndex::new(to), weight);
        }
    }
    graph
}

/// `None` for the root, and for what it does not reach.
pub fn immediate_dominators(graph: &DiGraph<(), ()>, root: usize) -> Vec<Option<usize>> {
    let tree = dominators::simple_fast(graph, NodeIndex::new(root));
    let above = |node| Some(tree.immediate_dominator(node)?.index());
    graph.node_indices().map(above).collect()
}

/// The node that stands for this one in the end. One that is not replaced names itself.
pub fn resolve(replaced_by: &mut [usize], mut node: usize) -> usize {
    while replaced_by[node] != node {
        replaced_by[node] = replaced_by[replaced_by[node]];
        node = replaced_by[node];
    }
    node
}

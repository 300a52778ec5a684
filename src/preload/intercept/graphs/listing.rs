//! Lists a graph's nodes, with those of its child graphs and conditional nodes among them.

use crate::sys::driver::{self, Edge, Graph, Node, node_type};
use rustc_hash::{FxHashMap, FxHashSet};

/// The graphs of each conditional node. The driver tells them only when the node is made.
pub type Bodies = FxHashMap<Node, Vec<Graph>>;

/// A node, with the graph or child graph that has it.
#[derive(Clone, Copy)]
pub struct Place {
    pub graph: Graph,
    pub node: Node,
    pub kind: u32,
}

/// A vertex with no node stands for the start or the end of one that holds others.
#[derive(Default)]
pub struct Listing {
    pub vertices: Vec<Option<Place>>,
    /// An edge is `true` if its end may start before its start has ended.
    pub edges: Vec<(usize, usize, bool)>,
    /// By a node with a programmatic edge to it: where that is from, if no other path can lead from there.
    pub starts_beside: FxHashMap<Node, Node>,
    /// It has a conditional node whose graphs are not known.
    pub hides_kernels: bool,
}

/// The end and the start of each programmatic edge that is its end's only one, or its start's.
fn sole_programmatic(edges: &[Edge]) -> impl Iterator<Item = (Node, Node)> {
    let mut counts = FxHashMap::<Node, [usize; 2]>::default();
    for edge in edges {
        counts.entry(edge.from).or_default()[0] += 1;
        counts.entry(edge.to).or_default()[1] += 1;
    }
    let is_sole = move |it: &&Edge| counts[&it.from][0] == 1 || counts[&it.to][1] == 1;
    let early = edges.iter().filter(|it| it.is_programmatic());
    early.filter(is_sole).map(|it| (it.to, it.from))
}

impl Listing {
    /// `may_overtake` says whether a kernel node can end before one that it has a programmatic edge from.
    pub fn of(
        graph: Graph,
        bodies: &Bodies,
        may_overtake: &dyn Fn(Node) -> bool,
    ) -> driver::Result<Listing> {
        let mut listing = Listing::default();
        listing.add(graph, bodies, may_overtake).map(|_| listing)
    }

    fn add_vertex(&mut self, node: Option<Place>) -> usize {
        self.vertices.push(node);
        self.vertices.len() - 1
    }

    /// Returns the first and the last vertex of each of its nodes.
    fn add(
        &mut self,
        graph: Graph,
        bodies: &Bodies,
        may_overtake: &dyn Fn(Node) -> bool,
    ) -> driver::Result<Vec<[usize; 2]>> {
        let edges = graph.edges()?;
        let early = edges.iter().filter(|it| it.is_programmatic());
        let starts_early = FxHashSet::from_iter(early.map(|it| it.to));
        if !starts_early.is_empty() {
            self.starts_beside.extend(sole_programmatic(&edges));
        }
        let mut ends = FxHashMap::default();
        for node in graph.nodes()? {
            let kind = node.kind()?;
            let first = self.add_vertex(Some(Place { graph, node, kind }));
            let inner = match kind {
                node_type::CHILD => vec![node.child()?],
                node_type::CONDITIONAL => bodies.get(&node).cloned().unwrap_or_default(),
                _ => Vec::new(),
            };
            self.hides_kernels |= kind == node_type::CONDITIONAL && inner.is_empty();
            let mut last = first;
            if !inner.is_empty() || (starts_early.contains(&node) && !may_overtake(node)) {
                last = self.add_vertex(None);
                self.edges.push((first, last, false));
            }
            for graph in inner {
                for [start, end] in self.add(graph, bodies, may_overtake)? {
                    self.edges
                        .extend([(first, start, false), (end, last, false)]);
                }
            }
            ends.insert(node, [first, last]);
        }
        for edge in edges {
            let ([from, from_end], [to, to_end]) = (ends[&edge.from], ends[&edge.to]);
            if edge.is_programmatic() {
                self.edges.push((from, to, true));
                self.edges
                    .extend((to != to_end).then_some((from_end, to_end, false)));
            } else {
                self.edges.push((from_end, to, false));
            }
        }
        Ok(ends.into_values().collect())
    }
}

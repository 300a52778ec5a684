//! A kernel's program order and barriers: the part of the happens-before graph that no run changes.
//!
//! It may hold synchronizing edges that no two threads can make. It lacks none that a program with
//! defined behaviour can make.

use crate::analysis::Condition;
use crate::control_dependence;
use crate::model::{Barrier, Joins, Op, Scope, SiteGraph, SiteId};
use crate::reachability::reversed;
use fixedbitset::FixedBitSet;
use petgraph::algo::dominators;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::unionfind::UnionFind;
use petgraph::visit::Reversed;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;

/// Barriers are told apart in pairs. With more than this many, each may meet any other.
const MOST_PAIRED_BARRIERS: usize = 3000;

/// The first nodes are the sites. The others are junctions, so that joining many sites to many takes
/// one edge for each.
pub type HappensBefore = DiGraph<(), Edge>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    ProgramOrder,
    /// From an arrival at a barrier to a wait there.
    Barrier,
    /// From a write to a read of a flag that is shared at this scope.
    Communication(Scope),
    /// Between a site and the junction through which its class communicates.
    Member,
}

pub fn node(site: SiteId) -> NodeIndex {
    NodeIndex::new(site.index())
}

pub struct Flow<'a> {
    pub code: &'a SiteGraph,
    /// Program order alone.
    order: HappensBefore,
    /// By site: those that lead to it.
    before: Vec<Vec<SiteId>>,
    trapping: FixedBitSet,
    /// Barriers that threads may be at together.
    meetings: Vec<Vec<SiteId>>,
    /// Barriers at which every thread of the block waits.
    whole_block: FixedBitSet,
    /// For each branch, the sites that it directly decides on.
    decided: OnceCell<Vec<Vec<usize>>>,
    /// For each site in a loop, a number that its whole loop nest shares.
    loops: OnceCell<Vec<Option<usize>>>,
    sequence: OnceCell<Sequence>,
    likely_meetings: OnceCell<Vec<Vec<SiteId>>>,
}

/// What decides whether two barriers can be the same one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Resource {
    Block(Option<u32>),
    Warp,
    Collective,
    Mbarrier,
}

impl<'a> Flow<'a> {
    pub fn new(code: &'a SiteGraph) -> Self {
        let mut before = vec![Vec::new(); code.sites.len()];
        for (from, site) in code.iter() {
            for to in &site.next {
                before[to.index()].push(from);
            }
        }
        let mut flow = Flow {
            code,
            order: code.program_order(Edge::ProgramOrder),
            trapping: trapping(code, &before),
            before,
            meetings: Vec::new(),
            whole_block: FixedBitSet::with_capacity(code.sites.len()),
            decided: OnceCell::new(),
            loops: OnceCell::new(),
            sequence: OnceCell::new(),
            likely_meetings: OnceCell::new(),
        };
        flow.find_meetings();
        flow
    }

    /// Whether every path from this site ends in a trap.
    pub fn traps(&self, site: SiteId) -> bool {
        self.trapping[site.index()]
    }

    pub fn before(&self, site: SiteId) -> &[SiteId] {
        &self.before[site.index()]
    }

    /// The sites that run or not by the way that these branches take.
    pub fn dependents(&self, branches: impl IntoIterator<Item = SiteId>) -> FixedBitSet {
        let mut found = FixedBitSet::with_capacity(self.code.sites.len());
        let mut pending = Vec::from_iter(branches.into_iter().map(SiteId::index));
        while let Some(branch) = pending.pop() {
            let decided = self.decided_by(SiteId(branch as u32));
            pending.extend(decided.iter().filter(|&&site| !found.put(site)));
        }
        found
    }

    /// The numbers of the sites that this branch directly decides on.
    pub fn decided_by(&self, branch: SiteId) -> &[usize] {
        &self.decided.get_or_init(|| decided(self.code))[branch.index()]
    }

    /// Whether each can follow the other in program order.
    pub fn share_a_loop(&self, a: SiteId, b: SiteId) -> bool {
        let loops = self.loops.get_or_init(|| {
            let mut loops = vec![None; self.code.sites.len()];
            let cycles = self.code.loops().filter(|cycle| cycle.len() > 1);
            for (number, cycle) in cycles.enumerate() {
                cycle.iter().for_each(|at| loops[at.index()] = Some(number));
            }
            loops
        });
        loops[a.index()].is_some() && loops[a.index()] == loops[b.index()]
    }

    /// The barriers that threads are likely to be at together: those of a whole block or of a warp are
    /// taken to be aligned, as cooperative groups' are in practice. Safe advice must not rest on this.
    pub fn likely_meetings(&self) -> &[Vec<SiteId>] {
        let is_group_sync = |&site: &SiteId| {
            let op = self.code.op(site);
            is_whole_block(op) || matches!(op, Op::Barrier(Barrier::Warp(_)))
        };
        let split = |sites: &Vec<SiteId>| match sites.iter().all(is_group_sync) {
            true => self.aligned_meetings(sites),
            false => vec![sites.clone()],
        };
        (self.likely_meetings).get_or_init(|| self.meetings.iter().flat_map(split).collect())
    }

    /// Which of these barriers may meet, if they are aligned.
    pub fn aligned_meetings(&self, sites: &[SiteId]) -> Vec<Vec<SiteId>> {
        match (2..=MOST_PAIRED_BARRIERS).contains(&sites.len()) {
            true => (self.sequence.get_or_init(|| Sequence::new(self))).meetings(sites),
            false => vec![sites.to_vec()],
        }
    }

    /// The barriers that threads of a block may be at together. All mbarriers count as one.
    pub fn meetings(&self) -> &[Vec<SiteId>] {
        &self.meetings
    }

    pub fn is_whole_block_barrier(&self, site: SiteId) -> bool {
        self.whole_block[site.index()]
    }

    /// Program order, and an edge from each arrival at a barrier to each wait that it may meet.
    pub fn with_barriers(&self, without: Option<Condition>) -> HappensBefore {
        let mut graph = self.order.clone();
        if without == Some(Condition::BarriersSynchronize) {
            return graph;
        }
        for meeting in &self.meetings {
            join(&mut graph, self.code, Edge::Barrier, meeting);
        }
        graph
    }

    fn find_meetings(&mut self) {
        let mut users: BTreeMap<Resource, Vec<SiteId>> = BTreeMap::new();
        for (id, site) in self.code.iter() {
            if let Some(resource) = resource(&site.op) {
                users.entry(resource).or_default().push(id);
            }
        }
        for (resource, sites) in &users {
            let is_whole = |&site: &SiteId| is_whole_block(self.code.op(site));
            if matches!(resource, Resource::Block(_)) && sites.iter().all(is_whole) {
                self.whole_block
                    .extend(sites.iter().map(|site| site.index()));
            }
        }
        if users.contains_key(&Resource::Block(None)) {
            let others = users.split_off(&Resource::Warp);
            let numbered = std::mem::replace(&mut users, others).into_values();
            users.insert(Resource::Block(None), numbered.flatten().collect());
        }

        for (resource, sites) in users {
            let is_in_step = resource == Resource::Collective
                || sites.iter().all(|&site| is_aligned(self.code.op(site)));
            if is_in_step {
                self.meetings.extend(self.aligned_meetings(&sites));
            } else {
                self.meetings.push(sites);
            }
        }
    }
}

/// Adds a junction, which leads from each of these sites that signals to each that waits.
pub fn join<E: Copy>(graph: &mut DiGraph<(), E>, code: &SiteGraph, edge: E, sites: &[SiteId]) {
    let junction = graph.add_node(());
    for &site in sites {
        let [signals, waits] = signals_and_waits(code.op(site));
        if signals {
            graph.add_edge(node(site), junction, edge);
        }
        if waits {
            graph.add_edge(junction, node(site), edge);
        }
    }
}

/// What a thread does at a barrier, a flag or an `sc` fence.
pub fn signals_and_waits(op: &Op) -> [bool; 2] {
    match *op {
        Op::Barrier(Barrier::Block { waits, .. }) => [true, waits],
        Op::Barrier(Barrier::Warp(_)) | Op::Fence(_) => [true, true],
        _ => [op.writes(), op.reads()],
    }
}

/// The smallest sets that keep each joined pair together.
pub fn partition<T: Copy>(items: &[T], are_joined: impl Fn(T, T) -> bool) -> Vec<Vec<T>> {
    let mut sets = UnionFind::new(items.len());
    for (index, &item) in items.iter().enumerate() {
        for other in (0..index).filter(|&other| are_joined(item, items[other])) {
            sets.union(index, other);
        }
    }
    members(sets, items)
}

/// The items of each set.
pub fn members<T: Copy>(sets: UnionFind<usize>, items: &[T]) -> Vec<Vec<T>> {
    let mut members: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (set, &item) in sets.into_labeling().into_iter().zip(items) {
        members.entry(set).or_default().push(item);
    }
    members.into_values().collect()
}

fn resource(op: &Op) -> Option<Resource> {
    match *op {
        Op::Barrier(Barrier::Block { id, .. }) => Some(Resource::Block(id)),
        Op::Barrier(Barrier::Warp(Joins::InStep)) => Some(Resource::Collective),
        Op::Barrier(Barrier::Warp(_)) => Some(Resource::Warp),
        Op::Barrier(Barrier::Mbarrier { .. }) => Some(Resource::Mbarrier),
        _ => None,
    }
}

fn is_whole_block(op: &Op) -> bool {
    matches!(*op, Op::Barrier(Barrier::Block { whole_block, waits, .. }) if whole_block && waits)
}

/// `__syncthreads()`: PTX demands that all threads of the block execute the same instruction.
fn is_aligned(op: &Op) -> bool {
    is_whole_block(op)
        && matches!(*op, Op::Barrier(Barrier::Block { joins, .. }) if joins == Joins::InStep)
}

fn decided(code: &SiteGraph) -> Vec<Vec<usize>> {
    let is_exit = |it: usize| code.sites[it].op == Op::Exit;
    reversed(&control_dependence::controllers(
        &code.successors(),
        is_exit,
    ))
}

fn trapping(code: &SiteGraph, before: &[Vec<SiteId>]) -> FixedBitSet {
    let mut ways_on: Vec<_> = code.sites.iter().map(|site| site.next.len()).collect();
    let is_trap = |&at: &usize| ways_on[at] == 0 && code.sites[at].op != Op::Exit;
    let mut pending: Vec<_> = (0..code.sites.len()).filter(is_trap).collect();
    let mut trapping = FixedBitSet::with_capacity(code.sites.len());
    while let Some(at) = pending.pop() {
        trapping.insert(at);
        for earlier in before[at].iter().map(|it| it.index()) {
            ways_on[earlier] -= 1;
            if ways_on[earlier] == 0 {
                pending.push(earlier);
            }
        }
    }
    trapping
}

/// Which sites lie on every path to, or from, which others. Two aligned barriers that are so related
/// never meet. Others may, as programs do put `__syncthreads()` in each arm of a divergent branch.
struct Sequence {
    /// For the dominator and the post-dominator tree: the numbers of each node's subtree.
    subtrees: [Vec<Range<u32>>; 2],
}

impl Sequence {
    fn new(flow: &Flow) -> Self {
        let mut graph = flow.order.clone();
        let end = graph.add_node(());
        for exit in flow.code.those(|op| *op == Op::Exit) {
            graph.add_edge(node(exit), end, Edge::ProgramOrder);
        }
        let trees = [
            dominators::simple_fast(&graph, node(SiteId::ENTRY)),
            dominators::simple_fast(Reversed(&graph), end),
        ];
        Sequence {
            subtrees: trees.map(|tree| number_subtrees(&graph, &tree)),
        }
    }

    fn meetings(&self, sites: &[SiteId]) -> Vec<Vec<SiteId>> {
        let are_in_sequence = |a: SiteId, b: SiteId| {
            self.subtrees.iter().any(|subtrees| {
                let (a, b) = (&subtrees[a.index()], &subtrees[b.index()]);
                a.start < b.end && b.start < a.end
            })
        };
        partition(sites, |a, b| !are_in_sequence(a, b))
    }
}

/// Empty for a node that is not in the tree.
fn number_subtrees(
    graph: &HappensBefore,
    tree: &dominators::Dominators<NodeIndex>,
) -> Vec<Range<u32>> {
    let mut children = vec![Vec::new(); graph.node_count()];
    for child in graph.node_indices() {
        if let Some(parent) = tree.immediate_dominator(child) {
            children[parent.index()].push(child.index());
        }
    }
    let mut subtrees = vec![0..0; graph.node_count()];
    let (mut path, mut count) = (vec![tree.root().index()], 1);
    while let Some(&parent) = path.last() {
        if let Some(child) = children[parent].pop() {
            subtrees[child].start = count;
            count += 1;
            path.push(child);
        } else {
            subtrees[parent].end = count;
            path.pop();
        }
    }
    subtrees
}

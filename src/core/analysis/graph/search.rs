//! Breadth-first search of the happens-before graph, with a small state carried along each path.

use super::flow::{Edge, node};
use super::scenario::Scenario;
use crate::model::{Op, Scope, SiteId};
use fixedbitset::FixedBitSet;
use petgraph::Direction;
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;
use std::borrow::Borrow;

/// Before a site, and after it.
pub const SIDES: [Direction; 2] = [Direction::Incoming, Direction::Outgoing];

/// A trail keeps this many sites, those nearest its start.
const LONGEST_TRAIL: usize = 32;

pub trait State: Copy {
    const COUNT: usize;
    fn index(self) -> usize;
}

impl State for () {
    const COUNT: usize = 1;
    fn index(self) -> usize {
        0
    }
}

pub enum Visit<S> {
    Found,
    Stop,
    Pass(S),
}

/// The path to what a search found.
#[derive(Clone, Debug)]
pub struct Trail {
    /// The synchronizing sites on the way, from where it started.
    pub between: Vec<Passed>,
    pub end: SiteId,
}

#[derive(Clone, Copy, Debug)]
pub struct Passed {
    pub site: SiteId,
    /// The path leaves this site for another thread.
    pub changes_thread: bool,
}

impl Trail {
    pub fn at(end: SiteId) -> Trail {
        let between = Vec::new();
        Trail { between, end }
    }
}

/// The edges that a path may take.
#[derive(Clone, Copy)]
pub enum Along {
    /// Within one thread.
    ProgramOrder,
    /// That, and from one thread to another at a barrier.
    Barriers,
    /// That, and by way of the flags within a block.
    BlockFlags,
    /// Program order, and the synchronizing edges of this scope.
    SyncEdges(Scope),
    AnyEdge,
}

/// A search that needs no state. It sees a start only if a path leads back to it.
pub struct Paths<'a> {
    search: Search<'a, ()>,
    along: Along,
    is_last: Box<dyn Fn(SiteId) -> bool + 'a>,
    is_avoided: Box<dyn Fn(SiteId) -> bool + 'a>,
}

impl Scenario<'_> {
    pub fn paths(&self, direction: Direction, along: Along) -> Paths<'_> {
        Paths {
            search: self.search(direction),
            along,
            is_last: Box::new(|_| false),
            is_avoided: Box::new(|_| false),
        }
    }

    pub fn search<S: State>(&self, direction: Direction) -> Search<'_, S> {
        Search {
            scenario: self,
            direction,
            seen: FixedBitSet::new(),
            queue: Vec::new(),
        }
    }
}

impl<'a> Paths<'a> {
    /// A path ends with such a site.
    pub fn until(mut self, is_last: impl Fn(SiteId) -> bool + 'a) -> Self {
        self.is_last = Box::new(is_last);
        self
    }

    /// A path ends before such a site.
    pub fn short_of(mut self, is_avoided: impl Fn(SiteId) -> bool + 'a) -> Self {
        self.is_avoided = Box::new(is_avoided);
        self
    }

    /// The shortest path to a wanted site, from the first start that has one.
    pub fn find(
        &mut self,
        starts: impl IntoIterator<Item: Borrow<SiteId>>,
        mut is_wanted: impl FnMut(SiteId) -> bool,
    ) -> Option<Trail> {
        let (scenario, along) = (self.search.scenario, self.along);
        let takes = |edge| match along {
            Along::ProgramOrder => edge == Edge::ProgramOrder,
            Along::Barriers => matches!(edge, Edge::ProgramOrder | Edge::Barrier),
            Along::BlockFlags => !matches!(edge, Edge::Communication(own) if own > Scope::Block),
            Along::SyncEdges(level) => {
                matches!(edge, Edge::ProgramOrder | Edge::Member)
                    || scenario.is_sync_edge(edge, level)
            }
            Along::AnyEdge => true,
        };
        let cross = |edge, ()| takes(edge).then_some(());
        let mut visit = |site, ()| match site {
            _ if (self.is_avoided)(site) => Visit::Stop,
            _ if is_wanted(site) => Visit::Found,
            _ if (self.is_last)(site) => Visit::Stop,
            _ => Visit::Pass(()),
        };
        let mut starts = starts.into_iter();
        starts.find_map(|start| self.search.from(*start.borrow(), (), cross, &mut visit))
    }

    /// The sites on all paths from the starts, the nearest first.
    pub fn sites(&mut self, starts: impl IntoIterator<Item: Borrow<SiteId>>) -> Vec<SiteId> {
        let mut sites = Vec::new();
        self.find(starts, |site| {
            sites.push(site);
            false
        });
        sites
    }
}

/// Calls of [`Search::from`] skip what earlier ones searched in vain, so all must seek the same thing.
pub struct Search<'a, S> {
    scenario: &'a Scenario<'a>,
    direction: Direction,
    seen: FixedBitSet,
    queue: Vec<Entry<S>>,
}

#[derive(Clone, Copy)]
struct Entry<S> {
    node: NodeIndex,
    state: S,
    parent: u32,
    by_program_order: bool,
}

impl<S: State> Search<'_, S> {
    /// `cross` gives the state after an edge, or `None` to leave it. `visit` does not see the start,
    /// unless a path leads back to it.
    pub fn from(
        &mut self,
        start: SiteId,
        state: S,
        cross: impl Fn(Edge, S) -> Option<S>,
        mut visit: impl FnMut(SiteId, S) -> Visit<S>,
    ) -> Option<Trail> {
        if !self.scenario.spend(0) {
            return None;
        }
        self.seen.grow(self.scenario.graph.node_count() * S::COUNT);
        self.queue.clear();
        self.queue.push(Entry {
            node: node(start),
            state,
            parent: 0,
            by_program_order: true,
        });
        let mut next = 0;
        while let Some(&entry) = self.queue.get(next) {
            let outcome = match self.site(entry.node) {
                Some(site) if next > 0 => visit(site, entry.state),
                _ => Visit::Pass(entry.state),
            };
            match outcome {
                Visit::Found => break,
                Visit::Stop => {}
                Visit::Pass(state) => self.expand(next, state, &cross),
            }
            next += 1;
        }
        self.scenario.spend(self.queue.len());
        let end = self.site(self.queue.get(next)?.node)?;
        for entry in &self.queue[1..] {
            self.seen.remove(Self::slot(entry.node, entry.state));
        }
        let between = self.path_to(next);
        Some(Trail { between, end })
    }

    fn expand(&mut self, parent: usize, state: S, cross: impl Fn(Edge, S) -> Option<S>) {
        for edge in self
            .scenario
            .graph
            .edges_directed(self.queue[parent].node, self.direction)
        {
            let node = match self.direction {
                Direction::Outgoing => edge.target(),
                Direction::Incoming => edge.source(),
            };
            if let Some(state) = cross(*edge.weight(), state)
                && !self.seen.put(Self::slot(node, state))
            {
                self.queue.push(Entry {
                    node,
                    state,
                    parent: parent as u32,
                    by_program_order: *edge.weight() == Edge::ProgramOrder,
                });
            }
        }
    }

    fn slot(node: NodeIndex, state: S) -> usize {
        node.index() * S::COUNT + state.index()
    }

    fn site(&self, node: NodeIndex) -> Option<SiteId> {
        (node.index() < self.scenario.code.sites.len()).then_some(SiteId(node.index() as u32))
    }

    fn path_to(&self, end: usize) -> Vec<Passed> {
        let mut path = Vec::new();
        let mut entry = self.queue[end];
        while entry.parent > 0 {
            let changes_thread = !entry.by_program_order;
            entry = self.queue[entry.parent as usize];
            let site = self.site(entry.node).filter(|&site| {
                let op = self.scenario.code.op(site);
                op.is_strong() || matches!(op, Op::Fence(_) | Op::Barrier(_))
            });
            path.extend(site.map(|site| Passed {
                site,
                changes_thread,
            }));
        }
        path.iter().rev().take(LONGEST_TRAIL).copied().collect()
    }
}

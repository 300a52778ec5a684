//! All that may precede or follow a site in base causality order (8.9.5), whatever the orders and scopes.
//!
//! Unlike a scenario's own graph it tells mbarriers apart, and the cluster barrier's phases.

use super::flow::arrives_and_waits;
use super::scenario::{Half, Scenario, can_serve};
use super::sharing::Home;
use crate::analysis::Condition;
use crate::model::{Barrier, Op, Order, Scope, SiteGraph, SiteId};
use fixedbitset::FixedBitSet;
use petgraph::Direction::{self, Incoming, Outgoing};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::unionfind::UnionFind;
use petgraph::visit::EdgeRef;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// Phases are counted exactly up to the first, and then modulo the second.
const EXACT_PHASES: u32 = 4;
const PHASE_CYCLE: u32 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    ProgramOrder,
    ClusterBarrier,
    /// Another barrier or a flag, between threads of this scope.
    Sync(Scope),
    FenceSc,
}

impl Link {
    /// How far apart its two threads may be.
    pub fn level(self) -> Scope {
        match self {
            Link::ProgramOrder => Scope::Block,
            Link::ClusterBarrier => Scope::Cluster,
            Link::Sync(level) => level,
            Link::FenceSc => Scope::Gpu,
        }
    }
}

pub struct Causality {
    /// The first nodes are the sites, and the others junctions.
    graph: DiGraph<(), Link>,
    /// The operations of each mbarrier, or of several that cannot be told apart.
    mbarriers: Vec<Vec<SiteId>>,
    /// By site: a bit for each number of cluster barriers that a thread may have arrived at before it.
    phases: Vec<u16>,
    /// Sites between a thread's arrival at the cluster barrier and its wait.
    is_pending: FixedBitSet,
}

pub fn is_cluster_wait(code: &SiteGraph, site: SiteId) -> bool {
    matches!(
        code.site(site).op,
        Op::Barrier(Barrier::Cluster { waits: true, .. })
    )
}

pub fn is_cluster_arrival(code: &SiteGraph, site: SiteId) -> bool {
    matches!(
        code.site(site).op,
        Op::Barrier(Barrier::Cluster { waits: false, .. })
    )
}

pub fn is_mbarrier(code: &SiteGraph, site: SiteId) -> bool {
    matches!(code.site(site).op, Op::Barrier(Barrier::Mbarrier { .. }))
}

pub fn sites(code: &SiteGraph) -> impl Iterator<Item = SiteId> + Clone + use<> {
    (0..code.sites.len() as u32).map(SiteId)
}

impl Causality {
    pub fn new(scenario: &Scenario) -> Causality {
        let code = scenario.code;
        let mut graph = DiGraph::new();
        code.sites.iter().for_each(|_| _ = graph.add_node(()));
        for (from, site) in code.iter() {
            for to in &site.next {
                graph.add_edge(from.0.into(), to.0.into(), Link::ProgramOrder);
            }
        }
        let mut all = Causality {
            graph,
            mbarriers: mbarriers(code),
            phases: phases(code),
            is_pending: scenario.no_sites(),
        };
        let arrivals = sites(code).filter(|&it| is_cluster_arrival(code, it));
        all.is_pending =
            all.in_thread(scenario, arrivals, Outgoing, |it| is_cluster_wait(code, it));
        all.add_barriers(scenario);
        all.add_flags(scenario);
        scenario.spend(all.graph.edge_count());
        all
    }

    /// The operations on the same mbarrier, or on the cluster barrier in the same phase.
    pub fn peers(&self, code: &SiteGraph, site: SiteId) -> Vec<SiteId> {
        let own = self.phases_met(code, site);
        let mut mbarriers = self.mbarriers.iter();
        match mbarriers.find(|it| it.binary_search(&site).is_ok()) {
            Some(peers) => peers.clone(),
            None => Vec::from_iter(sites(code).filter(|&it| self.phases_met(code, it) & own != 0)),
        }
    }

    pub fn is_pending(&self, site: SiteId) -> bool {
        self.is_pending[site.index()]
    }

    /// Follows all paths from the starts, each with a state of under 32. `cross` gives the state after an
    /// edge, and `visit` that after a site; either can end the path. `cross` also gets the two sites of an
    /// edge of program order, the earlier one first.
    pub fn walk(
        &self,
        scenario: &Scenario,
        starts: impl IntoIterator<Item = SiteId>,
        direction: Direction,
        cross: impl Fn(Link, [SiteId; 2], u8) -> Option<u8>,
        mut visit: impl FnMut(SiteId, u8) -> Option<u8>,
    ) {
        let mut seen = vec![0u32; self.graph.node_count()];
        let mut queue =
            VecDeque::from_iter(starts.into_iter().map(|it| (NodeIndex::from(it.0), 0)));
        let mut steps = seen.len() / 16;
        while let Some((node, state)) = queue.pop_front().filter(|_| scenario.spend(steps)) {
            steps = 1;
            for edge in self.graph.edges_directed(node, direction) {
                let ends = [edge.source(), edge.target()];
                let to = ends[usize::from(direction == Outgoing)];
                let ends = ends.map(|it| SiteId(it.index() as u32));
                let Some(state) = cross(*edge.weight(), ends, state) else {
                    continue;
                };
                if seen[to.index()] >> state & 1 == 0 {
                    seen[to.index()] |= 1 << state;
                    let state = match to.index() < self.phases.len() {
                        true => visit(SiteId(to.index() as u32), state),
                        false => Some(state),
                    };
                    queue.extend(state.map(|state| (to, state)));
                }
            }
        }
    }

    /// The sites that one thread can reach from the starts, short of any at which it stops.
    pub fn in_thread(
        &self,
        scenario: &Scenario,
        starts: impl IntoIterator<Item = SiteId>,
        direction: Direction,
        stops: impl Fn(SiteId) -> bool,
    ) -> FixedBitSet {
        let mut found = scenario.no_sites();
        let cross = |link, _, state| (link == Link::ProgramOrder).then_some(state);
        self.walk(scenario, starts, direction, cross, |site, state| {
            (!stops(site))
                .then(|| found.insert(site.index()))
                .map(|()| state)
        });
        found
    }

    /// The sites from which a thread can exit before it comes to one of the `barriers`.
    pub fn exits_before(
        &self,
        scenario: &Scenario,
        barriers: impl Fn(SiteId) -> bool,
    ) -> FixedBitSet {
        let exits = sites(scenario.code).filter(|&it| scenario.code.site(it).op == Op::Exit);
        self.in_thread(scenario, exits, Incoming, barriers)
    }

    /// The phases in which the site takes part in the cluster barrier.
    fn phases_met(&self, code: &SiteGraph, site: SiteId) -> u16 {
        match code.site(site).op {
            Op::Barrier(Barrier::Cluster { waits: true, .. }) => self.phases[site.index()],
            Op::Barrier(Barrier::Cluster { .. }) => next_phases(self.phases[site.index()]),
            _ => 0,
        }
    }

    fn join(&mut self, link: Link, sites: impl IntoIterator<Item = (SiteId, (bool, bool))>) {
        let junction = self.graph.add_node(());
        for (site, (signals, waits)) in sites {
            if signals {
                self.graph.add_edge(site.0.into(), junction, link);
            }
            if waits {
                self.graph.add_edge(junction, site.0.into(), link);
            }
        }
    }

    fn add_barriers(&mut self, scenario: &Scenario) {
        let code = scenario.code;
        let with_part = |site: SiteId| (site, arrives_and_waits(code.site(site)));
        for meeting in scenario
            .flow()
            .meetings()
            .iter()
            .filter(|it| !is_mbarrier(code, it[0]))
        {
            self.join(
                Link::Sync(Scope::Block),
                meeting.iter().copied().map(with_part),
            );
        }
        for peers in self.mbarriers.clone() {
            let level = remote_one(code, &peers).map_or(Scope::Block, |_| Scope::Cluster);
            self.join(Link::Sync(level), peers.into_iter().map(with_part));
        }
        for phase in 0..u16::BITS {
            let met = sites(code).filter(|&it| self.phases_met(code, it) >> phase & 1 == 1);
            let part = |it| {
                (
                    it,
                    (is_cluster_arrival(code, it), is_cluster_wait(code, it)),
                )
            };
            self.join(Link::ClusterBarrier, Vec::from_iter(met.map(part)));
        }
    }

    fn add_flags(&mut self, scenario: &Scenario) {
        let (code, memory) = (scenario.code, &scenario.memory);
        let with_part = |site: SiteId| {
            let [writes, reads] = Half::BOTH.map(|half| can_serve(half, code.site(site)));
            (site, (writes, reads))
        };
        // Other data may bring two strong accesses to one word, so each may be heard by any other.
        let mut by_level = BTreeMap::<_, BTreeSet<_>>::new();
        for words in memory.words.iter().filter(|it| it.home != Home::Barrier) {
            let users = memory
                .sites(words)
                .filter(|&it| words.is_flag || scenario.is_strong(it));
            let is_global = words.home != Home::SharedMemory;
            by_level
                .entry((words.level, is_global))
                .or_default()
                .extend(users);
        }
        for ((level, _), users) in by_level {
            self.join(Link::Sync(level), users.into_iter().map(with_part));
        }
        let is_sc =
            |&it: &SiteId| matches!(code.site(it).op, Op::Fence(own) if own.order == Order::Sc);
        let fences = sites(code)
            .filter(is_sc)
            .filter(|_| scenario.counts(Condition::ScFencesLink, true));
        self.join(Link::FenceSc, fences.map(|it| (it, (true, true))));
    }
}

/// One of these operations that may be on another block's mbarrier.
pub fn remote_one(code: &SiteGraph, peers: &[SiteId]) -> Option<SiteId> {
    let is_remote = |site: &SiteId| {
        code.site(*site)
            .op
            .shared_address()
            .is_some_and(|it| !it.is_own)
    };
    peers.iter().copied().find(is_remote)
}

fn mbarriers(code: &SiteGraph) -> Vec<Vec<SiteId>> {
    let mut by_address = BTreeMap::<_, Vec<_>>::new();
    for site in sites(code).filter(|&it| is_mbarrier(code, it)) {
        by_address
            .entry(code.site(site).op.shared_address().unwrap_or_default())
            .or_default()
            .push(site);
    }
    let all = Vec::from_iter(by_address);
    let mut sets = UnionFind::new(all.len());
    for (index, (own, _)) in all.iter().enumerate() {
        for other in (0..index).filter(|&it| own.may_overlap(all[it].0)) {
            sets.union(index, other);
        }
    }
    let mut joined = BTreeMap::<_, BTreeSet<_>>::new();
    for (set, (_, sites)) in sets.into_labeling().into_iter().zip(all) {
        joined.entry(set).or_default().extend(sites);
    }
    joined.into_values().map(Vec::from_iter).collect()
}

fn next_phases(phases: u16) -> u16 {
    phases << 1 | (phases >> (EXACT_PHASES + PHASE_CYCLE - 1)) << EXACT_PHASES
}

fn phases(code: &SiteGraph) -> Vec<u16> {
    let mut phases = vec![0; code.sites.len()];
    let mut pending = vec![(SiteId::ENTRY, 1)];
    while let Some((site, more)) = pending.pop() {
        if more & !phases[site.index()] != 0 {
            phases[site.index()] |= more;
            let after = if is_cluster_arrival(code, site) {
                next_phases(more)
            } else {
                more
            };
            pending.extend(code.site(site).next.iter().map(|&next| (next, after)));
        }
    }
    phases
}

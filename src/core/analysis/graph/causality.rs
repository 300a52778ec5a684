//! All that may precede or follow a site in base causality order (8.9.5), whatever the orders and scopes.
//!
//! Unlike a scenario's own graph it tells mbarriers apart, and the cluster barrier's phases.

use super::flow::{join, partition};
use super::scenario::Scenario;
use super::sharing::Home;
use crate::analysis::Condition;
use crate::model::{Barrier, Op, Scope, SiteGraph, SiteId};
use fixedbitset::FixedBitSet;
use petgraph::Direction::{self, Incoming, Outgoing};
use petgraph::graph::{DiGraph, NodeIndex};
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

impl Causality {
    pub fn new(scenario: &Scenario) -> Causality {
        let code = scenario.code;
        let mut all = Causality {
            graph: code.program_order(Link::ProgramOrder),
            mbarriers: mbarriers(code),
            phases: phases(code),
            is_pending: scenario.no_sites(),
        };
        let is_wait = |it| code.op(it).is_cluster_wait();
        let arrivals = code.those(Op::is_cluster_arrival);
        all.is_pending = all.in_thread(scenario, arrivals, Outgoing, is_wait);
        all.add_barriers(scenario);
        all.add_flags(scenario);
        scenario.spend(all.graph.edge_count());
        all
    }

    /// The operations on the same mbarrier, or on the cluster barrier in the same phase.
    pub fn peers(&self, code: &SiteGraph, site: SiteId) -> Vec<SiteId> {
        let own = self.phases_met(code, site);
        let shares_a_phase = |&it: &SiteId| self.phases_met(code, it) & own != 0;
        let mut mbarriers = self.mbarriers.iter();
        match mbarriers.find(|it| it.binary_search(&site).is_ok()) {
            Some(peers) => peers.clone(),
            None => code.ids().filter(shares_a_phase).collect(),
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
        starts: &[SiteId],
        direction: Direction,
        cross: impl Fn(Link, [SiteId; 2], u8) -> Option<u8>,
        mut visit: impl FnMut(SiteId, u8) -> Option<u8>,
    ) {
        let mut seen = vec![0u32; self.graph.node_count()];
        let mut queue = VecDeque::from_iter(starts.iter().map(|it| (NodeIndex::from(it.0), 0)));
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
        let starts = Vec::from_iter(starts);
        self.walk(scenario, &starts, direction, cross, |site, state| {
            if stops(site) {
                return None;
            }
            found.insert(site.index());
            Some(state)
        });
        found
    }

    /// The sites from which a thread can exit before it comes to one of the `barriers`.
    pub fn exits_before(
        &self,
        scenario: &Scenario,
        barriers: impl Fn(SiteId) -> bool,
    ) -> FixedBitSet {
        let exits = scenario.code.those(|op| *op == Op::Exit);
        self.in_thread(scenario, exits, Incoming, barriers)
    }

    /// The phases in which the site takes part in the cluster barrier.
    fn phases_met(&self, code: &SiteGraph, site: SiteId) -> u16 {
        match *code.op(site) {
            Op::Barrier(Barrier::Cluster { waits: true, .. }) => self.phases[site.index()],
            Op::Barrier(Barrier::Cluster { .. }) => next_phases(self.phases[site.index()]),
            _ => 0,
        }
    }

    fn add_barriers(&mut self, scenario: &Scenario) {
        let code = scenario.code;
        let meetings = scenario.flow().meetings().iter();
        for meeting in meetings.filter(|it| !code.op(it[0]).is_mbarrier()) {
            join(&mut self.graph, code, Link::Sync(Scope::Block), meeting);
        }
        for peers in &self.mbarriers {
            let level = remote_one(code, peers).map_or(Scope::Block, |_| Scope::Cluster);
            join(&mut self.graph, code, Link::Sync(level), peers);
        }
        for phase in 0..u16::BITS {
            let takes_part = |&it: &SiteId| self.phases_met(code, it) >> phase & 1 == 1;
            let met = Vec::from_iter(code.ids().filter(takes_part));
            join(&mut self.graph, code, Link::ClusterBarrier, &met);
        }
    }

    fn add_flags(&mut self, scenario: &Scenario) {
        let (code, memory) = (scenario.code, &scenario.memory);
        // Other data may bring two strong accesses to one word, so each may be heard by any other.
        let mut by_level = BTreeMap::<_, BTreeSet<_>>::new();
        for words in memory.words.iter().filter(|it| it.home != Home::Barrier) {
            let is_user = |&it: &SiteId| words.is_flag || scenario.is_strong(it);
            let is_global = words.home != Home::SharedMemory;
            let users = by_level.entry((words.level, is_global)).or_default();
            users.extend(memory.sites(words).filter(is_user));
        }
        for ((level, _), users) in by_level {
            let users = Vec::from_iter(users);
            join(&mut self.graph, code, Link::Sync(level), &users);
        }
        let links = |op: &Op| scenario.counts(Condition::ScFencesLink, op.is_sc_fence());
        let fences = Vec::from_iter(code.those(links));
        join(&mut self.graph, code, Link::FenceSc, &fences);
    }
}

/// One of these operations that may be on another block's mbarrier.
pub fn remote_one(code: &SiteGraph, peers: &[SiteId]) -> Option<SiteId> {
    let is_remote = |&site: &SiteId| code.op(site).shared_address().is_some_and(|it| !it.is_own);
    peers.iter().copied().find(is_remote)
}

fn mbarriers(code: &SiteGraph) -> Vec<Vec<SiteId>> {
    let mut by_address = BTreeMap::<_, Vec<_>>::new();
    for site in code.those(Op::is_mbarrier) {
        let address = code.op(site).shared_address().unwrap_or_default();
        by_address.entry(address).or_default().push(site);
    }
    let addresses = Vec::from_iter(by_address.keys().copied());
    let sets = partition(&addresses, |a, b| a.may_overlap(b)).into_iter();
    let sites = sets.map(|set| BTreeSet::from_iter(set.iter().flat_map(|it| &by_address[it])));
    sites.map(|it| it.into_iter().copied().collect()).collect()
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
            let after = match code.op(site).is_cluster_arrival() {
                true => next_phases(more),
                false => more,
            };
            pending.extend(code.site(site).next.iter().map(|&next| (next, after)));
        }
    }
    phases
}

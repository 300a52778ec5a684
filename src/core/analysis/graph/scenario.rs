//! A scenario is one kernel under one way of sharing memory: a recorded launch, or a worst case.
//! It holds the happens-before graph, and says which sites touch flags and which touch data.

use super::flow::{Edge, Flow, HappensBefore, node};
use super::sharing::{Home, Memory, Words};
use crate::analysis::Condition;
use crate::model::{Barrier, Op, Order, ProxyKind, Scope, SiteGraph, SiteId};
use fixedbitset::FixedBitSet;
use petgraph::Direction;
use std::borrow::Borrow;
use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;

/// How many steps the searches in one kernel may take.
pub const MOST_STEPS: u64 = 200_000_000;

/// Once it is spent, searches find nothing, so whoever searched must ask before trusting the answer.
pub struct Budget(Cell<u64>);

impl Budget {
    pub fn new(steps: u64) -> Self {
        Budget(Cell::new(steps))
    }

    pub fn is_spent(&self) -> bool {
        self.0.get() == 0
    }

    pub fn spend(&self, steps: usize) {
        self.0.set(self.0.get().saturating_sub(steps as u64));
    }
}

/// What the scenarios of one kernel have in common.
pub struct KernelGraph<'a> {
    pub flow: Flow<'a>,
    pub budget: Budget,
    pub without: Option<Condition>,
}

/// One half of an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    Release,
    Acquire,
}

impl Half {
    pub const BOTH: [Half; 2] = [Half::Release, Half::Acquire];

    pub fn is_in(self, order: Order) -> bool {
        match self {
            Half::Release => order.releases(),
            Half::Acquire => order.acquires(),
        }
    }

    /// Whether the operation writes, for a release, or reads, for an acquire.
    pub fn can_use(self, op: &Op) -> bool {
        match self {
            Half::Release => op.writes(),
            Half::Acquire => op.reads(),
        }
    }

    pub fn other(self) -> Half {
        match self {
            Half::Release => Half::Acquire,
            Half::Acquire => Half::Release,
        }
    }

    /// The flag write follows a release, and the flag read precedes an acquire.
    pub fn to_flag(self) -> Direction {
        match self {
            Half::Release => Direction::Outgoing,
            Half::Acquire => Direction::Incoming,
        }
    }

    pub fn to_data(self) -> Direction {
        self.to_flag().opposite()
    }
}

/// The widest levels of the words that a site touches.
#[derive(Clone, Copy, Default)]
struct Part {
    flag: Option<Scope>,
    data: Option<Scope>,
}

pub struct Scenario<'a> {
    kernel_graph: Rc<KernelGraph<'a>>,
    pub code: &'a SiteGraph,
    pub memory: Memory<'a>,
    pub(super) graph: HappensBefore,
    parts: Vec<Part>,
    classes_by_site: Vec<Vec<usize>>,
    /// For each class, the numbers of its words.
    words_by_class: Vec<Vec<usize>>,
    /// For each half, the widest scope of a flag that some site can serve it with.
    widest_served: [Option<Scope>; 2],
    exit_conflicts_at: Option<Scope>,
    /// The widest scope at which a flag is shared. `None` if there is no flag.
    pub widest_flag: Option<Scope>,
    /// A fence may order a flag that the kernel before or after this one accesses.
    pub has_flag_in_other_kernel: bool,
}

impl<'a> Scenario<'a> {
    pub fn new(kernel_graph: &Rc<KernelGraph<'a>>, memory: Memory<'a>) -> Self {
        let code = kernel_graph.flow.code;
        let flags = memory.words.iter().filter(|words| words.is_flag);
        let is_wide = |op: &Op| matches!(op, Op::Fence(own) if own.scope >= memory.boundary);
        let boundary_flag = memory.outsiders.filter(|_| code.ops().any(is_wide));
        let parts = parts(code, &memory);
        let widest_served = Half::BOTH.map(|half| {
            let serving = code.those(|op| half.can_use(op));
            serving.filter_map(|it| parts[it.index()].flag).max()
        });
        let mut words_by_class = vec![Vec::new(); memory.classes.len()];
        for (number, words) in memory.words.iter().enumerate() {
            for &class in &words.classes {
                words_by_class[class].push(number);
            }
        }
        let mut classes_by_site = vec![Vec::new(); code.sites.len()];
        for (class, sites) in memory.classes.iter().enumerate() {
            for &site in sites {
                classes_by_site[site.index()].push(class);
            }
        }
        let mut scenario = Scenario {
            kernel_graph: Rc::clone(kernel_graph),
            code,
            graph: kernel_graph.flow.with_barriers(kernel_graph.without),
            parts,
            words_by_class,
            widest_served,
            exit_conflicts_at: exit_conflicts_at(code, &memory),
            classes_by_site,
            widest_flag: flags.map(|words| words.level).max().max(boundary_flag),
            has_flag_in_other_kernel: boundary_flag.is_some(),
            memory,
        };
        scenario.add_communication();
        kernel_graph.budget.spend(scenario.graph.edge_count());
        scenario
    }

    pub fn flow(&self) -> &Flow<'a> {
        &self.kernel_graph.flow
    }

    /// True, but in the test that leaves this condition out.
    pub fn heeds(&self, name: Condition) -> bool {
        self.kernel_graph.without != Some(name)
    }

    /// A condition for weakening an operation. A test that leaves it out makes it true.
    pub fn requires(&self, name: Condition, holds: bool) -> bool {
        holds || !self.heeds(name)
    }

    /// A reason to keep an operation. A test that leaves it out makes it false.
    pub fn counts(&self, name: Condition, applies: bool) -> bool {
        applies && self.heeds(name)
    }

    /// Whether the site, as written, releases or acquires at this scope or a wider one.
    pub fn orders(&self, site: SiteId, half: Half, level: Scope) -> bool {
        let written = self.code.op(site).ordering();
        written.is_some_and(|it| half.is_in(it.order) && it.scope >= level)
    }

    /// Whether the site, as written, is `sc` at this scope or a wider one.
    pub fn is_sc(&self, site: SiteId, level: Scope) -> bool {
        let written = self.code.op(site).ordering();
        written.is_some_and(|it| it.order == Order::Sc && it.scope >= level)
    }

    /// Whether an order of the site's bears on the flags of this level: it is a fence, or touches one.
    pub fn can_order(&self, site: SiteId, level: Scope) -> bool {
        self.code.op(site).is_fence() || self.touches_flag(site, level)
    }

    /// Charges the kernel for this much work. False once it is too large.
    pub fn spend(&self, steps: usize) -> bool {
        self.kernel_graph.budget.spend(steps);
        !self.kernel_graph.budget.is_spent()
    }

    /// The scopes, up to `within`, at which a flag is shared. Widest first.
    pub fn levels(&self, within: Scope) -> impl Iterator<Item = Scope> {
        Scope::ALL.into_iter().rev().filter(move |&level| {
            level <= within
                && Some(level) <= self.widest_flag
                && (level != Scope::Cluster || self.memory.has_clusters)
        })
    }

    /// Whether the edge synchronizes two threads within this scope: a barrier, or a narrower flag.
    pub fn is_sync_edge(&self, edge: Edge, level: Scope) -> bool {
        match edge {
            Edge::ProgramOrder | Edge::Member => false,
            Edge::Barrier => true,
            Edge::Communication(own) => {
                self.counts(Condition::NarrowerFlagsSynchronize, own < level)
            }
        }
    }

    /// The widest level at which the site's words are shared. `None` if it touches none.
    pub fn level_of(&self, site: SiteId) -> Option<Scope> {
        let part = self.parts[site.index()];
        part.flag.max(part.data)
    }

    pub fn touches_flag(&self, site: SiteId, level: Scope) -> bool {
        self.parts[site.index()].flag >= Some(level)
    }

    /// Whether the site touches a shared word that is no flag.
    pub fn touches_data(&self, site: SiteId, level: Scope) -> bool {
        self.parts[site.index()].data >= Some(level)
    }

    /// Whether it is no access, but must be ordered as data is. A proxy fence must come after a generic access
    /// and before an async one; above block scope the search for data goes on to those.
    pub fn stands_for_data(&self, site: SiteId, level: Scope) -> bool {
        let op = self.code.op(site);
        let frees_memory = *op == Op::Exit && Some(level) <= self.exit_conflicts_at;
        let changes_proxy = level == Scope::Block && op.is_proxy_fence(ProxyKind::Async);
        self.counts(Condition::ExitIsData, frees_memory)
            || self.counts(Condition::ProxyFenceIsData, changes_proxy)
    }

    /// Whether the site writes a flag, for a release, or reads one, for an acquire.
    pub fn is_flag_for(&self, half: Half, site: SiteId, level: Scope) -> bool {
        self.touches_flag(site, level) && half.can_use(self.code.op(site))
    }

    /// Whether [`Scenario::is_flag_for`] holds for any site.
    pub fn has_flag_for(&self, half: Half, level: Scope) -> bool {
        self.widest_served[half as usize] >= Some(level)
    }

    pub fn is_strong(&self, site: SiteId) -> bool {
        self.touches_flag(site, Scope::Block)
            || (self.code.op(site).is_strong() && self.level_of(site).is_some())
    }

    /// Within one block, an mbarrier that needs no fence is a barrier like any other.
    pub fn is_plain_barrier(&self, words: &Words) -> bool {
        let needs_no_fence = |site| {
            let op = self.code.op(site);
            let is_for_a_copy = matches!(op, Op::Barrier(Barrier::Mbarrier { for_copy: true, .. }));
            let is_clusters = matches!(op, Op::Barrier(Barrier::Cluster { .. }));
            !self.counts(Condition::ClusterBarrierIsFlag, is_clusters)
                && (is_for_a_copy || op.ordering().is_some_and(|own| own.order != Order::Relaxed))
        };
        words.home == Home::Barrier
            && words.level == Scope::Block
            && self.memory.sites(words).all(needs_no_fence)
    }

    pub fn touches(&self, site: SiteId, words: &Words) -> bool {
        let mut classes = self.classes_by_site[site.index()].iter();
        classes.any(|class| words.classes.binary_search(class).is_ok())
    }

    pub fn words_of(&self, site: SiteId) -> impl Iterator<Item = &Words<'a>> {
        let classes = self.classes_by_site[site.index()].iter();
        let numbers = BTreeSet::from_iter(classes.flat_map(|&it| &self.words_by_class[it]));
        self.spend(numbers.len());
        numbers.into_iter().map(|&it| &self.memory.words[it])
    }

    /// The sites that touch any of these words.
    pub fn sites_of<'s>(&'s self, words: impl IntoIterator<Item = &'s Words<'a>>) -> FixedBitSet {
        let mut classes = FixedBitSet::with_capacity(self.memory.classes.len());
        classes.extend(words.into_iter().flat_map(|it| it.classes.iter().copied()));
        self.set_of(classes.ones().flat_map(|class| &self.memory.classes[class]))
    }

    pub fn set_of(&self, sites: impl IntoIterator<Item: Borrow<SiteId>>) -> FixedBitSet {
        let mut set = self.no_sites();
        set.extend(sites.into_iter().map(|site| site.borrow().index()));
        set
    }

    pub fn no_sites(&self) -> FixedBitSet {
        FixedBitSet::with_capacity(self.parts.len())
    }

    /// Joins each write of a flag to each read of it, through junctions for the classes and the flag.
    fn add_communication(&mut self) {
        let mut junctions = vec![None; self.memory.classes.len()];
        let graph = &mut self.graph;
        for words in self.memory.words.iter().filter(|words| words.is_flag) {
            let flag = graph.add_node(());
            for &class in &words.classes {
                let [flag_writes, flag_reads] = *junctions[class].get_or_insert_with(|| {
                    let [flag_writes, flag_reads] = [(); 2].map(|()| graph.add_node(()));
                    for &site in &self.memory.classes[class] {
                        if self.code.op(site).writes() {
                            graph.add_edge(node(site), flag_writes, Edge::Member);
                        }
                        if self.code.op(site).reads() {
                            graph.add_edge(flag_reads, node(site), Edge::Member);
                        }
                    }
                    [flag_writes, flag_reads]
                });
                graph.add_edge(flag_writes, flag, Edge::Communication(words.level));
                graph.add_edge(flag, flag_reads, Edge::Communication(words.level));
            }
        }
    }
}

/// The scope of the accesses to a block's shared memory that are not its own threads', and so must end before it exits.
fn exit_conflicts_at(code: &SiteGraph, memory: &Memory) -> Option<Scope> {
    let is_by_others = |words: &&Words| {
        let mut accesses = memory.sites(words).filter_map(|it| code.access(it));
        accesses.any(|it| it.asynchronous || (words.level > Scope::Block && !it.shared.is_own))
    };
    let words = memory.words.iter();
    let shared = words.filter(|it| it.home == Home::SharedMemory);
    shared.filter(is_by_others).map(|it| it.level).max()
}

fn parts(code: &SiteGraph, memory: &Memory) -> Vec<Part> {
    let mut by_class = vec![Part::default(); memory.classes.len()];
    for words in &memory.words {
        for &class in &words.classes {
            let Part { flag, data } = &mut by_class[class];
            let widest = if words.is_flag { flag } else { data };
            *widest = (*widest).max(Some(words.level));
        }
    }
    let mut parts = vec![Part::default(); code.sites.len()];
    for (sites, of_class) in memory.classes.iter().zip(by_class) {
        for site in sites {
            let part = &mut parts[site.index()];
            part.flag = part.flag.max(of_class.flag);
            part.data = part.data.max(of_class.data);
        }
    }
    parts
}

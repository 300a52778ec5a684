//! What the recorder knows of a kernel that synchronizes, whichever way its code is instrumented.

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use scope_advice_core::model::{Op, Scope, Shape, SiteGraph, Strength};
use scope_advice_core::recording::KernelId;
use scope_advice_core::shadow::{FixedDimensions, Readers};
use scope_advice_core::trace::{Roles, TracedKernel};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

/// Queued work that may be waiting for the very thread that would wait for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blocker {
    /// A kernel that polls device memory. Mostly it waits for its own blocks, but it may wait for a later
    /// launch or copy in another stream.
    OnDevice = 1,
    /// A host function, a stream's wait, or a kernel that polls memory which the CPU may write.
    OnHost = 2,
}

/// What a kernel's earlier launches have taught.
#[derive(Default)]
pub(super) struct Learned {
    pub line_overflows: AtomicU32,
    pub word_overflows: AtomicU32,
    /// Memory that looked read-only was written.
    pub wrote_read_only: AtomicBool,
    pub readers: Readers,
    /// What the last launch touched.
    pub last_bytes: AtomicU64,
    pub names: OnceLock<TracedKernel>,
    roles: OnceLock<Roles>,
}

pub struct KernelInfo {
    pub id: KernelId,
    pub name: String,
    /// Empty if its code could not be read.
    pub graph: SiteGraph,
    pub dimensions: FixedDimensions,
    pub has_tensor_copies: bool,
    /// It has a loop that reads a flag, so it may wait for others.
    pub may_spin: bool,
    pub(super) learned: Learned,
}

impl KernelInfo {
    pub fn new(id: KernelId, name: String, graph: SiteGraph, dimensions: FixedDimensions) -> Self {
        let mut accesses = graph.sites.iter().filter_map(|site| site.op.access());
        KernelInfo {
            has_tensor_copies: accesses.any(|it| it.shape == Shape::Tensor),
            may_spin: may_spin(&graph),
            learned: Learned::default(),
            id,
            name,
            graph,
            dimensions,
        }
    }

    /// For SASS: the classes that earlier launches showed to only read, which may mark whole lines.
    pub fn line_classes(&self) -> u32 {
        self.learned.readers.classes()
    }

    pub fn roles(&self) -> &Roles {
        self.learned.roles.get_or_init(|| Roles::new(&self.graph))
    }

    /// For a launch that can signal to parties as far away as `reach`.
    pub fn blocker(&self, reach: Scope) -> Option<Blocker> {
        (self.may_spin || self.graph.sites.is_empty()).then_some(match reach {
            Scope::Sys => Blocker::OnHost,
            _ => Blocker::OnDevice,
        })
    }
}

fn may_spin(graph: &SiteGraph) -> bool {
    let edges = graph
        .iter()
        .flat_map(|(from, site)| site.next.iter().map(move |to| (from.0, to.0)));
    let flow = DiGraph::<(), ()>::from_edges(edges);
    let polls = |node: &NodeIndex| match &graph.sites[node.index()].op {
        Op::Access(it) => {
            let is_strong_read = it.kind.reads() && it.strength != Strength::Plain;
            is_strong_read && it.class.is_some() && !it.steers.is_empty()
        }
        _ => false,
    };
    kosaraju_scc(&flow).iter().any(|part| {
        (part.len() > 1 || flow.contains_edge(part[0], part[0])) && part.iter().any(polls)
    })
}

//! A kernel's site graph: its memory operations and the control flow between them.
//!
//! The graph may hold paths that no thread can take. It never lacks one that a thread can take.

use super::op::is_default;
use super::{Access, Op, Proxy, SiteId, ThreadSelection};
use crate::reachability::digraph;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use serde::{Deserialize, Deserializer, Serialize};
use std::collections::BTreeSet;
use std::sync::Arc;

/// Calls are expanded, so a callee has its own sites for each call path. A predicated instruction
/// is a branch around its site. Local, constant and parameter accesses are not sites.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SiteGraph {
    /// The first is the entry, an [`Op::Flow`].
    #[serde(deserialize_with = "with_qualifiers")]
    pub sites: Vec<Site>,
    pub class_count: u32,
    /// It was first written in format 1, which lacks what later rules need. Those rules pass it over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_format_1: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub selection: ThreadSelection,
    /// Mangled. All dynamic shared memory is one variable. `None` if shared addresses were not read, as
    /// in machine code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared_variables: Option<Vec<String>>,
}

fn with_qualifiers<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Site>, D::Error> {
    let mut sites = Vec::deserialize(input)?;
    sites.iter_mut().for_each(Site::read_qualifiers);
    Ok(sites)
}

impl SiteGraph {
    pub fn new(sites: Vec<Site>, class_count: u32) -> SiteGraph {
        SiteGraph {
            sites,
            class_count,
            ..SiteGraph::default()
        }
    }

    pub fn site(&self, id: SiteId) -> &Site {
        &self.sites[id.index()]
    }

    pub fn op(&self, id: SiteId) -> &Op {
        &self.site(id).op
    }

    pub fn access(&self, id: SiteId) -> Option<&Access> {
        self.op(id).access()
    }

    /// The branches whose direction depends on what the site reads.
    pub fn steers(&self, id: SiteId) -> &[SiteId] {
        self.access(id).map_or(&[], |it| &it.steers)
    }

    pub fn iter(&self) -> impl Iterator<Item = (SiteId, &Site)> {
        (0..).map(SiteId).zip(&self.sites)
    }

    pub fn ids(&self) -> impl Iterator<Item = SiteId> + Clone + use<> {
        (0..self.sites.len() as u32).map(SiteId)
    }

    pub fn ops(&self) -> impl Iterator<Item = &Op> {
        self.sites.iter().map(|site| &site.op)
    }

    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.ops().filter_map(Op::access)
    }

    /// The sites that have such an operation.
    pub fn those(&self, is_wanted: impl Fn(&Op) -> bool) -> impl Iterator<Item = SiteId> {
        self.ids().filter(move |&id| is_wanted(self.op(id)))
    }

    /// Whether the site can get advice, and so counts its executions. Barriers and proxy fences need
    /// their shared addresses for that.
    pub fn is_scoped(&self, id: SiteId) -> bool {
        match self.op(id) {
            Op::ProxyFence(fence) => self.shared_variables.is_some() && fence.space.is_some(),
            op @ Op::Barrier(_) => self.shared_variables.is_some() && op.as_written().is_some(),
            op => op.semantics().is_some(),
        }
    }

    pub fn scoped_sites(&self) -> impl Iterator<Item = (SiteId, &Site)> {
        self.iter().filter(|&(id, _)| self.is_scoped(id))
    }

    /// Whether there is anything to advise on, or a proxy fence could be missing. Other kernels run untouched.
    pub fn has_scoped_sites(&self) -> bool {
        self.scoped_sites().next().is_some()
            || (self.shared_variables.is_some()
                && self.accesses().any(|it| it.proxy == Proxy::Async))
    }

    /// Whether it shows all that the kernel does.
    pub fn is_understood(&self) -> bool {
        !self.sites.is_empty() && !self.ops().any(|op| matches!(op, Op::Opaque(_)))
    }

    /// For each site, the numbers of the sites that come next.
    pub fn successors(&self) -> Vec<Vec<usize>> {
        let next = |site: &Site| site.next.iter().map(|to| to.index()).collect();
        self.sites.iter().map(next).collect()
    }

    /// A node for each site, and this edge to each of its successors.
    pub fn program_order<E: Copy>(&self, edge: E) -> DiGraph<(), E> {
        digraph(&self.successors(), edge)
    }

    /// The plain global loads that decide whether a loop with a fence goes round again, as older code waits.
    pub fn plain_spins(&self) -> Vec<SiteId> {
        let mut spins = Vec::new();
        if !self.ops().any(Op::is_fence) {
            return spins;
        }
        for sites in self.loops() {
            let is_spin = |load: &Access| {
                load.class.is_some()
                    && !load.is_strong()
                    && load.steers.iter().any(|it| sites.contains(it))
            };
            if sites.iter().any(|&it| self.op(it).is_fence()) {
                spins.extend(
                    sites
                        .iter()
                        .filter(|&&it| self.access(it).is_some_and(is_spin)),
                );
            }
        }
        spins
    }

    /// The sites of each outermost loop.
    pub fn loops(&self) -> impl Iterator<Item = BTreeSet<SiteId>> {
        let flow = self.program_order(());
        let parts = kosaraju_scc(&flow).into_iter();
        let loops = parts.filter(move |it| it.len() > 1 || flow.contains_edge(it[0], it[0]));
        loops.map(|it| it.iter().map(|node| SiteId(node.index() as u32)).collect())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    pub op: Op,
    /// Program order. A site with no successor that is not an [`Op::Exit`] traps.
    pub next: Vec<SiteId>,
    pub origin: Origin,
}

impl Site {
    /// Completes the operation from its opcode. Whatever makes a site calls this.
    pub fn read_qualifiers(&mut self) {
        self.op.read_qualifiers(&self.origin.instruction);
    }
}

/// The instruction that a site comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// Innermost first, out through inlined and real calls. Empty without line information.
    pub frames: Vec<Location>,
    /// The ways in which `frames` may go on, where the line information leaves the caller in doubt.
    /// Each is innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub possible_callers: Vec<Vec<Location>>,
    /// The function that holds the instruction, mangled.
    pub function: Arc<str>,
    /// Within that function: the statement's number in PTX, or the byte offset in SASS.
    pub offset: u32,
    /// The opcode with its qualifiers, such as `fence.sc.gpu`.
    pub instruction: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Location {
    pub file: Arc<str>,
    pub line: u32,
    /// From 1; 0 if not known.
    pub column: u32,
}

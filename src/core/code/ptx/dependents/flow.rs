//! The paths through a script, and what on them may order a thread after the launch before.

use super::script::Script;
use crate::code::ptx::KernelCode;
use crate::code::ptx::dataflow::Point;
use crate::model::{Barrier, Op, Scope, SiteId};
use crate::reachability::{Edges, digraph, immediate_dominators, reachable, reversed};
use fixedbitset::FixedBitSet;
use std::collections::BTreeSet;

/// What a thread may have waited for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Waited {
    #[default]
    Nothing,
    /// It orders the thread only if other work can write it.
    Flag,
    Grid,
}

pub struct Flow {
    /// The script's nodes, and then its end.
    next: Edges,
    before: Edges,
    /// Where the paths from each node meet again, leaving out those that trap.
    pub joins: Vec<Option<usize>>,
    /// For each node.
    pub waits: Vec<Waited>,
    /// The nodes that let a dependent launch start.
    pub triggers: Vec<usize>,
    /// The nodes whose writes a fence may release to the start of a dependent launch.
    pub released: FixedBitSet,
    pub has_fence: bool,
    /// It has a loop round a plain load and a fence, as older code waits.
    pub spins_plainly: bool,
}

struct Kernel<'a> {
    code: &'a KernelCode,
    script: &'a Script,
}

impl Kernel<'_> {
    fn with_sites(&self, test: impl Fn(SiteId, &Op) -> bool) -> Vec<usize> {
        self.nodes(|point| self.code.sites(point).any(|(site, op)| test(site, op)))
    }

    fn nodes(&self, test: impl Fn(Point) -> bool) -> Vec<usize> {
        let nodes = &self.script.nodes;
        (0..nodes.len())
            .filter(|&it| test(nodes[it].point))
            .collect()
    }
}

/// With the nodes that it starts from.
fn reach(edges: &Edges, starts: &[usize]) -> FixedBitSet {
    reachable(edges, starts.to_vec(), |_, _| true)
}

/// A strong read that a thread may wait on.
fn is_flag_read(op: &Op) -> bool {
    let acquires = (op.semantics()).is_some_and(|it| it.order.acquires());
    (op.access())
        .is_some_and(|it| it.is_strong() && it.kind.reads() && (acquires || !it.steers.is_empty()))
}

impl Flow {
    pub fn new(code: &KernelCode, script: &Script) -> Flow {
        let (kernel, end) = (Kernel { code, script }, script.nodes.len());
        let mut next = Vec::from_iter((0..end).map(|node| script.successors(node).collect()));
        next.push(Vec::new());
        let before = reversed(&next);
        let triggers = kernel.nodes(|point| {
            let instruction = code.program.instruction(point);
            instruction.is_some_and(|it| &*it.opcode == "griddepcontrol.launch_dependents")
        });
        let before_start = reach(&before, &triggers);
        let mut releases = kernel.with_sites(
            |_, op| matches!(op, Op::Fence(it) if it.scope >= Scope::Gpu && it.order.releases()),
        );
        releases.retain(|&it| before_start[it]);
        let mut flow = Flow {
            joins: immediate_dominators(&digraph(&before, ()), end),
            released: reach(&before, &releases),
            next,
            before,
            waits: vec![Waited::Nothing; end],
            triggers,
            has_fence: !kernel.with_sites(|_, op| op.is_fence()).is_empty(),
            spins_plainly: false,
        };
        flow.find_waits(&kernel);
        flow
    }

    fn find_waits(&mut self, kernel: &Kernel) {
        let plain_spins = BTreeSet::from_iter(kernel.code.graph.plain_spins());
        self.spins_plainly = !plain_spins.is_empty();
        let flags = kernel.with_sites(|site, op| is_flag_read(op) || plain_spins.contains(&site));
        let waits = kernel.with_sites(|_, op| matches!(op, Op::WaitForGrid | Op::Opaque(_)));
        // One thread may wait for the grid, and then tell the others.
        let signals = kernel.with_sites(|_, op| {
            (op.access()).is_some_and(|it| it.is_strong() && it.kind.writes() && it.width.is_some())
        });
        let after_wait = self.spread(kernel, waits.clone(), Waited::Grid);
        if signals.iter().any(|&it| after_wait[it]) {
            self.spread(kernel, [&waits[..], &flags].concat(), Waited::Grid);
        }
        self.spread(kernel, flags, Waited::Flag);
    }

    /// Marks the nodes, and the barriers at which a thread may meet one that has passed them. Returns all that
    /// can follow those.
    fn spread(&mut self, kernel: &Kernel, mut nodes: Vec<usize>, waited: Waited) -> FixedBitSet {
        let of_kind = |test: &dyn Fn(&Barrier) -> bool| {
            kernel.with_sites(|_, op| matches!(op, Op::Barrier(it) if test(it)))
        };
        let of_block = |is_whole| {
            of_kind(
                &|it| matches!(*it, Barrier::Block { whole_block, .. } if whole_block == is_whole),
            )
        };
        let clusters = of_kind(&|it| matches!(it, Barrier::Cluster { .. }));
        let in_turn = [of_block(true), clusters];
        let in_any_order = [of_block(false), kernel.with_sites(|_, op| op.is_mbarrier())];
        let waiting = of_kind(&|it| match *it {
            Barrier::Block { waits, .. }
            | Barrier::Mbarrier { waits, .. }
            | Barrier::Cluster { waits, .. } => waits,
            Barrier::Warp(_) => true,
        });
        let mut after = reach(&self.next, &nodes);
        loop {
            let mut met = BTreeSet::new();
            for all in &in_any_order {
                met.extend(all.iter().filter(|_| all.iter().any(|&it| after[it])));
            }
            // All threads take these in turn, so one that leads to the late ones is an earlier turn.
            for all in &in_turn {
                let late = Vec::from_iter(all.iter().copied().filter(|&it| after[it]));
                let earlier = reach(&self.before, &late);
                met.extend(all.iter().filter(|&&it| !late.is_empty() && !earlier[it]));
            }
            met.retain(|it| !after[*it] && waiting.binary_search(it).is_ok());
            if met.is_empty() {
                break;
            }
            nodes.extend(met);
            after = reach(&self.next, &nodes);
        }
        nodes.extend(waiting.into_iter().filter(|&it| after[it]));
        (nodes.into_iter()).for_each(|it| self.waits[it] = self.waits[it].max(waited));
        after
    }
}

//! What a kernel's loops may be waiting for. It is a guess from the code, and leans towards other work.

use crate::code::ptx::dataflow::{Constant, Constants, Point};
use crate::code::ptx::kernel::KernelCode;
use crate::code::ptx::syntax::Instruction;
use crate::model::{Barrier, Op, SiteGraph, SiteId};
use std::collections::HashSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    None,
    /// For threads that already run: on shared memory, on a lock, or in a compare-and-swap that is retried.
    ForRunningThreads,
    /// For a flag in memory that the kernel also writes. Other work may be what sets it.
    ForAnyone,
    /// For a flag that the kernel does not set.
    ForOtherWork,
}

/// The furthest-reaching wait in the kernel.
pub fn wait_of(code: &KernelCode) -> Wait {
    let polls = polls(&code.graph);
    if polls.is_empty() {
        return Wait::None;
    }
    let roots = |point: Point| code.roots.reaches.get(&point).map(|reach| &reach.roots);
    let (mut polling, mut written, mut strongly_written) =
        (Vec::new(), HashSet::new(), HashSet::new());
    for &point in code.sites_at.keys() {
        for (site, op) in code.sites(point) {
            let is_poll = polls.contains(&site);
            polling.extend(is_poll.then_some(point));
            // A poll that swaps in a computed value, as when a hash table takes a key, sets the word too.
            if let Some(write) = op.access().filter(|it| it.kind.writes())
                && !(is_poll && constant_operand(code, point).is_some())
                && !only_reads(code, point)
                && let Some(roots) = roots(point)
            {
                written.extend(roots);
                strongly_written.extend(roots.iter().filter(|_| write.is_strong()));
            }
        }
    }
    let wait_at = |point: Point| {
        let (Some(roots), Some(instruction)) = (roots(point), code.program.instruction(point))
        else {
            return Wait::ForRunningThreads;
        };
        let is_among = |written: &HashSet<usize>| match roots.is_empty() {
            true => code.roots.untraced_writes,
            false => roots.iter().any(|root| written.contains(root)),
        };
        let is_swap = instruction.has_any(&["cas", "exch"]);
        // A retry loop swaps in what it has computed. A lock is taken with a constant other than zero, and released.
        let is_lock = |swapped| swapped != 0 && is_among(&strongly_written);
        match is_among(&written) {
            _ if is_swap && constant_operand(code, point).is_none_or(is_lock) => {
                Wait::ForRunningThreads
            }
            true => Wait::ForAnyone,
            false => Wait::ForOtherWork,
        }
    };
    polling.into_iter().map(wait_at).max().unwrap_or(Wait::None)
}

/// The value of the instruction's last operand, if that is a constant.
fn constant_operand(code: &KernelCode, point: Point) -> Option<u64> {
    let routine = code.program.routine(point.frame);
    let operand = code.program.instruction(point)?.operands.last()?;
    if let Some(literal) = operand.integer() {
        return Some(literal as u64);
    }
    match Constants::find(&routine.body, &routine.defined_once, &[]).of(operand)? {
        Constant::Integer { value, .. } => Some(value),
        Constant::Function(_) => None,
    }
}

/// Such as `atomicAdd(flag, 0)`.
fn only_reads(code: &KernelCode, point: Point) -> bool {
    let keeps_value = |it: &Instruction| it.name() == "atom" && it.has_any(&["add", "or"]);
    code.program.instruction(point).is_some_and(keeps_value)
        && constant_operand(code, point) == Some(0)
}

/// The reads of flags and mbarriers that are in a loop and decide a branch.
fn polls(graph: &SiteGraph) -> HashSet<SiteId> {
    let is_poll = |site: &SiteId| match graph.op(*site) {
        Op::Access(read) => read.kind.reads() && read.is_strong() && !read.steers.is_empty(),
        Op::Barrier(Barrier::Mbarrier { waits, .. }) => *waits,
        _ => false,
    };
    graph.loops().flatten().filter(is_poll).collect()
}

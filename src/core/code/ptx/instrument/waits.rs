//! What a kernel's loops may be waiting for. It is a guess from the code, and leans towards other work.

use crate::code::ptx::dataflow::{Constant, Constants, Point, constants};
use crate::code::ptx::kernel::KernelCode;
use crate::code::ptx::syntax::Instruction;
use crate::model::{Barrier, Op, SiteGraph, SiteId, Strength};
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
    let sites = || {
        (code.sites_at.iter())
            .flat_map(|(point, sites)| sites.iter().map(move |site| (*point, *site)))
    };
    let roots = |point: Point| code.reaches.get(&point).map(|reach| &reach.roots);
    let writes = |site: &SiteId| matches!(&code.graph.site(*site).op, Op::Access(access) if access.kind.writes());
    // A poll that swaps in a computed value, as when a hash table takes a key, sets the word too.
    let only_polls = |point, site| polls.contains(site) && constant_operand(code, point).is_some();
    let is_flag_write =
        |point, site| writes(site) && !only_polls(point, site) && !only_reads(code, point);
    let sites_now = Vec::from_iter(sites());
    let flag_writes = sites_now
        .iter()
        .filter(|(point, site)| is_flag_write(*point, site));
    let roots_of = |strongly: bool| {
        let counts = |site: SiteId| {
            code.graph
                .site(site)
                .op
                .access()
                .is_some_and(|it| !strongly || it.is_strong())
        };
        let writes = flag_writes.clone().filter(|(_, site)| counts(*site));
        HashSet::<usize>::from_iter(
            writes
                .filter_map(|(point, _)| roots(*point))
                .flatten()
                .copied(),
        )
    };
    let (written, strongly_written) = (roots_of(false), roots_of(true));
    let wait_at = |point: Point| {
        let (Some(roots), Some(instruction)) = (roots(point), code.program.instruction(point))
        else {
            return Wait::ForRunningThreads;
        };
        let is_among = |written: &HashSet<usize>| match roots.is_empty() {
            true => code.untraced_writes,
            false => roots.iter().any(|root| written.contains(root)),
        };
        let is_swap = instruction.has("cas") || instruction.has("exch");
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
    let waits = sites().filter(|(_, site)| polls.contains(site));
    waits
        .map(|(point, _)| wait_at(point))
        .max()
        .unwrap_or(Wait::None)
}

/// The value of the instruction's last operand, if that is a constant.
fn constant_operand(code: &KernelCode, point: Point) -> Option<u64> {
    let body = &code.program.routine(point.frame).body;
    let operand = body.instruction(point.statement)?.operands.last()?;
    if let Some(literal) = operand.integer() {
        return Some(literal as u64);
    }
    match Constants::find(body, &constants::defined_once(body), &[]).of(operand)? {
        Constant::Integer { value, .. } => Some(value),
        Constant::Function(_) => None,
    }
}

/// Such as `atomicAdd(flag, 0)`.
fn only_reads(code: &KernelCode, point: Point) -> bool {
    let keeps_value = |it: &Instruction| it.name() == "atom" && (it.has("add") || it.has("or"));
    code.program.instruction(point).is_some_and(keeps_value)
        && constant_operand(code, point) == Some(0)
}

/// The reads of flags and mbarriers that are in a loop and decide a branch.
fn polls(graph: &SiteGraph) -> HashSet<SiteId> {
    let is_poll = |site: &SiteId| match &graph.site(*site).op {
        Op::Access(read) => {
            read.kind.reads() && read.strength != Strength::Plain && !read.steers.is_empty()
        }
        Op::Barrier(Barrier::Mbarrier { waits, .. }) => *waits,
        _ => false,
    };
    graph.loops().flatten().filter(is_poll).collect()
}

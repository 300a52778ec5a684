//! Finds the branches that depend on each loaded value.

use super::dependences::{Dependences, conditions};
use super::node::{Node, Role};
use crate::code::ptx::dataflow::Traces;
use crate::code::ptx::idioms::Loads;
use crate::code::ptx::{Error, limits};
use crate::model::{Op, SiteId};

pub fn fill(
    traces: &Traces,
    dependences: &Dependences,
    loads: &Loads,
    nodes: &mut [Node],
) -> Result<(), Error> {
    let is_branch = |&index: &usize| nodes[index].op == Op::Flow && nodes[index].next.len() > 1;
    let branches = (0..nodes.len()).filter(is_branch);
    let branches = Vec::from_iter(branches.map(|index| (SiteId(index as u32), nodes[index].point)));
    let batches = branches.chunks(u64::BITS as usize);
    let mut steps = batches.len() * dependences.size();
    limits::DEPENDENCES.check(steps)?;
    for batch in batches {
        let seeds = batch.iter().enumerate().flat_map(|(bit, &(_, point))| {
            let exact = loads.of_guard.get(&point).map(|it| dependences.results(it));
            let values = exact
                .unwrap_or_else(|| conditions(traces, point))
                .into_iter();
            values.map(move |value| (value, 1 << bit))
        });
        let steered = dependences.to_sources(seeds);
        for node in nodes.iter_mut().filter(|node| node.role != Role::Echo) {
            if let Op::Access(access) = &mut node.op
                && access.kind.reads()
                && let bits @ 1.. = steered.on(dependences.receivers(node.point))
            {
                let own = (0..batch.len()).filter(|bit| bits >> bit & 1 == 1);
                access.steers.extend(own.map(|bit| batch[bit].0));
                steps += bits.count_ones() as usize;
            }
        }
        limits::DEPENDENCES.check(steps)?;
    }
    Ok(())
}

//! Finds the branches that depend on each loaded value.

use super::dependences::{Dependences, conditions};
use super::node::{Node, Role};
use crate::code::ptx::Error;
use crate::code::ptx::dataflow::Traces;
use crate::code::ptx::idioms::Loads;
use crate::model::{Op, Site, SiteId};

pub fn fill(
    traces: &Traces,
    dependences: &Dependences,
    loads: &Loads,
    nodes: &[Node],
    sites: &mut [Site],
) -> Result<(), Error> {
    let (mut branches, mut reads) = (Vec::new(), Vec::new());
    for (index, node) in nodes.iter().enumerate() {
        if node.is_branch() {
            let values = match loads.of_guard.get(&node.point) {
                Some(exact) => dependences.results(exact),
                None => conditions(traces, node.point),
            };
            branches.push((SiteId(index as u32), values));
        } else if node.role != Role::Echo && node.op.access().is_some_and(|it| it.kind.reads()) {
            reads.push((index, dependences.results(&[node.point])));
        }
    }
    dependences.relate(
        &branches,
        Dependences::to_sources,
        &reads,
        |index, branch| {
            if let Op::Access(access) = &mut sites[index].op {
                access.steers.push(branch);
            }
        },
    )
}

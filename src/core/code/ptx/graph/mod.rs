//! Builds the site graph of an expanded program, in passes over a draft.

mod addresses;
mod blocks;
mod branches;
mod control;
mod copies;
mod dependences;
mod derived;
mod node;
mod operands;
mod reaching;
mod selection;
mod seq_cst;
mod shared;
mod surplus;
mod ways;

use super::dataflow::{Point, Program, Traces};
use super::{Error, idioms, limits};
use crate::code::classes;
use crate::code::source::CallChain;
use crate::model::{CodeKind, Op, Origin, Site, SiteGraph, SiteId};
use node::{Node, Role};
use std::collections::HashMap;
use std::sync::Arc;

pub use control::straight_on;
pub use ways::Branches;

/// The sites of each instruction where it is executed.
pub type SitesAt = HashMap<Point, Vec<SiteId>>;

pub fn build(traces: &Traces) -> Result<(SiteGraph, SitesAt, Branches), Error> {
    let mut nodes = control::without_trivial_flow(control::draft(traces));
    limits::SITES.check(nodes.len())?;
    check_frames(traces.program, &nodes)?;
    let class_count = assign_classes(traces, &mut nodes);
    let shared_variables = shared::fill(traces, &mut nodes);
    copies::echo_at_waits(traces.program, &mut nodes)?;
    let mut nodes = control::without_trivial_flow(nodes);
    check_frames(traces.program, &nodes)?;
    let blocks = Vec::from_iter(traces.program.routines.iter().map(blocks::Blocks::new));
    surplus::fill(traces, &blocks, &mut nodes);

    let mut sites_at = SitesAt::new();
    let mut sites = Vec::with_capacity(nodes.len());
    for (id, node) in (0..).map(SiteId).zip(&nodes) {
        if node.op != Op::Flow && node.role != Role::Echo {
            sites_at.entry(node.point).or_default().push(id);
        }
        sites.push(site(traces, node));
    }
    sites.iter_mut().for_each(Site::read_qualifiers);
    operands::fill(traces, &nodes, &mut sites);
    let loads = idioms::fill(traces, &sites_at, &mut sites).unwrap_or_default();
    let dependences = dependences::Dependences::new(traces, &blocks);
    branches::fill(traces, &dependences, &loads, &nodes, &mut sites)?;
    addresses::fill(traces, &dependences, &loads, &nodes, &mut sites)?;
    seq_cst::place_accesses(&mut sites);
    let mut graph = SiteGraph::new(sites, class_count);
    let ways = ways::find(traces, &nodes);
    graph.selection = selection::find(traces, &dependences, &nodes, &ways);
    graph.shared_variables = Some(shared_variables);
    Ok((graph, sites_at, ways))
}

fn assign_classes(traces: &Traces, nodes: &mut [Node]) -> u32 {
    let mut sites = Vec::from_iter(nodes.iter().map(|node| site(traces, node)));
    let count = classes::assign(&mut sites, CodeKind::Ptx, |index| nodes[index].role);
    (nodes.iter_mut().zip(sites)).for_each(|(node, site)| node.op = site.op);
    count
}

fn check_frames(program: &Program, nodes: &[Node]) -> Result<(), Error> {
    let steps = nodes.iter().flat_map(|node| program.call_path(node.point));
    let depth = |step: Point| {
        let position = program.instruction(step).and_then(|own| own.position);
        program.body(step.frame).positions.size(position)
    };
    limits::FRAMES.check(steps.map(depth).sum())
}

fn site(traces: &Traces, node: &Node) -> Site {
    let (module, program, point) = (traces.module, traces.program, node.point);
    let chains = program.call_path(point).map(|step| {
        let position = program.instruction(step).and_then(|own| own.position);
        program.body(step.frame).positions.chain(position)
    });
    let chain = CallChain::join(chains);
    let opcode = program.instruction(point).map(|it| Arc::clone(&it.opcode));
    let origin = Origin {
        frames: chain.frames,
        possible_callers: chain.possible_callers,
        function: Arc::clone(&module.functions[program.routine(point.frame).function].name),
        offset: point.statement as u32,
        instruction: opcode.unwrap_or_default(),
    };
    Site {
        op: node.op.clone(),
        next: node.next.iter().map(|&next| SiteId(next as u32)).collect(),
        origin,
    }
}

//! Finds the branches that each loaded value steers: through registers and calls, and through a
//! shared or local variable that it is stored in. Values are not followed through global memory.

use super::{Node, Role};
use crate::model::{Op, SiteId};
use crate::ptx::declaration::StateSpace;
use crate::ptx::def_use;
use crate::ptx::effect::{Step, Touch};
use crate::ptx::program::Point;
use crate::ptx::tracing::Traces;
use crate::ptx::value::Base;
use crate::ptx::{Error, limits};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use std::collections::HashMap;

pub fn fill(traces: &Traces, nodes: &mut [Node]) -> Result<(), Error> {
    let is_branch = |&index: &usize| nodes[index].op == Op::Flow && nodes[index].next.len() > 1;
    let branches = Vec::from_iter((0..nodes.len()).filter(is_branch));
    let sources = Sources::new(traces);
    let reads = |node: &Node| matches!(&node.op, Op::Access(access) if access.kind.reads());
    let loads = nodes.iter().enumerate();
    let loads = loads.filter(|(_, node)| node.role == Role::Ordinary && reads(node));
    let loads = Vec::from_iter(
        loads.filter_map(|(index, node)| Some((index, *sources.at.get(&node.point)?))),
    );
    let batches = branches.chunks(u64::BITS as usize);
    let mut steps = batches.len() * (sources.edges.len() + sources.component.len());
    limits::DEPENDENCES.check(steps)?;
    for batch in batches {
        // For each component, a bit for each branch of the batch that it steers.
        let mut steered = vec![0u64; sources.component.len()];
        for (bit, &branch) in batch.iter().enumerate() {
            for value in conditions(traces, nodes[branch].point) {
                steered[sources.component[value]] |= 1 << bit;
            }
        }
        for &(user, source) in &sources.edges {
            steered[source] |= steered[user];
        }
        for &(load, vertex) in &loads {
            let bits = steered[sources.component[vertex]];
            if let Op::Access(access) = &mut nodes[load].op
                && bits != 0
            {
                let own = (0..batch.len()).filter(|bit| bits >> bit & 1 == 1);
                access
                    .steers
                    .extend(own.map(|bit| SiteId(batch[bit] as u32)));
                steps += bits.count_ones() as usize;
            }
        }
        limits::DEPENDENCES.check(steps)?;
    }
    Ok(())
}

/// What each value is made from. The vertices are the values, the definitions and the variables.
struct Sources {
    /// For each vertex, its strongly connected component. Users have lower numbers than their sources.
    component: Vec<usize>,
    /// Between components, from a user to a source, sorted.
    edges: Vec<(usize, usize)>,
    /// The vertex of each instruction's definition.
    at: HashMap<Point, usize>,
}

impl Sources {
    fn new(traces: &Traces) -> Sources {
        let def_use = &traces.def_use;
        let first_variable = def_use.writers.len() + def_use.definitions.len();
        let mut variable_numbers = HashMap::new();
        let mut vertex_of = |variable: Base| {
            let next = first_variable + variable_numbers.len();
            *variable_numbers.entry(variable).or_insert(next)
        };
        let (mut edges, mut at) = (Vec::new(), HashMap::new());
        for (vertex, definition) in (def_use.writers.len()..).zip(&def_use.definitions) {
            edges.extend(definition.targets.iter().map(|&target| (target, vertex)));
            edges.extend(definition.sources.iter().map(|&source| (vertex, source)));
            if traces.program.steps(definition.point).is_empty() {
                continue;
            }
            at.insert(definition.point, vertex);
            let read = variables(traces, definition.point, |touch| touch.kind.reads());
            edges.extend(read.into_iter().map(|own| (vertex, vertex_of(own))));
        }
        for (point, instruction) in traces.program.live() {
            for variable in variables(traces, point, |touch| touch.kind.writes()) {
                let operands = instruction.operands.iter();
                let stored = operands
                    .skip_while(|own| !own.text.starts_with('['))
                    .skip(1);
                let values = stored.flat_map(|own| def_use.nodes(point.frame, &own.symbols));
                let variable = vertex_of(variable);
                edges.extend(values.map(|value| (variable, value)));
            }
        }

        let count = first_variable + variable_numbers.len();
        let mut graph = DiGraph::<(), ()>::with_capacity(count, edges.len());
        (0..count).for_each(|_| _ = graph.add_node(()));
        let index = |&(user, source)| (NodeIndex::new(user), NodeIndex::new(source));
        graph.extend_with_edges(edges.iter().map(index));
        let mut component = vec![0; count];
        for (number, members) in kosaraju_scc(&graph).iter().rev().enumerate() {
            members
                .iter()
                .for_each(|own| component[own.index()] = number);
        }
        for (user, source) in &mut edges {
            (*user, *source) = (component[*user], component[*source]);
        }
        edges.sort_unstable();
        Sources {
            component,
            edges,
            at,
        }
    }
}

/// The values that decide which way a branch goes.
fn conditions(traces: &Traces, point: Point) -> Vec<def_use::Node> {
    let Some(instruction) = traces.program.instruction(point) else {
        return Vec::new();
    };
    let guard = instruction.guard.iter().map(|guard| &guard.predicate);
    let index = instruction
        .operands
        .first()
        .filter(|_| instruction.name() == "brx");
    (guard.chain(index))
        .flat_map(|operand| traces.def_use.nodes(point.frame, &operand.symbols))
        .collect()
}

/// The shared and local variables that an instruction's chosen accesses are traced to. A generic
/// address that was itself read from memory, as `-G` code has many, may be that of any variable.
fn variables(traces: &Traces, point: Point, is_chosen: impl Fn(&Touch) -> bool) -> Vec<Base> {
    let is_own = |base: &&Base| match base {
        Base::Variable(..) => true,
        Base::ModuleVariable(index) => {
            traces.module.variables[*index].declaration.space == StateSpace::Shared
        }
        _ => false,
    };
    let mut found = Vec::new();
    for step in traces.program.steps(point) {
        if let Step::Touch(touch) = step
            && is_chosen(touch)
        {
            let bases = traces.operand(point, touch.address).bases();
            found.extend(bases.iter().filter(is_own));
            let is_untraced = touch.space.is_none() && bases.contains(&Base::Untraced);
            if is_untraced || (touch.kind.reads() && !found.is_empty()) {
                found.push(Base::Untraced);
            }
        }
    }
    found
}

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
use std::collections::{HashMap, HashSet};

pub fn fill(traces: &Traces, nodes: &mut [Node]) -> Result<(), Error> {
    let mut loads = HashMap::new();
    for (index, node) in nodes.iter().enumerate() {
        if node.role == Role::Ordinary
            && matches!(&node.op, Op::Access(access) if access.kind.reads())
        {
            loads.insert(node.point, index);
        }
    }
    let stored = stored_values(traces);
    let def_use = &traces.def_use;
    let mut seen_from = vec![usize::MAX; def_use.definitions.len()];
    let mut steps = 0;
    for branch in 0..nodes.len() {
        if nodes[branch].op != Op::Flow || nodes[branch].next.len() < 2 {
            continue;
        }
        let mut pending = conditions(traces, nodes[branch].point);
        let mut variables_seen = HashSet::new();
        while let Some(value) = pending.pop() {
            steps += 1 + def_use.writers[value].len();
            for &writer in &def_use.writers[value] {
                if std::mem::replace(&mut seen_from[writer], branch) == branch {
                    continue;
                }
                let definition = &def_use.definitions[writer];
                pending.extend(&definition.sources);
                if let Some(Op::Access(load)) = loads
                    .get(&definition.point)
                    .map(|&load| &mut nodes[load].op)
                {
                    load.steers.push(SiteId(branch as u32));
                }
                for variable in variables(traces, definition.point, |touch| touch.kind.reads()) {
                    if variables_seen.insert(variable) {
                        pending.extend(stored.get(&variable).into_iter().flatten());
                    }
                }
            }
        }
        limits::DEPENDENCES.check(steps)?;
    }
    Ok(())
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

/// For each shared or local variable, the values that may be stored in it.
fn stored_values(traces: &Traces) -> HashMap<Base, Vec<def_use::Node>> {
    let mut stored: HashMap<Base, Vec<def_use::Node>> = HashMap::new();
    for (point, instruction) in traces.program.live() {
        for variable in variables(traces, point, |touch| touch.kind.writes()) {
            let after_address = instruction
                .operands
                .iter()
                .skip_while(|own| !own.text.starts_with('['))
                .skip(1);
            let values =
                after_address.flat_map(|own| traces.def_use.nodes(point.frame, &own.symbols));
            stored.entry(variable).or_default().extend(values);
        }
    }
    stored
}

/// The shared and local variables that an instruction's chosen accesses are traced to.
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
            found.extend(
                traces
                    .operand(point, touch.address)
                    .bases()
                    .iter()
                    .filter(is_own),
            );
        }
    }
    found
}

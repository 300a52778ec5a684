//! The constants that strong writes take. What is not certain is left unknown.

use super::node::Node;
use crate::code::ptx::dataflow::{Point, Traces};
use crate::code::ptx::syntax::{Operand, SymbolKind};
use crate::model::{Access, AtomicOp, Op, Operands, Shape, Site};

/// How many instructions back a constant is followed.
const MOST_DEPTH: u32 = 6;

/// The sites have their qualifiers.
pub fn fill(traces: &Traces, nodes: &[Node], sites: &mut [Site]) {
    for (node, site) in nodes.iter().zip(sites) {
        if let Op::Access(access) = &mut site.op {
            access.operands = constants(traces, node.point, access).unwrap_or_default();
        }
    }
}

fn constants(traces: &Traces, point: Point, access: &Access) -> Option<Operands> {
    let is_scalar = access.shape == Shape::Scalar && !access.asynchronous;
    (is_scalar && access.is_strong() && access.kind.writes()).then_some(())?;
    let instruction = traces.program.instruction(point)?;
    let (name, bits) = instruction.last_type()?;
    (bits <= 64 && !name.contains('f')).then_some(())?;
    let first = usize::from(access.kind.reads()) + 1;
    let constant = |index: usize| {
        let operand = instruction.operands.get(index)?;
        let value = exact(traces, point.frame, operand, MOST_DEPTH)?;
        Some(value as u64 & (u64::MAX >> (64 - bits)))
    };
    let compares = access.operation == Some(AtomicOp::Cas);
    Some(Operands {
        value: constant(first + usize::from(compares)),
        expected: constant(first).filter(|_| compares),
    })
}

/// The number that an operand is on every path.
fn exact(traces: &Traces, frame: usize, operand: &Operand, depth: u32) -> Option<i64> {
    let Some(symbol) = operand.as_symbol() else {
        return operand.integer();
    };
    let kind = traces.program.body(frame).symbols[symbol].kind;
    matches!(kind, SymbolKind::Register { .. }).then_some(())?;
    let (frame, instruction) = traces.only_integer_write(traces.def_use.node(frame, symbol))?;
    let input = |operand| exact(traces, frame, operand, depth.checked_sub(1)?);
    match (instruction.name(), &instruction.operands[..]) {
        ("mov", [_, source]) => input(source),
        ("add", [_, left, right]) => Some(input(left)?.wrapping_add(input(right)?)),
        _ => None,
    }
}

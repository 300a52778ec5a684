//! Finds what a load may read that the source does not: the compiler widens loads, and makes them
//! ahead of their condition. Naming too much only hides a race.

use super::blocks::Blocks;
use super::node::Node;
use crate::code::ptx::dataflow::{Base, Point, Traces, def_use};
use crate::model::{AccessKind, Op, Strength};

/// The compiler speculates only a few instructions with a load.
const MOST_SPECULATED: usize = 4;

struct Uses<'a> {
    traces: &'a Traces<'a>,
    blocks: &'a [Blocks],
    /// For each value, the instructions that read it.
    readers: Vec<Vec<Point>>,
}

pub fn fill(traces: &Traces, blocks: &[Blocks], nodes: &mut [Node]) {
    let mut readers = vec![Vec::new(); traces.def_use.writers.len()];
    for (point, instruction) in traces.program.live() {
        for symbol in instruction.sources() {
            readers[traces.def_use.node(point.frame, symbol)].push(point);
        }
    }
    let uses = Uses {
        traces,
        blocks,
        readers,
    };
    for node in nodes {
        if let Op::Access(access) = &mut node.op
            && (access.kind, access.strength) == (AccessKind::Load, Strength::Plain)
            && let Some(width) = access.width.filter(|_| access.class.is_some())
        {
            access.surplus_words = uses.surplus_words(node.point, width).unwrap_or(0);
        }
    }
}

impl Uses<'_> {
    fn surplus_words(&self, load: Point, width: u32) -> Option<u8> {
        let elements = (self.traces.program.instruction(load)?.destination()?).elements();
        // Only an address that is sure to be valid is loaded from ahead of a branch.
        let bases = self.traces.operand(load, 1).bases();
        let is_variable = matches!(bases[..], [Base::ModuleVariable(_)]);
        let bytes = width as usize / elements.len().max(1);
        let mut mask = 0;
        for (index, element) in elements.iter().enumerate() {
            let values = self.traces.def_use.nodes(load.frame, &element.symbols);
            let is_optional = |&value: &def_use::Node| {
                let mut readers = self.readers[value].iter();
                readers.all(|&reader| {
                    (is_variable && self.has_own_condition(reader, load))
                        || self.may_drop(reader, value, MOST_SPECULATED)
                })
            };
            if (elements.len() > 1 && element.text == "_") || values.iter().all(is_optional) {
                let words = index * bytes / 4..((index + 1) * bytes).div_ceil(4).min(8);
                words.for_each(|word| mask |= 1 << word);
            }
        }
        Some(mask)
    }

    /// Whether a branch decides on the reader that does not decide on the load.
    fn has_own_condition(&self, reader: Point, load: Point) -> bool {
        let blocks = &self.blocks[self.traces.program.frames[load.frame].routine];
        let branches = |point: Point| blocks.branches_to(blocks.of(point.statement));
        let is_ahead = |branch: &usize| (load.statement..reader.statement).contains(branch);
        let mut own = branches(reader).filter(is_ahead);
        own.any(|branch| branches(load).all(|other| other != branch))
    }

    /// Whether the reader only selects the value, or computes with it what is only selected.
    fn may_drop(&self, reader: Point, value: def_use::Node, depth: usize) -> bool {
        let (def_use, program) = (&self.traces.def_use, self.traces.program);
        let Some(instruction) = program.instruction(reader) else {
            return false;
        };
        if instruction.name() == "selp" {
            let predicate = instruction.operands.last().map(|it| &it.symbols[..]);
            return !(def_use.nodes(reader.frame, predicate.unwrap_or_default())).contains(&value);
        }
        let only_computes =
            program.effect(reader).steps().is_empty() && instruction.name() != "call";
        let results = def_use.nodes(reader.frame, instruction.targets());
        let is_dropped = |&result: &def_use::Node| {
            let readers = &self.readers[result];
            !readers.is_empty() && (readers.iter()).all(|&it| self.may_drop(it, result, depth - 1))
        };
        only_computes && depth > 0 && !results.is_empty() && results.iter().all(is_dropped)
    }
}

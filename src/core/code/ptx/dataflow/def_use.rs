//! Which values feed which, through registers, arguments and results, in any order of statements.

use super::program::{self, Callee, Point, Program};
use crate::code::ptx::isa::Effect;
use crate::code::ptx::syntax::{Operand, SymbolId};

/// One symbol in one frame.
pub type Node = usize;
/// Most such lists are too short to be worth an allocation each.
pub type Few = smallvec::SmallVec<[usize; 2]>;

pub struct Definition {
    pub point: Point,
    /// It passes an argument or a result of the call at `point`.
    pub is_binding: bool,
    pub targets: Few,
    pub sources: Few,
}

pub struct DefUse {
    /// For each frame.
    first_node: Vec<Node>,
    pub definitions: Vec<Definition>,
    /// For each node, the definitions that write it.
    pub writers: Vec<Few>,
    pub readers: Vec<Few>,
}

impl DefUse {
    pub fn new(program: &Program) -> DefUse {
        let mut first_node = Vec::new();
        let mut count = 0;
        for frame in 0..program.frames.len() {
            first_node.push(count);
            count += program.routine(frame).body.symbols.len();
        }
        let mut graph = DefUse {
            first_node,
            definitions: Vec::new(),
            writers: vec![Few::new(); count],
            readers: vec![Few::new(); count],
        };
        for (point, instruction) in program.live() {
            let own = |symbols: &[SymbolId]| graph.nodes(point.frame, symbols);
            let mut bindings = Vec::new();
            if let Some(&Callee::Frame(callee)) =
                program.frames[point.frame].callees.get(&point.statement)
            {
                let body = &program.routine(callee).body;
                for ((parameter, _), argument) in
                    body.parameters.iter().zip(program::arguments(instruction))
                {
                    bindings.push((graph.nodes(callee, &[*parameter]), own(&argument.symbols)));
                }
                let slots = instruction
                    .destination()
                    .map(Operand::elements)
                    .unwrap_or_default();
                for (result, slot) in body.results.iter().zip(slots) {
                    bindings.push((own(&slot.symbols), graph.nodes(callee, &[*result])));
                }
            } else if let Some(destination) = instruction.destination() {
                let sources = Vec::from_iter(instruction.sources());
                graph.add(point, false, own(&destination.symbols), own(&sources));
            }
            for (targets, sources) in bindings {
                graph.add(point, true, targets, sources);
            }
        }
        graph
    }

    fn add(&mut self, point: Point, is_binding: bool, targets: Few, sources: Few) {
        let index = self.definitions.len();
        targets
            .iter()
            .for_each(|&node| self.writers[node].push(index));
        sources
            .iter()
            .for_each(|&node| self.readers[node].push(index));
        self.definitions.push(Definition {
            point,
            is_binding,
            targets,
            sources,
        });
    }

    pub fn node(&self, frame: usize, symbol: SymbolId) -> Node {
        self.first_node[frame] + symbol
    }

    pub fn nodes(&self, frame: usize, symbols: &[SymbolId]) -> Few {
        symbols
            .iter()
            .map(|&symbol| self.node(frame, symbol))
            .collect()
    }

    /// For each node: whether its value can reach an instruction that does more than compute.
    pub fn used(&self, program: &Program) -> Vec<bool> {
        let mut pending = Vec::new();
        for (point, instruction) in program.live() {
            let node = |symbol| self.node(point.frame, symbol);
            match program.effect(point) {
                // The bindings carry the arguments.
                Effect::Call { .. } => {
                    let guard = instruction
                        .guard
                        .iter()
                        .flat_map(|guard| &guard.predicate.symbols);
                    pending.extend(guard.copied().map(node));
                }
                // The carry flag is a result that no operand names.
                Effect::Steps(steps)
                    if steps.is_empty()
                        && instruction.destination().is_some()
                        && instruction.name() != "call"
                        && !instruction.has("cc") => {}
                _ => pending.extend(instruction.sources().map(node)),
            }
        }
        let mut used = vec![false; self.writers.len()];
        let mut followed = vec![false; self.definitions.len()];
        while let Some(node) = pending.pop() {
            if std::mem::replace(&mut used[node], true) {
                continue;
            }
            for &writer in &self.writers[node] {
                if !std::mem::replace(&mut followed[writer], true) {
                    pending.extend(&self.definitions[writer].sources);
                }
            }
        }
        used
    }
}

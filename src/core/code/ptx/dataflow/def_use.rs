//! Which values feed which, through registers, arguments and results, in any order of statements.

use super::program::{self, Point, Program};
use crate::code::ptx::isa::Effect;
use crate::code::ptx::syntax::{Instruction, Operand, SymbolId};

/// One symbol in one frame.
pub type Node = usize;
/// Most such lists are too short to be worth an allocation each.
pub type Few = smallvec::SmallVec<[usize; 2]>;

pub struct Definition<'a> {
    pub point: Point,
    pub instruction: &'a Instruction,
    /// It passes an argument or a result of the call at `point`.
    pub is_binding: bool,
    pub targets: Few,
    pub sources: Few,
}

pub struct DefUse<'a> {
    /// For each frame.
    first_node: Vec<Node>,
    pub definitions: Vec<Definition<'a>>,
    /// For each node, the definitions that write it.
    pub writers: Vec<Few>,
    pub readers: Vec<Few>,
}

impl<'a> DefUse<'a> {
    pub fn new(program: &'a Program) -> DefUse<'a> {
        let mut first_node = Vec::new();
        let mut count = 0;
        for frame in 0..program.frames.len() {
            first_node.push(count);
            count += program.body(frame).symbols.len();
        }
        let mut graph = DefUse {
            first_node,
            definitions: Vec::new(),
            writers: vec![Few::new(); count],
            readers: vec![Few::new(); count],
        };
        graph.definitions = graph.find_definitions(program);
        for (index, definition) in graph.definitions.iter().enumerate() {
            (definition.targets.iter()).for_each(|&node| graph.writers[node].push(index));
            (definition.sources.iter()).for_each(|&node| graph.readers[node].push(index));
        }
        graph
    }

    fn find_definitions(&self, program: &'a Program) -> Vec<Definition<'a>> {
        let mut found = Vec::new();
        for (point, instruction) in program.live() {
            let own = |symbols: &[SymbolId]| self.nodes(point.frame, symbols);
            let mut add = |is_binding, targets, sources| {
                found.push(Definition {
                    point,
                    instruction,
                    is_binding,
                    targets,
                    sources,
                })
            };
            if let Some(callee) = program.called_frame(point) {
                let body = program.body(callee);
                let inner = |symbol| self.nodes(callee, &[symbol]);
                let arguments = program::arguments(instruction);
                for (parameter, argument) in body.parameters.iter().zip(arguments) {
                    add(true, inner(*parameter), own(&argument.symbols));
                }
                let slots = instruction.destination().map(Operand::elements);
                for (result, slot) in body.results.iter().zip(slots.unwrap_or_default()) {
                    add(true, own(&slot.symbols), inner(*result));
                }
            } else if let Some(destination) = instruction.destination() {
                let sources = Vec::from_iter(instruction.sources());
                add(false, own(&destination.symbols), own(&sources));
            }
        }
        found
    }

    pub fn node(&self, frame: usize, symbol: SymbolId) -> Node {
        self.first_node[frame] + symbol
    }

    pub fn nodes(&self, frame: usize, symbols: &[SymbolId]) -> Few {
        symbols.iter().map(|&it| self.node(frame, it)).collect()
    }

    /// For each node: whether its value can reach an instruction that does more than compute.
    pub fn used(&self, program: &Program) -> Vec<bool> {
        let mut pending = Vec::new();
        for (point, instruction) in program.live() {
            let node = |symbol| self.node(point.frame, symbol);
            match program.effect(point) {
                // The bindings carry the arguments.
                Effect::Call { .. } => {
                    let guard = instruction.predicate().into_iter();
                    pending.extend(guard.flat_map(|it| self.nodes(point.frame, &it.symbols)));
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

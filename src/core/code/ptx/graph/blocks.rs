//! A routine's basic blocks, and the branches that decide whether each runs.

use crate::code::ptx::dataflow::Routine;
use crate::code::ptx::isa::Effect;
use crate::control_dependence;

pub struct Blocks {
    /// For each statement.
    block_of: Vec<usize>,
    /// For each block.
    last_statement: Vec<usize>,
    controllers: Vec<Vec<usize>>,
}

impl Blocks {
    pub fn new(routine: &Routine) -> Blocks {
        let (effects, is_target) = (&routine.effects, &routine.body.is_target);
        let (mut block_of, mut last_statement) = (Vec::new(), Vec::new());
        for (at, effect) in effects.iter().enumerate() {
            block_of.push(last_statement.len());
            if !effect.goes_on() || is_target.get(at + 1) != Some(&false) {
                last_statement.push(at);
            }
        }
        let end = last_statement.len();
        let ways = last_statement.iter().enumerate().map(|(block, &at)| {
            let is_guarded = (routine.body.instruction(at)).is_some_and(|it| it.guard.is_some());
            let mut ways = match &effects[at] {
                Effect::Branch(targets) => targets.iter().map(|&to| block_of[to]).collect(),
                Effect::Return | Effect::Exit => vec![end],
                _ => Vec::new(),
            };
            ways.extend((effects[at].goes_on() || is_guarded).then_some(block + 1));
            ways
        });
        let next = Vec::from_iter(ways.chain([Vec::new()]));
        Blocks {
            controllers: control_dependence::controllers(&next, |block| block == end),
            block_of,
            last_statement,
        }
    }

    pub fn count(&self) -> usize {
        self.last_statement.len()
    }

    pub fn of(&self, statement: usize) -> usize {
        self.block_of[statement]
    }

    /// The statements that directly decide whether the block runs.
    pub fn branches_to(&self, block: usize) -> impl Iterator<Item = usize> {
        (self.controllers[block].iter()).map(|&other| self.last_statement[other])
    }
}

//! The basic blocks of a kernel with its calls expanded. A predicated instruction has one of its own.

use crate::code::ptx::dataflow::def_use::Node;
use crate::code::ptx::dataflow::{Point, Reach, Traces, arguments};
use crate::code::ptx::isa::Effect;
use crate::code::ptx::syntax::{Guard, Instruction};
use std::collections::HashMap;

pub enum Step<'a> {
    Run(Point, &'a Instruction),
    /// Passes an argument or a result.
    Copy {
        to: Node,
        from: Option<Node>,
    },
}

#[derive(Default)]
pub struct Block<'a> {
    pub steps: Vec<Step<'a>>,
    /// The instruction whose guard, if true, leads to the first of `next`.
    pub guarded: Option<(Point, &'a Guard)>,
    pub next: Vec<usize>,
    pub exits: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Label(Point),
    End(usize),
}

struct Builder<'a> {
    traces: &'a Traces<'a>,
    blocks: Vec<Block<'a>>,
    places: HashMap<Place, usize>,
    current: usize,
}

/// The first is the entry. The program must not be recursive.
pub fn of<'a>(traces: &'a Traces) -> Vec<Block<'a>> {
    let mut builder = Builder {
        traces,
        blocks: vec![Block::default()],
        places: HashMap::new(),
        current: 0,
    };
    builder.add_frame(0);
    builder.blocks[builder.current].exits = true;
    builder.blocks
}

impl<'a> Builder<'a> {
    fn add(&mut self, step: Step<'a>) {
        self.blocks[self.current].steps.push(step);
    }

    fn fresh(&mut self) -> usize {
        self.blocks.push(Block::default());
        self.blocks.len() - 1
    }

    fn at(&mut self, place: Place) -> usize {
        if !self.places.contains_key(&place) {
            let block = self.fresh();
            self.places.insert(place, block);
        }
        self.places[&place]
    }

    fn go_on_in(&mut self, block: usize) {
        self.blocks[self.current].next.push(block);
        self.current = block;
    }

    fn leave_for(&mut self, places: impl IntoIterator<Item = Place>) {
        self.blocks[self.current].next = places.into_iter().map(|it| self.at(it)).collect();
        self.current = self.fresh();
    }

    fn add_frame(&mut self, frame: usize) {
        let program = self.traces.program;
        for (statement, &reach) in program.frames[frame].reach.iter().enumerate() {
            let point = Point { frame, statement };
            if program.body(frame).is_target[statement] {
                let label = self.at(Place::Label(point));
                self.go_on_in(label);
            } else if let Some(instruction) = program.instruction(point).filter(|_| reach.runs()) {
                match &instruction.guard {
                    Some(guard) if reach == Reach::Guarded => {
                        let (before, taken, join) = (self.current, self.fresh(), self.fresh());
                        self.blocks[before].guarded = Some((point, guard));
                        self.blocks[before].next = vec![taken, join];
                        self.current = taken;
                        self.add_instruction(point, instruction);
                        self.go_on_in(join);
                    }
                    _ => self.add_instruction(point, instruction),
                }
            }
        }
        let end = self.at(Place::End(frame));
        self.go_on_in(end);
    }

    fn add_instruction(&mut self, point: Point, instruction: &'a Instruction) {
        let (program, frame) = (self.traces.program, point.frame);
        match (program.effect(point), program.called_frame(point)) {
            (_, Some(callee)) => self.add_call(instruction, frame, callee),
            (Effect::Branch(targets), _) => {
                // A jump by an index is not followed, and so counts as an effect.
                let by_index = (targets.len() > 1).then_some(Step::Run(point, instruction));
                self.blocks[self.current].steps.extend(by_index);
                let label = |&statement| Place::Label(Point { frame, statement });
                self.leave_for(targets.iter().map(label));
            }
            (Effect::Return, _) => self.leave_for([Place::End(frame)]),
            (Effect::Exit, _) => self.leave_for([Place::End(0)]),
            (Effect::Trap, _) => self.leave_for([]),
            _ => self.add(Step::Run(point, instruction)),
        }
    }

    fn add_call(&mut self, call: &Instruction, caller: usize, callee: usize) {
        let traces = self.traces;
        let body = traces.program.body(callee);
        let node = |frame, symbol| traces.def_use.node(frame, symbol);
        for (&parameter, argument) in body.parameters.iter().zip(arguments(call)) {
            self.add(Step::Copy {
                to: node(callee, parameter),
                from: argument.as_symbol().map(|symbol| node(caller, symbol)),
            });
        }
        self.add_frame(callee);
        for (&result, &slot) in body.results.iter().zip(call.targets()) {
            self.add(Step::Copy {
                to: node(caller, slot),
                from: Some(node(callee, result)),
            });
        }
    }
}

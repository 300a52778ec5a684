//! The basic blocks of a kernel with its calls expanded. A predicated instruction has one of its own.

use crate::code::ptx::dataflow::def_use::Node;
use crate::code::ptx::dataflow::{Callee, Point, Reach, Traces};
use crate::code::ptx::isa::Effect;
use std::collections::HashMap;

pub enum Step {
    Run(Point),
    /// Passes an argument or a result.
    Copy {
        to: Node,
        from: Option<Node>,
    },
}

#[derive(Default)]
pub struct Block {
    pub steps: Vec<Step>,
    /// The instruction whose guard, if true, leads to the first of `next`.
    pub guarded: Option<Point>,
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
    blocks: Vec<Block>,
    places: HashMap<Place, usize>,
    current: usize,
}

/// The first is the entry. The program must not be recursive.
pub fn of(traces: &Traces) -> Vec<Block> {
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

impl Builder<'_> {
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
            if program.routine(frame).body.is_target[statement] {
                let label = self.at(Place::Label(point));
                self.go_on_in(label);
            } else if reach == Reach::Guarded {
                let (before, taken, join) = (self.current, self.fresh(), self.fresh());
                self.blocks[before].guarded = Some(point);
                self.blocks[before].next = vec![taken, join];
                self.current = taken;
                self.add_instruction(point);
                self.go_on_in(join);
            } else if reach.runs() && program.instruction(point).is_some() {
                self.add_instruction(point);
            }
        }
        let end = self.at(Place::End(frame));
        self.go_on_in(end);
    }

    fn add_instruction(&mut self, point: Point) {
        let (program, frame) = (self.traces.program, point.frame);
        match (
            program.effect(point),
            program.frames[frame].callees.get(&point.statement),
        ) {
            (_, Some(&Callee::Frame(callee))) => self.add_call(point, callee),
            (Effect::Branch(targets), _) => {
                // A jump by an index is not followed, and so counts as an effect.
                let by_index = (targets.len() > 1).then_some(Step::Run(point));
                self.blocks[self.current].steps.extend(by_index);
                let label = |&statement| Place::Label(Point { frame, statement });
                self.leave_for(targets.iter().map(label));
            }
            (Effect::Return, _) => self.leave_for([Place::End(frame)]),
            (Effect::Exit, _) => self.leave_for([Place::End(0)]),
            (Effect::Trap, _) => self.leave_for([]),
            _ => self.blocks[self.current].steps.push(Step::Run(point)),
        }
    }

    fn add_call(&mut self, point: Point, callee: usize) {
        let (traces, caller) = (self.traces, point.frame);
        let Some(call) = traces.program.instruction(point) else {
            return;
        };
        let body = &traces.program.routine(callee).body;
        let node = |frame, symbol| traces.def_use.node(frame, symbol);
        let arguments = crate::code::ptx::dataflow::arguments(call);
        for ((parameter, _), argument) in body.parameters.iter().zip(arguments) {
            let (to, from) = (node(callee, *parameter), argument.as_symbol());
            let from = from.map(|symbol| node(caller, symbol));
            self.blocks[self.current]
                .steps
                .push(Step::Copy { to, from });
        }
        self.add_frame(callee);
        let slots = call.destination().map(|it| it.symbols.clone());
        for (&result, slot) in body.results.iter().zip(slots.unwrap_or_default()) {
            let (to, from) = (node(caller, slot), Some(node(callee, result)));
            self.blocks[self.current]
                .steps
                .push(Step::Copy { to, from });
        }
    }
}

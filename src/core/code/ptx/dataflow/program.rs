//! A kernel with its calls expanded: one frame for each call path.
//!
//! A recursive call goes back to the frame that is already on the path. A statement that constants
//! show to be out of reach in a frame is dead there.

use super::constants::{self, Constant, Constants};
use crate::code::ptx::isa::{self, Effect, Step};
use crate::code::ptx::syntax::{Body, Instruction, Module, Operand};
use crate::code::ptx::{Error, limits};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// A parsed function.
#[derive(Debug)]
pub struct Routine {
    /// Its index in the module.
    pub function: usize,
    pub body: Body,
    /// For each statement.
    pub effects: Vec<Effect>,
    pub frames: Vec<usize>,
    /// See [`constants::defined_once`].
    pub defined_once: Vec<bool>,
    /// Those of the body, and the targets of each branch.
    terms: usize,
}

/// One statement on one call path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Point {
    pub frame: usize,
    pub statement: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Dead,
    /// Reached, but its guard is never true.
    Skipped,
    Guarded,
    Always,
}

impl Reach {
    pub fn runs(self) -> bool {
        matches!(self, Reach::Guarded | Reach::Always)
    }
}

#[derive(Clone, Debug)]
pub enum Callee {
    Frame(usize),
    /// A function that the module only declares.
    External {
        function: usize,
        effect: Effect,
    },
    Unknown(Effect),
}

#[derive(Debug)]
pub struct Frame {
    pub routine: usize,
    /// Its place among the routine's frames.
    pub ordinal: usize,
    pub caller: Option<Point>,
    pub reach: Vec<Reach>,
    /// By the statement that calls.
    pub callees: BTreeMap<usize, Callee>,
    arguments: Vec<Option<Constant>>,
}

/// The kernel is the first routine and the first frame.
#[derive(Debug, Default)]
pub struct Program {
    pub routines: Vec<Routine>,
    pub frames: Vec<Frame>,
    routine_of: HashMap<usize, usize>,
    terms: usize,
    bytes: usize,
    pub is_recursive: bool,
}

impl Program {
    pub fn expand(module: &Module, kernel: usize) -> Result<Program, Error> {
        let program = Program::expand_with(module, kernel, true)?;
        // A frame that is entered again has more than one set of arguments.
        match program.is_recursive {
            true => Program::expand_with(module, kernel, false),
            false => Ok(program),
        }
    }

    fn expand_with(module: &Module, kernel: usize, pass_constants: bool) -> Result<Program, Error> {
        let mut program = Program::default();
        program.add_frame(module, kernel, None, Vec::new())?;
        let mut frame = 0;
        while frame < program.frames.len() {
            for mut call in program.walk(frame) {
                if !pass_constants {
                    call.arguments.clear();
                }
                let statement = call.statement;
                let point = Point { frame, statement };
                let callee = program.enter(module, point, call.function, call.arguments)?;
                program.frames[frame].callees.insert(statement, callee);
            }
            frame += 1;
        }
        Ok(program)
    }

    pub fn routine(&self, frame: usize) -> &Routine {
        &self.routines[self.frames[frame].routine]
    }

    pub fn body(&self, frame: usize) -> &Body {
        &self.routine(frame).body
    }

    /// The frame that a call enters, if it is expanded.
    pub fn called_frame(&self, call: Point) -> Option<usize> {
        match self.frames[call.frame].callees.get(&call.statement)? {
            Callee::Frame(frame) => Some(*frame),
            _ => None,
        }
    }

    pub fn has_function(&self, function: usize) -> bool {
        self.routine_of.contains_key(&function)
    }

    pub fn instruction(&self, point: Point) -> Option<&Instruction> {
        self.body(point.frame).instruction(point.statement)
    }

    /// A call that is not expanded has the effect of its callee.
    pub fn effect(&self, point: Point) -> &Effect {
        match self.frames[point.frame].callees.get(&point.statement) {
            Some(Callee::External { effect, .. } | Callee::Unknown(effect)) => effect,
            _ => &self.routine(point.frame).effects[point.statement],
        }
    }

    /// The instructions that may run.
    pub fn live(&self) -> impl Iterator<Item = (Point, &Instruction)> {
        (0..self.frames.len()).flat_map(move |frame| {
            let reach = &self.frames[frame].reach;
            let live = self
                .body(frame)
                .instructions()
                .filter(|&(statement, _)| reach[statement].runs());
            live.map(move |(statement, it)| (Point { frame, statement }, it))
        })
    }

    /// The point, and then the calls that lead to it.
    pub fn call_path(&self, point: Point) -> impl Iterator<Item = Point> {
        std::iter::successors(Some(point), |inner| self.frames[inner.frame].caller)
    }

    /// The declared functions that may be called.
    pub fn externals(&self) -> BTreeSet<usize> {
        let callees = self.frames.iter().flat_map(|frame| frame.callees.values());
        let function = |callee: &Callee| match callee {
            Callee::External { function, .. } => Some(*function),
            _ => None,
        };
        callees.filter_map(function).collect()
    }

    fn enter(
        &mut self,
        module: &Module,
        call: Point,
        function: Option<usize>,
        arguments: Vec<Option<Constant>>,
    ) -> Result<Callee, Error> {
        let Some(function) = function.filter(|&index| !module.functions[index].is_kernel) else {
            let step = Step::opaque("an indirect call, whose target is not known");
            return Ok(Callee::Unknown(Effect::Steps(vec![step])));
        };
        if module.functions[function].body.is_none() {
            let name = &module.functions[function].name;
            let effect = isa::external_call(name, || module.may_print_strings());
            return Ok(Callee::External { function, effect });
        }
        limits::CALL_DEPTH.check(self.call_path(call).count())?;
        let on_path =
            (self.call_path(call)).find(|outer| self.routine(outer.frame).function == function);
        self.is_recursive |= on_path.is_some();
        Ok(Callee::Frame(match on_path {
            Some(outer) => outer.frame,
            None => self.add_frame(module, function, Some(call), arguments)?,
        }))
    }

    fn add_frame(
        &mut self,
        module: &Module,
        function: usize,
        caller: Option<Point>,
        arguments: Vec<Option<Constant>>,
    ) -> Result<usize, Error> {
        if !self.has_function(function) {
            self.routine_of.insert(function, self.routines.len());
            self.routines.push(Routine::parse(module, function)?);
        }
        let index = self.routine_of[&function];
        let routine = &mut self.routines[index];
        self.terms += 1 + routine.terms;
        self.bytes += module.functions[function].bytes();
        limits::TERMS.check(self.terms)?;
        limits::KERNEL_BYTES.check(self.bytes)?;
        self.frames.push(Frame {
            routine: index,
            ordinal: routine.frames.len(),
            caller,
            reach: vec![Reach::Dead; routine.effects.len()],
            callees: BTreeMap::new(),
            arguments,
        });
        routine.frames.push(self.frames.len() - 1);
        Ok(self.frames.len() - 1)
    }

    /// Marks what a frame reaches, and gives its calls in order.
    fn walk(&mut self, frame: usize) -> Vec<Call> {
        let frame = &mut self.frames[frame];
        let routine = &self.routines[frame.routine];
        let constants = Constants::find(&routine.body, &routine.defined_once, &frame.arguments);
        let mut calls = Vec::new();
        let mut pending = vec![0];
        while let Some(statement) = pending.pop() {
            if frame.reach.get(statement) != Some(&Reach::Dead) {
                continue;
            }
            let instruction = routine.body.instruction(statement);
            let reach = match instruction.map_or(Some(true), |own| constants.runs(own)) {
                Some(true) => Reach::Always,
                Some(false) => Reach::Skipped,
                None => Reach::Guarded,
            };
            frame.reach[statement] = reach;
            let effect = &routine.effects[statement];
            if reach != Reach::Always || effect.goes_on() {
                pending.push(statement + 1);
            }
            match (effect, instruction) {
                _ if !reach.runs() => {}
                (Effect::Branch(targets), _) => pending.extend(targets),
                (Effect::Call { callee }, Some(instruction)) => calls.push(Call {
                    statement,
                    function: match constants.of(&instruction.operands[*callee]) {
                        Some(Constant::Function(function)) => Some(function),
                        _ => None,
                    },
                    arguments: (arguments(instruction).iter())
                        .map(|own| constants.of(own))
                        .collect(),
                }),
                _ => {}
            }
        }
        calls.sort_by_key(|call| call.statement);
        calls
    }
}

struct Call {
    statement: usize,
    function: Option<usize>,
    arguments: Vec<Option<Constant>>,
}

/// The arguments of a `call`.
pub fn arguments(call: &Instruction) -> Vec<Operand> {
    let mut operands = call.operands.iter().skip(1);
    let list = operands.find(|it| it.text.starts_with('('));
    list.map(Operand::elements).unwrap_or_default()
}

impl Routine {
    fn parse(module: &Module, function: usize) -> Result<Routine, Error> {
        let body = Body::parse(module, function)?;
        let mut terms = body.terms;
        let effect = |statement| {
            let effect = match body.instruction(statement) {
                Some(instruction) => isa::effect(module, &body, instruction),
                None => Effect::Steps(Vec::new()),
            };
            if let Effect::Branch(targets) = &effect {
                terms += targets.len();
            }
            limits::TERMS.check(terms).map(|()| effect)
        };
        let effects = (0..body.statements.len())
            .map(effect)
            .collect::<Result<_, _>>()?;
        Ok(Routine {
            function,
            effects,
            terms,
            defined_once: constants::defined_once(&body),
            frames: Vec::new(),
            body,
        })
    }
}

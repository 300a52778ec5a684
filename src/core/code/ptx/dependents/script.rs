//! A kernel and its callees as one list of instructions, decoded so that the host can follow a thread.

use super::arithmetic::{Integer, Operation, Value};
use super::grid;
use crate::code::ptx::KernelCode;
use crate::code::ptx::dataflow::{Point, arguments};
use crate::code::ptx::isa::{Effect, Extent};
use crate::code::ptx::syntax::{Instruction, Module, Operand, StateSpace, SymbolKind, text};
use crate::model::SiteId;
use std::collections::HashMap;

/// Parameters and module variables get made-up addresses, above all real ones.
pub const PARAMETERS: u64 = 1 << 60;
pub const VARIABLES: u64 = 1 << 61;
pub const VARIABLE_SHIFT: u32 = 40;

pub fn variable_address(index: usize) -> u64 {
    VARIABLES + ((index as u64) << VARIABLE_SHIFT)
}

/// The place of a register or a constant among a thread's values.
pub type Slot = usize;
/// It is never known, and never written.
pub const UNKNOWN: Slot = 0;
/// The first of the special registers.
pub const SPECIAL: Slot = 1;
pub const LANE: Slot = SPECIAL + grid::LANE;

#[derive(Clone, Copy)]
pub struct Location {
    pub base: Slot,
    pub offset: u64,
}

pub enum Action {
    /// Its results are not known.
    Other,
    Compute(Operation, [Slot; 3]),
    /// A load that is known if it is from the kernel's parameters. Its results adjoin there.
    Load(Integer, Location),
    /// `elect.sync`, taken to choose lane 0.
    Elect,
    /// A branch, a call or a return. Its results are copies of these.
    Jump(usize, Vec<Slot>),
    /// To one of these, by an index that is not followed.
    Switch(Vec<usize>),
    /// A trap, or code that no thread reaches.
    Trap,
}

/// What an instruction touches in global memory.
pub struct Target {
    pub site: SiteId,
    pub at: Location,
    pub bytes: Slot,
    /// It touches nothing unless these are all zero.
    pub zeros: Vec<Slot>,
    /// `at` is a tensor map, and only the start of its tensor counts.
    pub is_tensor: bool,
}

pub struct Node {
    pub point: Point,
    /// It runs if the predicate has this value.
    pub guard: Option<(Slot, bool)>,
    pub action: Action,
    pub results: Vec<Slot>,
    pub target: Option<Target>,
}

pub struct Script {
    /// A thread starts at the first, and ends one past the last.
    pub nodes: Vec<Node>,
    /// Those of each slot at the start.
    pub values: Vec<Value>,
}

impl Script {
    pub fn successors(&self, index: usize) -> impl Iterator<Item = usize> {
        let node = &self.nodes[index];
        let (jumps, goes_on) = match &node.action {
            Action::Jump(to, _) => (std::slice::from_ref(to), false),
            Action::Switch(all) => (&all[..], false),
            Action::Trap => (&[][..], false),
            _ => (&[][..], true),
        };
        let next = (goes_on || node.guard.is_some()).then_some(index + 1);
        jumps.iter().copied().chain(next)
    }

    /// The kernel must not be recursive.
    pub fn new(module: &Module, code: &KernelCode) -> Script {
        let program = &code.program;
        let mut decoder = Decoder {
            code,
            values: vec![Value::Unknown; SPECIAL + grid::REGISTERS],
            constants: HashMap::new(),
            slots: Vec::new(),
            places: Vec::new(),
            count: 0,
        };
        (0..program.frames.len()).for_each(|frame| decoder.add_frame(module, frame));
        let mut nodes = Vec::with_capacity(decoder.count);
        for frame in 0..program.frames.len() {
            let body = program.body(frame);
            for (statement, instruction) in body.instructions() {
                nodes.push(decoder.node(Point { frame, statement }, instruction));
            }
            let statement = body.statements.len();
            let (action, results) = decoder.leave(frame);
            nodes.push(Node {
                point: Point { frame, statement },
                guard: None,
                action,
                results,
                target: None,
            });
        }
        Script {
            nodes,
            values: decoder.values,
        }
    }
}

struct Decoder<'a> {
    code: &'a KernelCode,
    values: Vec<Value>,
    constants: HashMap<u64, Slot>,
    /// By frame and symbol.
    slots: Vec<Vec<Slot>>,
    /// By frame and statement: the next node from there on. Each frame ends in one that returns.
    places: Vec<Vec<usize>>,
    count: usize,
}

impl Decoder<'_> {
    fn add_slot(&mut self, value: Value) -> Slot {
        self.values.push(value);
        self.values.len() - 1
    }

    fn constant(&mut self, value: u64) -> Slot {
        let known = self.constants.get(&value).copied();
        let slot = known.unwrap_or_else(|| self.add_slot(Value::Known(value)));
        *self.constants.entry(value).or_insert(slot)
    }

    fn add_frame(&mut self, module: &Module, frame: usize) {
        let body = self.code.program.body(frame);
        let is_global = |index: usize| module.variables[index].space == StateSpace::Global;
        let mut slots = Vec::from_iter(body.symbols.iter().map(|symbol| match symbol.kind {
            SymbolKind::ModuleVariable(index) if is_global(index) => {
                self.add_slot(Value::Known(variable_address(index)))
            }
            SymbolKind::Other if symbol.name == "WARP_SZ" => self.add_slot(Value::Known(32)),
            _ => match grid::register(&symbol.name) {
                Some(place) => SPECIAL + place,
                None => self.add_slot(Value::Unknown),
            },
        }));
        if frame == 0 {
            for (symbol, own) in body.parameters.iter().zip(&self.code.parameters) {
                slots[*symbol] = self.add_slot(Value::Known(PARAMETERS + u64::from(own.offset)));
            }
        }
        self.slots.push(slots);
        let places = (0..=body.statements.len()).map(|statement| {
            let place = self.count;
            self.count += usize::from(body.instruction(statement).is_some());
            place
        });
        self.places.push(places.collect());
        self.count += 1;
    }

    /// A variable that holds a call's argument or result counts as a register, and has no address.
    fn is_for_call(&self, frame: usize, operand: &Operand) -> bool {
        let body = self.code.program.body(frame);
        body.kind_of(operand) == Some(SymbolKind::Variable(StateSpace::Parameter))
            && !(frame == 0 && body.parameter(operand.symbols[0]).is_some())
    }

    fn input(&mut self, frame: usize, operand: Option<&Operand>) -> Slot {
        match operand.map(|it| (it, it.as_symbol(), it.integer())) {
            Some((it, Some(symbol), _)) if !self.is_for_call(frame, it) => {
                self.slots[frame][symbol]
            }
            Some((_, _, Some(value))) => self.constant(value as u64),
            _ => UNKNOWN,
        }
    }

    fn location(&self, frame: usize, operand: Option<&Operand>) -> Option<Location> {
        let operand = operand.filter(|it| !self.is_for_call(frame, it))?;
        let address = operand.address()?;
        text::integer(address.base).is_none().then_some(())?;
        Some(Location {
            base: self.slots[frame][*operand.symbols.first()?],
            offset: address.offset as u64,
        })
    }

    fn slots_of(&self, frame: usize, operand: Option<&Operand>) -> Vec<Slot> {
        let symbols = operand.iter().flat_map(|it| &it.symbols);
        symbols.map(|&it| self.slots[frame][it]).collect()
    }

    /// The action of a return, and its results.
    fn leave(&self, frame: usize) -> (Action, Vec<Slot>) {
        let program = &self.code.program;
        let Some(call) = program.frames[frame].caller else {
            return (Action::Jump(self.count, Vec::new()), Vec::new());
        };
        let own = program.body(frame).results.iter();
        let own = own.map(|&it| self.slots[frame][it]).collect();
        let results = program.instruction(call).and_then(Instruction::destination);
        let back = self.places[call.frame][call.statement + 1];
        (Action::Jump(back, own), self.slots_of(call.frame, results))
    }

    fn node(&mut self, point: Point, instruction: &Instruction) -> Node {
        let (program, frame) = (&self.code.program, point.frame);
        let label = |&statement: &usize| self.places[frame][statement];
        let (action, results) = match (program.effect(point), program.called_frame(point)) {
            (_, Some(callee)) => {
                let given = arguments(instruction).into_iter();
                let given =
                    given.map(|it| it.as_symbol().map_or(UNKNOWN, |it| self.slots[frame][it]));
                let parameters = program.body(callee).parameters.iter();
                (
                    Action::Jump(self.places[callee][0], given.collect()),
                    parameters.map(|&it| self.slots[callee][it]).collect(),
                )
            }
            (Effect::Branch(all), _) if instruction.name() == "bra" => {
                (Action::Jump(label(&all[0]), Vec::new()), Vec::new())
            }
            (Effect::Branch(all), _) => {
                (Action::Switch(all.iter().map(label).collect()), Vec::new())
            }
            (Effect::Return, _) => self.leave(frame),
            (Effect::Exit, _) => self.leave(0),
            (Effect::Trap | Effect::Call { .. }, _) => (Action::Trap, Vec::new()),
            (Effect::Steps(_), _) => (
                self.action(frame, instruction).unwrap_or(Action::Other),
                self.slots_of(frame, instruction.destination()),
            ),
        };
        let guard = instruction.guard.as_ref();
        Node {
            point,
            guard: guard.map(|it| (self.input(frame, Some(&it.predicate)), !it.negated)),
            action,
            results,
            target: self.target(point, instruction),
        }
    }

    fn action(&mut self, frame: usize, instruction: &Instruction) -> Option<Action> {
        let operand = |index: usize| instruction.operands.get(index);
        match instruction.name() {
            "elect" => return Some(Action::Elect),
            "st" if instruction.moves_parameter("st") => {
                let is_first =
                    operand(0)?.address()?.offset == 0 && self.is_for_call(frame, operand(0)?);
                let value = self.input(frame, operand(1).filter(|_| is_first));
                return Some(Action::Compute(Operation::MOVE, [value; 3]));
            }
            "ld" if self.is_for_call(frame, operand(1)?) => {
                let is_first = operand(1)?.address()?.offset == 0;
                let of = Integer::named(instruction.last_type()?.0).filter(|_| is_first)?;
                let value = self.slots_of(frame, operand(1))[0];
                return Some(Action::Compute(Operation::load(of), [value; 3]));
            }
            "ld" => {
                let of = Integer::named(instruction.last_type()?.0)?;
                return Some(Action::Load(of, self.location(frame, operand(1))?));
            }
            _ => {}
        }
        let mut inputs = [1, 2, 3].map(|index| self.input(frame, operand(index)));
        if instruction.name() == "shfl" {
            inputs[2] = LANE;
        }
        let is_plain = !operand(0)?.text.starts_with('{')
            && (instruction.operands.len() == 3 || !["min", "max"].contains(&instruction.name()));
        is_plain.then_some(Action::Compute(Operation::of(instruction)?, inputs))
    }

    fn target(&mut self, point: Point, instruction: &Instruction) -> Option<Target> {
        let (code, frame) = (self.code, point.frame);
        let (site, _) = code
            .sites(point)
            .find(|(_, op)| op.access().is_some_and(|it| it.class.is_some()))?;
        let touch = code.program.effect(point).global_touch()?;
        let operand = |index: usize| instruction.operands.get(index);
        let address = operand(touch.address)?;
        let mut zeros = Vec::new();
        let bytes = match touch.extent {
            Extent::Bytes(bytes)
            | Extent::Rows {
                row_bytes: bytes, ..
            } => self.constant(bytes.into()),
            Extent::BytesUnless { bytes, ignore } => {
                zeros.push(self.input(frame, operand(ignore)));
                self.constant(bytes.into())
            }
            Extent::Sized { size, .. } => self.input(frame, operand(size)),
            Extent::Line => self.constant(Extent::LINE_BYTES.into()),
            Extent::Tensor { whole: false } => {
                let coordinates = Operand {
                    text: address.address()?.coordinates?.into(),
                    symbols: address.symbols.get(1..)?.into(),
                };
                zeros.extend((coordinates.elements().iter()).map(|it| self.input(frame, Some(it))));
                self.constant(1)
            }
            Extent::Tensor { whole: true } | Extent::Unaddressed => return None,
        };
        Some(Target {
            site,
            at: self.location(frame, Some(address))?,
            bytes,
            zeros,
            is_tensor: matches!(touch.extent, Extent::Tensor { .. }),
        })
    }
}

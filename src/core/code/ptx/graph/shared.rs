//! Finds where in shared memory each access and each mbarrier is. What is not certain is left unknown,
//! but for the anchor.

use super::derived::{self, WINDOW, reads_memory};
use super::node::Node;
use crate::code::ptx::dataflow::{Base, Point, Traces};
use crate::code::ptx::isa::Extent;
use crate::code::ptx::syntax::{Instruction, Operand, StateSpace, SymbolKind};
use crate::model::{Anchor, Barrier, Op, SharedAddress, Space};
use rustc_hash::FxHashSet;
use std::collections::HashMap;

const MOST_DEPTH: u32 = 32;
const MBARRIER_BYTES: u32 = 8;

/// Gives the names of the variables.
pub fn fill(traces: &Traces, nodes: &mut [Node]) -> Vec<String> {
    let mut reader = Reader {
        traces,
        mapped: derived::from_another_block(traces),
        from_argument: derived::from_an_argument(traces),
        numbers: HashMap::new(),
        names: Vec::new(),
        bounds: HashMap::new(),
        origins: HashMap::new(),
    };
    for node in nodes {
        let Some(instruction) = traces.program.instruction(node.point) else {
            continue;
        };
        match (&mut node.op, node.touch) {
            (Op::Access(access), Some(touch)) if access.space != Space::Global => {
                let bytes = match touch.extent {
                    Extent::Sized {
                        size,
                        at_most: None,
                    } => reader.largest(node.point, instruction.operands.get(size)),
                    other => other.width(),
                };
                let is_own = access.space == Space::Shared;
                access.shared =
                    reader.address(node.point, instruction, touch.address, is_own, bytes);
            }
            (Op::Barrier(Barrier::Mbarrier { shared, .. }), _) => {
                // A copy names its mbarrier after its other addresses.
                let mut operands = instruction.operands.iter();
                if let Some(index) = operands.rposition(|it| it.text.starts_with('[')) {
                    let is_own = instruction.spaces().next() == Some(StateSpace::Shared);
                    let bytes = Some(MBARRIER_BYTES);
                    *shared = reader.address(node.point, instruction, index, is_own, bytes);
                }
            }
            _ => {}
        }
    }
    reader.names
}

/// The values of a number, or the offsets of an address from its variable.
#[derive(Clone, Copy)]
struct Bounds {
    least: i64,
    most: i64,
    is_address: bool,
}

impl Bounds {
    fn new(least: i64, most: i64, is_address: bool) -> Option<Bounds> {
        (-WINDOW < least && most < WINDOW).then_some(Bounds {
            least,
            most,
            is_address,
        })
    }

    fn plus(self, other: Bounds) -> Option<Bounds> {
        (!self.is_address || !other.is_address).then_some(())?;
        let is_address = self.is_address || other.is_address;
        Bounds::new(self.least + other.least, self.most + other.most, is_address)
    }

    /// A number that is not negative.
    fn natural(self) -> Option<Bounds> {
        Some(self).filter(|it| it.least >= 0 && !it.is_address)
    }

    fn times(self, other: Bounds) -> Option<Bounds> {
        let (a, b) = (self.natural()?, other.natural()?);
        Bounds::new(a.least * b.least, a.most * b.most, false)
    }
}

/// What an address, or a descriptor made of one, seems to start from.
#[derive(Clone, Copy)]
struct Origin {
    base: Base,
    offset: i64,
    /// It has not been shifted into a descriptor, so constants still count in bytes.
    is_address: bool,
}

struct Reader<'a> {
    traces: &'a Traces<'a>,
    mapped: FxHashSet<usize>,
    from_argument: FxHashSet<usize>,
    /// `None` stands for dynamic shared memory.
    numbers: HashMap<Option<Base>, u32>,
    names: Vec<String>,
    /// By register.
    bounds: HashMap<usize, Option<Bounds>>,
    origins: HashMap<usize, Option<Origin>>,
}

impl Reader<'_> {
    /// `is_own` says that the instruction's state space is the block's own.
    fn address(
        &mut self,
        point: Point,
        instruction: &Instruction,
        index: usize,
        is_own: bool,
        bytes: Option<u32>,
    ) -> SharedAddress {
        let traces = self.traces;
        let Some(operand) = instruction.operands.get(index) else {
            return SharedAddress::default();
        };
        let value = traces.operand(point, index);
        let variables =
            Option::<Vec<_>>::from_iter(value.pointers.iter().map(|&it| self.number(it)));
        // A descriptor is no address, whatever it was made from.
        let is_traced = !value.may_lack_pointer && operand.text.starts_with('[');
        let variables = variables.filter(|it| is_traced && !it.is_empty());
        let variable = (variables.as_ref())
            .and_then(|all| all.iter().all(|it| *it == all[0]).then_some(all[0]));
        let spreads = |it: &str| it.starts_with("multicast") || it == "cta_group::2";
        let names = traces.names(point, index);
        let is_remote = names.iter().any(|it| self.mapped.contains(it))
            || instruction.qualifiers().any(spreads);
        let bounds = self.bounds(point.frame, operand, MOST_DEPTH);
        let bounds = bounds.filter(|it| it.is_address && variable.is_some());
        // An argument may say where in the variable an array starts.
        let is_carved = bounds.is_none() && names.iter().any(|it| self.from_argument.contains(it));
        let origin = self.origin(point.frame, operand, MOST_DEPTH);
        SharedAddress {
            is_own: (is_own || variables.is_some()) && !is_remote,
            variable,
            offsets: bounds.map(|it| [it.least, it.most].map(|offset| offset.max(0) as u32)),
            bytes,
            anchor: origin.filter(|_| !is_carved).and_then(|it| {
                Some(Anchor {
                    variable: self.number(it.base)?,
                    offset: u32::try_from(it.offset).ok()?,
                })
            }),
        }
    }

    fn largest(&mut self, point: Point, operand: Option<&Operand>) -> Option<u32> {
        let bounds = self.bounds(point.frame, operand?, MOST_DEPTH)?;
        Some(bounds.natural()?.most as u32)
    }

    /// `None` if it is no shared variable.
    fn number(&mut self, base: Base) -> Option<u32> {
        let (key, name) = self.variable(base)?;
        let names = &mut self.names;
        Some(*self.numbers.entry(key).or_insert_with(|| {
            names.push(name);
            names.len() as u32 - 1
        }))
    }

    fn variable(&self, base: Base) -> Option<(Option<Base>, String)> {
        let (space, is_dynamic, name) = match base {
            Base::ModuleVariable(index) => {
                let variable = &self.traces.module.variables[index];
                (variable.space, variable.is_extern, &variable.name)
            }
            Base::Variable(routine, symbol) => {
                let symbol = &self.traces.program.routines[routine].body.symbols[symbol];
                let SymbolKind::Variable(space) = symbol.kind else {
                    return None;
                };
                (space, false, &symbol.name)
            }
            _ => return None,
        };
        (space == StateSpace::Shared).then(|| ((!is_dynamic).then_some(base), name.clone()))
    }

    fn named_variable(&self, frame: usize, symbol: usize) -> Option<Base> {
        let program = self.traces.program;
        let base = match program.body(frame).symbols[symbol].kind {
            SymbolKind::Variable(_) => Base::Variable(program.frames[frame].routine, symbol),
            SymbolKind::ModuleVariable(index) => Base::ModuleVariable(index),
            _ => return None,
        };
        self.variable(base).map(|_| base)
    }

    fn bounds(&mut self, frame: usize, operand: &Operand, depth: u32) -> Option<Bounds> {
        let number = |value| Bounds::new(value, value, false);
        let &[symbol] = &operand.symbols[..] else {
            return number(operand.integer()?);
        };
        let displacement = number(operand.address()?.offset)?;
        let own = &self.traces.program.body(frame).symbols[symbol];
        let bounds = match (own.kind, own.name.as_str()) {
            (SymbolKind::Register { .. }, _) => {
                let register = self.traces.def_use.node(frame, symbol);
                if !self.bounds.contains_key(&register) {
                    let found = self.in_register(register, depth);
                    self.bounds.insert(register, found);
                }
                self.bounds[&register]
            }
            (SymbolKind::Other, "%tid.x" | "%tid.y" | "%tid.z") => Bounds::new(0, 1023, false),
            (SymbolKind::Other, "%laneid") => Bounds::new(0, 31, false),
            _ => self
                .named_variable(frame, symbol)
                .and(Bounds::new(0, 0, true)),
        };
        bounds?.plus(displacement)
    }

    fn in_register(&mut self, register: usize, depth: u32) -> Option<Bounds> {
        let (frame, instruction) = self.traces.only_integer_write(register)?;
        let operand = |index: usize| instruction.operands.get(index);
        let mut input = |index| self.bounds(frame, operand(index)?, depth.checked_sub(1)?);
        let (type_name, bits) = instruction.last_type()?;
        let up_to = |most| Bounds::new(0, most, false).filter(|_| most >= 0);
        let power = || Some(1i64 << operand(2)?.integer().filter(|it| (0..24).contains(it))?);
        let opcode = &instruction.opcode;
        if bits < 32 || opcode.contains("8.") || opcode.contains("16.") || instruction.has("hi") {
            return None;
        }
        match instruction.name() {
            "mov" | "cvta" | "mapa" => input(1),
            "cvt" => input(1).filter(|it| it.least >= 0),
            "add" => input(1)?.plus(input(2)?),
            "mul" => input(1)?.times(input(2)?),
            "mad" => input(1)?.times(input(2)?)?.plus(input(3)?),
            "shl" => input(1)?.times(Bounds::new(power()?, power()?, false)?),
            "shr" => up_to(input(1)?.natural()?.most / power()?),
            "and" if !input(1).is_some_and(|it| it.is_address) => up_to(operand(2)?.integer()?),
            "rem" if type_name.starts_with('u') => up_to(operand(2)?.integer()? - 1),
            "or" | "xor" => up_to(input(1)?.natural()?.most + input(2)?.natural()?.most),
            "selp" => {
                let (a, b) = (input(1)?, input(2)?);
                (a.is_address == b.is_address).then_some(())?;
                Bounds::new(a.least.min(b.least), a.most.max(b.most), a.is_address)
            }
            _ => None,
        }
    }

    fn origin(&mut self, frame: usize, operand: &Operand, depth: u32) -> Option<Origin> {
        let &symbol = operand.symbols.first()?;
        let register = self.traces.def_use.node(frame, symbol);
        let mut origin = match self.named_variable(frame, symbol) {
            Some(base) => Origin {
                base,
                offset: 0,
                is_address: true,
            },
            None => self.origin_in(register, depth.checked_sub(1)?)?,
        };
        if origin.is_address {
            let displacement = operand.address().map_or(0, |it| it.offset);
            origin.offset = origin.offset.saturating_add(displacement);
        }
        Some(origin)
    }

    /// By the first write that shows one, which for a pointer that a loop advances is where it starts.
    fn origin_in(&mut self, register: usize, depth: u32) -> Option<Origin> {
        if let Some(&known) = self.origins.get(&register) {
            return known;
        }
        self.origins.insert(register, None);
        let def_use = &self.traces.def_use;
        let found = def_use.writers[register].iter().find_map(|&writer| {
            let definition = &def_use.definitions[writer];
            let (frame, instruction) = (definition.point.frame, definition.instruction);
            if reads_memory(instruction) {
                return None;
            }
            let sources = instruction.operands.get(1..)?.iter();
            let mut origin = sources
                .clone()
                .find_map(|it| self.origin(frame, it, depth))?;
            match instruction.name() {
                "add" | "or" if origin.is_address => {
                    let terms = sources.filter_map(|it| self.bounds(frame, it, depth));
                    let least =
                        terms.filter(|it| !it.is_address && (it.least == it.most || it.least > 0));
                    origin.offset = origin.offset.saturating_add(least.map(|it| it.least).sum());
                }
                "shr" | "bfe" => origin.is_address = false,
                "setp" | "sub" => return None,
                _ => {}
            }
            Some(origin)
        });
        self.origins.insert(register, found);
        found
    }
}

//! Traces addresses: the [`Value`] of every register, as a fixed point over the def-use graph.

use super::def_use::{DefUse, Definition, Few, Node};
use super::lanes;
use super::program::{Point, Program};
use super::value::{Base, Exact, Skew, Value, Windows};
use crate::code::ptx::isa::Touch;
use crate::code::ptx::syntax::{Instruction, Module, Operand, StateSpace, Symbol, SymbolKind};
use crate::code::ptx::{Error, limits};
use crate::model::Space;
use std::collections::VecDeque;

pub struct Traces<'a> {
    pub module: &'a Module,
    pub program: &'a Program,
    pub def_use: DefUse<'a>,
    values: Vec<Value>,
}

impl<'a> Traces<'a> {
    pub fn new(module: &'a Module, program: &'a Program) -> Result<Traces<'a>, Error> {
        let def_use = DefUse::new(program);
        let count = def_use.definitions.len();
        let mut traces = Traces {
            module,
            program,
            values: vec![Value::default(); def_use.writers.len()],
            def_use,
        };
        let mut queue: VecDeque<usize> = (0..count).collect();
        let mut is_queued = vec![true; count];
        let mut steps = 0;
        while let Some(index) = queue.pop_front() {
            is_queued[index] = false;
            let definition = &traces.def_use.definitions[index];
            for (element, &target) in definition.targets.iter().enumerate() {
                let value = traces
                    .evaluate(definition, element)
                    .join(&traces.values[target]);
                steps += 1 + definition.sources.len() + value.pointers.len();
                limits::DEPENDENCES.check(steps)?;
                if value != traces.values[target] {
                    steps += traces.def_use.readers[target].len();
                    traces.values[target] = value;
                    let readers = traces.def_use.readers[target].iter();
                    queue.extend(
                        readers.filter(|&&reader| !std::mem::replace(&mut is_queued[reader], true)),
                    );
                }
            }
        }
        Ok(traces)
    }

    /// Where an access goes. `None` if that is memory which no other thread can write.
    pub fn space(&self, point: Point, touch: &Touch) -> Option<Space> {
        let windows = match touch.space {
            Some(space) => Windows::of(space),
            None => self.operand(point, touch.address).windows,
        };
        Some(match windows {
            Windows::PRIVATE => return None,
            Windows::SHARED => Space::Shared,
            _ if windows.is_within(Windows::SHARED.or(Windows::CLUSTER)) => Space::ClusterShared,
            _ if windows.is_within(Windows::GLOBAL.or(Windows::ARGUMENT)) => Space::Global,
            _ => Space::Generic,
        })
    }

    pub fn may_be_global(&self, point: Point, touch: &Touch) -> bool {
        let space = self.space(point, touch);
        matches!(space, Some(Space::Global | Space::Generic))
    }

    /// Each symbol of each frame.
    pub fn symbols(&self) -> impl Iterator<Item = (Node, &'a Symbol)> {
        let program = self.program;
        (0..program.frames.len())
            .flat_map(|frame| &program.body(frame).symbols)
            .enumerate()
    }

    fn operand_at(&self, point: Point, index: usize) -> Option<&'a Operand> {
        self.program.instruction(point)?.operands.get(index)
    }

    /// The registers and other names in an operand.
    pub fn names(&self, point: Point, index: usize) -> Few {
        let operand = self.operand_at(point, index);
        operand.map_or(Few::new(), |it| {
            self.def_use.nodes(point.frame, &it.symbols)
        })
    }

    /// The value of an operand. For an address in brackets, the address.
    pub fn operand(&self, point: Point, index: usize) -> Value {
        let value = self
            .operand_at(point, index)
            .and_then(|it| self.read(point.frame, it));
        value.unwrap_or_else(|| Value::untraced(Exact::Varies))
    }

    /// The one instruction that writes a register, with its frame, if it is plain integer arithmetic.
    pub fn only_integer_write(&self, register: usize) -> Option<(usize, &'a Instruction)> {
        let &[writer] = &self.def_use.writers[register][..] else {
            return None;
        };
        let definition = &self.def_use.definitions[writer];
        let instruction = definition.instruction;
        let is_plain = instruction.guard.is_none() && !instruction.has("sat");
        let is_integer = !instruction.last_type()?.0.contains(['f', 'x']);
        (is_plain && is_integer && definition.targets.len() == 1)
            .then_some((definition.point.frame, instruction))
    }

    fn read(&self, frame: usize, operand: &Operand) -> Option<Value> {
        let literal = |value: Option<i64>| {
            Value::number(value.map_or(Exact::Varies, Exact::Is), Exact::Is(0))
        };
        let Some(&first) = operand.symbols.first() else {
            return Some(literal(operand.integer()));
        };
        if operand.text.starts_with('{') {
            let values = operand.symbols.iter().map(|&it| self.symbol(frame, it));
            return Some(values.fold(Value::default(), |all, one| all.join(&one)));
        }
        let offset = literal(Some(operand.address()?.offset));
        Some(self.symbol(frame, first).plus(&offset))
    }

    /// What a name means as an operand: a register's content, or a variable's address.
    fn symbol(&self, frame: usize, id: usize) -> Value {
        let body = self.program.body(frame);
        let symbol = &body.symbols[id];
        // Only `cvta` makes a generic address of a shared or local variable.
        let variable = |space: StateSpace, base| match space {
            StateSpace::Global => Value::address(Windows::GLOBAL, base),
            _ => Value::address(Windows::NUMBER, base),
        };
        match symbol.kind {
            SymbolKind::Register { .. } => self.values[self.def_use.node(frame, id)].clone(),
            SymbolKind::Variable(space) => {
                let base = match body.parameters.binary_search(&id) {
                    Ok(index) if frame == 0 => Base::Parameter(index as u32),
                    _ => Base::Variable(self.program.frames[frame].routine, id),
                };
                variable(space, base)
            }
            SymbolKind::ModuleVariable(index) => variable(
                self.module.variables[index].space,
                Base::ModuleVariable(index),
            ),
            SymbolKind::Function(index) => Value::address(Windows::ANY, Base::Function(index)),
            SymbolKind::Other if matches!(symbol.name.as_str(), "%envreg1" | "%envreg2") => {
                Value::address(Windows::NUMBER, Base::Driver)
            }
            SymbolKind::Label { .. } | SymbolKind::Other => {
                let follows_lane = matches!(symbol.name.as_str(), "%tid.x" | "%laneid");
                Value::varying(Exact::Is(follows_lane.into()))
            }
        }
    }

    /// What a definition gives its target number `element`.
    fn evaluate(&self, definition: &Definition, element: usize) -> Value {
        match &definition.sources[..] {
            _ if !definition.is_binding => {
                let mut value = self.compute(definition, element);
                if self.loses_alignment(definition) {
                    value.skew = Skew::ANY;
                }
                value
            }
            [source] => self.values[*source].clone(),
            _ => Value::varying(Exact::Is(0)),
        }
    }

    /// Whether the result is data from memory, or is made from such data in a way that is not followed.
    fn loses_alignment(&self, definition: &Definition) -> bool {
        match definition.instruction.name() {
            "mov" | "st" | "cvt" | "cvta" | "add" | "sub" | "or" | "mul" | "mad" | "shl" => false,
            "selp" | "min" | "max" | "bfi" => false,
            "ld" => !definition.instruction.moves_parameter("ld"),
            "ldu" | "atom" | "vote" | "match" => true,
            _ => (definition.sources.iter()).any(|&source| self.values[source].skew.is_from_data()),
        }
    }

    fn compute(&self, definition: &Definition, element: usize) -> Value {
        let instruction = definition.instruction;
        let input = |index| self.operand(definition.point, index);
        let literal = |index: usize| instruction.operands.get(index).and_then(Operand::integer);
        let bits = instruction.last_type().map_or(64, |(_, bits)| bits);
        let has_vector = || {
            instruction
                .operands
                .iter()
                .any(|it| it.text.starts_with('{'))
        };
        let shifted = |by: usize, stride| {
            input(1).times(&Value::number(lanes::power_of_two(literal(by)), stride))
        };
        let uniform = || {
            let strides = (1..instruction.operands.len().min(5)).map(|index| input(index).stride);
            strides.fold(Exact::Is(0), lanes::uniform)
        };
        let index = |by: Exact, stride: fn(i64, i64) -> Option<i64>| {
            Value::varying(input(1).stride.with(by, stride))
        };
        match instruction.name() {
            "mov" if has_vector() && bits >= 64 => {
                Value::untraced(uniform()).with_bases_of(&input(1))
            }
            "mov" if !has_vector() => input(1),
            "st" => input(1),
            "cvt" if !instruction.opcode.contains(".f") => {
                let mut value = input(1);
                if bits < 64 {
                    value.windows = Windows::NUMBER;
                }
                value
            }
            "cvta" => input(1).as_address(match instruction.spaces().next() {
                Some(StateSpace::Global) => Windows::GLOBAL,
                Some(space) if !instruction.has("to") => Windows::of(space),
                _ => Windows::NUMBER,
            }),
            "mapa" if instruction.spaces().next().is_some() => input(1),
            "mapa" => input(1).as_address(Windows::CLUSTER),
            "add" | "or" | "xor" => input(1).plus(&input(2)),
            "sub" => input(1).plus(&input(2).negated()),
            "mul" => input(1).times(&input(2)),
            "mad" => input(1).times(&input(2)).plus(&input(3)),
            "shl" => shifted(2, input(2).stride),
            "and" if literal(2).is_some() => masked(input(1), literal(2).unwrap_or(0), bits),
            "selp" | "min" | "max" => input(1).join(&input(2)),
            "ld" if instruction.moves_parameter("ld") => {
                self.parameter(definition.point, instruction, element)
            }
            "shr" if literal(2).is_some() => index(lanes::power_of_two(literal(2)), lanes::divided),
            "div" if literal(2).is_some() => index(input(2).offset, lanes::divided),
            "rem" if literal(2).is_some() => index(input(2).offset, lanes::remainder),
            "bfi" => {
                let field = shifted(3, Exact::Is(0));
                let stride = field.stride.with(input(2).stride, i64::checked_add);
                let value = match bits {
                    64 => Value::untraced(stride).with_bases_of(&input(2)),
                    _ => Value::varying(stride),
                };
                let skew = field.skew.max(input(2).skew);
                Value { skew, ..value }
            }
            "shfl" if instruction.has("idx") => {
                Value::varying(lanes::uniform(Exact::Is(0), input(2).stride))
            }
            "shr" | "div" | "rem" | "neg" | "abs" => Value::varying(uniform()),
            "atom" | "call" if bits < 64 => Value::varying(Exact::Varies),
            _ if bits < 64 => Value::varying(uniform()),
            _ => Value::untraced(uniform()),
        }
    }

    /// What `ld.param` gives.
    fn parameter(&self, point: Point, load: &Instruction, element: usize) -> Value {
        let address = self.operand(point, 1);
        let is_wide = load.last_type().is_some_and(|(_, bits)| bits == 64);
        let base = match (&address.bases()[..], address.offset) {
            (_, Exact::Undefined) => return Value::default(),
            // An argument of a call, or its result.
            ([Base::Variable(..)], _) => {
                let body = self.program.body(point.frame);
                let slot = &load.operands[1];
                return match body.kind_of(slot) {
                    Some(SymbolKind::Variable(_)) => {
                        self.values[self.def_use.node(point.frame, slot.symbols[0])].clone()
                    }
                    _ => Value::untraced(Exact::Varies),
                };
            }
            _ if !is_wide => return Value::varying(address.stride),
            (&[Base::Parameter(index)], Exact::Is(offset)) => {
                let offset = u32::try_from(offset.saturating_add(8 * element as i64));
                offset.map_or(Base::Untraced, |offset| Base::Argument { index, offset })
            }
            _ => Base::Untraced,
        };
        Value {
            windows: Windows::ARGUMENT,
            operands: vec![base],
            ..Value::varying(address.stride)
        }
    }
}

/// A mask that keeps the high bits aligns an address. Any other makes an index.
fn masked(value: Value, mask: i64, bits: u32) -> Value {
    let stride = value.stride.with(Exact::Is(mask), lanes::masked);
    let number = Value::varying(stride);
    match mask {
        _ if bits < 64 => number.with_bases_of(&value),
        0..=0xffff_ffff => number,
        -0xffff_ffff..0 => Value {
            windows: value.windows,
            ..number.with_bases_of(&value)
        },
        _ => Value::untraced(stride).with_bases_of(&value),
    }
}

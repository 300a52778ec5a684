//! Constants within one call of a function: enough to see which way a `-G` build of libcu++ goes.
//!
//! Such code passes the memory order and the operation as arguments. Only a register with one
//! unconditional definition can be constant, so what this module finds holds on every path.

use crate::code::ptx::syntax::{Body, Instruction, Operand, StateSpace, SymbolKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constant {
    /// Zero-extended from `bits`.
    Integer {
        value: u64,
        bits: u32,
    },
    Function(usize),
}

impl Constant {
    fn integer(value: i64, bits: u32) -> Constant {
        let value = match bits {
            1 => u64::from(value != 0),
            _ => value as u64 & (u64::MAX >> (64 - bits)),
        };
        Constant::Integer { value, bits }
    }

    fn bits(self) -> u32 {
        match self {
            Constant::Integer { bits, .. } => bits,
            Constant::Function(_) => 64,
        }
    }
}

/// For each symbol: whether it is written exactly once, and in no other way.
pub fn defined_once(body: &Body) -> Vec<bool> {
    let mut writes = vec![0usize; body.symbols.len()];
    body.parameters.iter().for_each(|&it| writes[it] += 1);
    for (_, instruction) in body.instructions() {
        for &symbol in instruction.targets() {
            writes[symbol] += 1 + usize::from(instruction.guard.is_some());
        }
        // A parameter whose address is taken may be written through it.
        if matches!(instruction.name(), "mov" | "cvta" | "st" | "atom" | "red") {
            for symbol in instruction.sources() {
                if body.symbols[symbol].kind == SymbolKind::Variable(StateSpace::Parameter) {
                    writes[symbol] += 2;
                }
            }
        }
    }
    writes.into_iter().map(|count| count == 1).collect()
}

pub struct Constants<'a> {
    body: &'a Body,
    values: Vec<Option<Constant>>,
}

impl<'a> Constants<'a> {
    pub fn find(body: &'a Body, once: &[bool], arguments: &[Option<Constant>]) -> Constants<'a> {
        let values = body.symbols.iter().map(|symbol| match symbol.kind {
            SymbolKind::Function(function) => Some(Constant::Function(function)),
            _ => None,
        });
        let mut constants = Constants {
            body,
            values: values.collect(),
        };
        for (&symbol, argument) in body.parameters.iter().zip(arguments) {
            constants.values[symbol] = argument.filter(|_| once[symbol]);
        }
        for (_, instruction) in body.instructions() {
            if let [symbol] = instruction.targets()
                && once[*symbol]
            {
                constants.values[*symbol] = constants.evaluate(instruction);
            }
        }
        constants
    }

    /// The value of an operand that is one name.
    pub fn of(&self, operand: &Operand) -> Option<Constant> {
        self.values[operand.as_symbol()?]
    }

    /// Whether the instruction runs when it is reached, if that is known.
    pub fn runs(&self, instruction: &Instruction) -> Option<bool> {
        let Some(guard) = &instruction.guard else {
            return Some(true);
        };
        Some((self.number(&guard.predicate, 1)? != 0) != guard.negated)
    }

    fn typed(&self, operand: &Operand, bits: u32) -> Option<Constant> {
        match operand.integer() {
            Some(value) => Some(Constant::integer(value, bits)),
            None => self.of(operand).filter(|it| it.bits() == bits),
        }
    }

    fn number(&self, operand: &Operand, bits: u32) -> Option<u64> {
        match self.typed(operand, bits)? {
            Constant::Integer { value, .. } => Some(value),
            Constant::Function(_) => None,
        }
    }

    fn evaluate(&self, instruction: &Instruction) -> Option<Constant> {
        let (name, bits) = instruction.last_type()?;
        if bits > 64 || name.contains(['f', 'x']) {
            return None;
        }
        let is_at_start = |slot: &Operand| slot.address().is_some_and(|at| at.offset == 0);
        let fills = |target: &Operand| {
            target.as_symbol().is_some()
                && self.body.kind_of(target) == Some(SymbolKind::Register { bits })
        };
        match (instruction.name(), &instruction.operands[..]) {
            ("mov", [target, source]) if fills(target) => self.typed(source, bits),
            ("st", [slot, source]) if is_at_start(slot) => self.typed(source, bits),
            ("ld", [target, slot]) if instruction.moves_parameter("ld") && fills(target) => {
                let is_slot =
                    self.body.kind_of(slot)? == SymbolKind::Variable(StateSpace::Parameter);
                let stored = self.values[slot.symbols[0]].filter(|_| is_slot && is_at_start(slot));
                stored.filter(|constant| constant.bits() == bits)
            }
            ("not", [_, source]) if bits == 1 => {
                Some(Constant::integer((self.number(source, 1)? == 0).into(), 1))
            }
            ("setp", [_, left, right]) => {
                let widen = |value: u64| match name.starts_with('s') {
                    true => i128::from((value << (64 - bits)) as i64 >> (64 - bits)),
                    false => i128::from(value),
                };
                let order = widen(self.number(left, bits)?).cmp(&widen(self.number(right, bits)?));
                let holds = match instruction.qualifiers().next()? {
                    "eq" => order.is_eq(),
                    "ne" => order.is_ne(),
                    "lt" => order.is_lt(),
                    "le" => order.is_le(),
                    "gt" => order.is_gt(),
                    "ge" => order.is_ge(),
                    _ => return None,
                };
                Some(Constant::integer(holds.into(), 1))
            }
            _ => None,
        }
    }
}

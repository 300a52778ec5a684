//! PTX's integer instructions, on values that may not be known.

use crate::code::ptx::syntax::{Instruction, type_bits};
use std::cmp::Ordering;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Unknown,
    /// Bits above those of its type mean nothing.
    Known(u64),
    /// This address, plus an index that is not known.
    Indexed(u64),
}

impl Value {
    pub fn known(self) -> Option<u64> {
        match self {
            Value::Known(value) => Some(value),
            _ => None,
        }
    }

    pub fn plus(self, other: Value) -> Value {
        use Value::*;
        match (self, other) {
            (Known(a), Known(b)) => Known(a.wrapping_add(b)),
            // An address is larger than any offset.
            (Known(a), Indexed(b)) | (Indexed(a), Known(b) | Indexed(b)) => {
                Indexed((a as i64).max(b as i64) as u64)
            }
            (Known(a) | Indexed(a), Unknown) | (Unknown, Known(a) | Indexed(a)) => Indexed(a),
            (Unknown, Unknown) => Unknown,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Integer {
    pub bits: u32,
    is_signed: bool,
}

impl Integer {
    const PREDICATE: Integer = Integer {
        bits: 1,
        is_signed: false,
    };

    pub fn named(name: &str) -> Option<Integer> {
        let bits = type_bits(name).filter(|&bits| bits <= 64 && !name.contains(['f', 'm']))?;
        let is_signed = name.starts_with('s');
        Some(Integer { bits, is_signed })
    }

    pub fn extend(self, value: u64) -> i128 {
        let unused = 64 - self.bits;
        match self.is_signed {
            true => ((value << unused) as i64 >> unused).into(),
            false => (value << unused >> unused).into(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Kind {
    Move,
    Convert(Integer),
    Select,
    Add,
    /// With the number of low bits that are dropped.
    Multiply(u32),
    MultiplyAdd(u32),
    /// See [`Instruction::comparison`].
    Compare((Ordering, bool)),
    /// `shfl.sync.idx`, which is known where a lane asks itself. Its inputs are the value and both lanes.
    Broadcast,
    ShiftLeft,
    ShiftRight,
    Field,
    Unary(fn(i128) -> i128),
    Binary(fn(i128, i128) -> Option<i128>),
}

#[derive(Clone, Copy, Debug)]
pub struct Operation {
    kind: Kind,
    of: Integer,
}

impl Operation {
    pub const MOVE: Operation = Operation {
        kind: Kind::Move,
        of: Integer::PREDICATE,
    };

    /// A load of a call's argument or result, which may be narrower than its register.
    pub fn load(of: Integer) -> Operation {
        let kind = match of.bits {
            64 => Kind::Move,
            _ => Kind::Convert(of),
        };
        Operation { kind, of }
    }

    /// `None` if its result is never known.
    pub fn of(instruction: &Instruction) -> Option<Operation> {
        let of = Integer::named(instruction.last_type()?.0).filter(|_| !instruction.has("sat"))?;
        let dropped = if instruction.has("hi") { of.bits } else { 0 };
        let kind = match instruction.name() {
            "mov" => Kind::Move,
            "cvta" if instruction.has("global") || instruction.has("param") => Kind::Move,
            "cvt" => Kind::Convert(Integer::named(instruction.qualifiers().next()?)?),
            "selp" => Kind::Select,
            "add" => Kind::Add,
            "mul" => Kind::Multiply(dropped),
            "mad" => Kind::MultiplyAdd(dropped),
            "setp" if instruction.operands.len() == 3 => Kind::Compare(instruction.comparison()?),
            "shfl" if instruction.has("idx") => Kind::Broadcast,
            "shl" => Kind::ShiftLeft,
            "shr" => Kind::ShiftRight,
            "bfe" => Kind::Field,
            "neg" => Kind::Unary(|a| -a),
            "abs" => Kind::Unary(i128::abs),
            "not" => Kind::Unary(|a| !a),
            "sub" => Kind::Binary(i128::checked_sub),
            "div" => Kind::Binary(i128::checked_div),
            "rem" => Kind::Binary(i128::checked_rem),
            "and" => Kind::Binary(|a, b| Some(a & b)),
            "or" => Kind::Binary(|a, b| Some(a | b)),
            "xor" => Kind::Binary(|a, b| Some(a ^ b)),
            "min" if !instruction.has("relu") => Kind::Binary(|a, b| Some(a.min(b))),
            "max" if !instruction.has("relu") => Kind::Binary(|a, b| Some(a.max(b))),
            _ => return None,
        };
        Some(Operation { kind, of })
    }

    pub fn apply(self, [a, b, c]: [Value; 3]) -> Value {
        match self.kind {
            Kind::Move => a,
            Kind::Select => match c {
                Value::Known(c) if c & 1 == 1 => a,
                Value::Known(_) => b,
                _ => Value::Unknown,
            },
            Kind::Add => a.plus(b),
            Kind::MultiplyAdd(dropped) => {
                let kind = Kind::Multiply(dropped);
                Operation { kind, ..self }.apply([a, b, c]).plus(c)
            }
            _ => (self.compute(a, b.known(), c.known()))
                .map_or(Value::Unknown, |it| Value::Known(it as u64)),
        }
    }

    fn compute(self, a: Value, b: Option<u64>, c: Option<u64>) -> Option<i128> {
        let (a, bits) = (self.of.extend(a.known()?), self.of.bits);
        let second = || Some(self.of.extend(b?));
        Some(match self.kind {
            Kind::Convert(to) => to.extend(a as u64),
            Kind::Multiply(dropped) => a.wrapping_mul(second()?) >> dropped,
            Kind::Compare((order, holds)) => ((a.cmp(&second()?) == order) == holds).into(),
            Kind::Broadcast => (b? as u32 == c? as u32).then_some(a)?,
            Kind::ShiftLeft => a << bits.min(b? as u32),
            Kind::ShiftRight => a >> bits.min(b? as u32),
            Kind::Field => {
                let (first, length) = (b? as u8 as u32, c? as u8 as u32);
                (length > 0 && first + length <= bits).then_some(())?;
                let field = Integer {
                    bits: length,
                    ..self.of
                };
                field.extend((a >> first) as u64)
            }
            Kind::Unary(apply) => apply(a),
            Kind::Binary(apply) => apply(a, second()?)?,
            Kind::Move | Kind::Select | Kind::Add | Kind::MultiplyAdd(_) => return None,
        })
    }
}

//! The value of an instruction that only computes.

use super::values::{Conversion, Id, Operation, Value, Values};
use crate::code::ptx::syntax::{Instruction, type_bits};
use std::cmp::Ordering;

/// Their result depends on their operands alone.
const PURE: [&str; 22] = [
    "mov", "add", "sub", "mul", "mad", "shl", "shr", "and", "or", "xor", "not", "neg", "cvt",
    "cvta", "setp", "selp", "min", "max", "rem", "div", "bfe", "prmt",
];

pub fn is_pure(instruction: &Instruction) -> bool {
    PURE.contains(&instruction.name()) && !instruction.has("cc")
}

pub fn evaluate(values: &mut Values, instruction: &Instruction, inputs: &[Id]) -> Id {
    let other = Operation::Other(instruction.opcode.clone());
    integer(values, instruction, inputs).unwrap_or_else(|| values.apply(other, inputs.to_vec()))
}

fn is_integer(kind: &str) -> bool {
    kind == "pred" || !kind.contains(['f', 'x', 'e'])
}

fn integer(values: &mut Values, instruction: &Instruction, inputs: &[Id]) -> Option<Id> {
    let (kind, bits) = instruction.last_type()?;
    (is_integer(kind) && bits <= 64 && !instruction.has("sat")).then_some(())?;
    let is_signed = kind.starts_with('s');
    Some(match (instruction.name(), inputs) {
        // A generic address names the same location.
        ("mov" | "cvta", &[source]) => source,
        ("cvt", &[source]) => {
            let target = instruction
                .qualifiers()
                .next()
                .filter(|it| is_integer(it))?;
            let to = type_bits(target).filter(|&it| it >= 16)?;
            convert(values, source, is_signed, bits, to)
        }
        ("add", &[a, b]) if bits == 64 => values.sum(&[(a, 1), (b, 1)], 0),
        ("sub", &[a, b]) if bits == 64 => values.sum(&[(a, 1), (b, -1)], 0),
        ("add", &[a, b]) => values.apply(Operation::Add { bits }, vec![a, b]),
        ("shl", &[a, by]) if bits == 64 => {
            let by = values.as_constant(by).filter(|by| (0..32).contains(by))?;
            let index = as_index(values, a);
            values.sum(&[(index, 1 << by)], 0)
        }
        ("shl", &[_, _]) if bits == 32 => values.apply(Operation::ShiftLeft, inputs.to_vec()),
        ("mul" | "mad", &[mut a, factor, ref added @ ..]) => {
            let factor = values
                .as_constant(factor)
                .filter(|&it| is_signed || it >= 0)?;
            if instruction.has("wide") && bits == 32 {
                a = convert(values, a, is_signed, 32, 64);
                a = as_index(values, a);
            } else if !instruction.has("lo") || bits != 64 {
                return None;
            }
            let added = added.iter().map(|&it| (it, 1));
            values.sum(&Vec::from_iter(added.chain([(a, factor)])), 0)
        }
        ("and", &[a, b]) => match values.as_constant(b).and_then(|it| i32::try_from(it).ok()) {
            Some(mask @ 0..) => masked(values, a, mask.into()),
            _ => values.apply(Operation::And, vec![a, b]),
        },
        ("or", [_, _]) => values.apply(Operation::Or, inputs.to_vec()),
        ("not", &[source]) if bits == 1 => values.not(source),
        ("xor", &[source, mask]) if bits == 1 => match values.as_constant(mask)? {
            0 => source,
            _ => values.not(source),
        },
        ("selp", [_, _, _]) => values.apply(Operation::Select, inputs.to_vec()),
        ("setp", &[a, b]) => {
            let less = Operation::Less { is_signed, bits };
            let (order, holds) = instruction.comparison()?;
            let test = match order {
                Ordering::Equal => values.apply(Operation::Equal, vec![a, b]),
                Ordering::Less => values.apply(less, vec![a, b]),
                Ordering::Greater => values.apply(less, vec![b, a]),
            };
            if holds { test } else { values.not(test) }
        }
        _ => return None,
    })
}

/// The compiler writes `4 * (i & 63)` in several ways. Masks are moved inwards, so that all are one.
fn masked(values: &mut Values, id: Id, mask: i64) -> Id {
    if let Some((narrow, is_signed)) = widened(values, id) {
        let inner = masked(values, narrow, mask);
        return convert(values, inner, is_signed, 32, 64);
    }
    match values.get(id).clone() {
        Value::Apply(Operation::ShiftLeft, inputs)
            if matches!(values.as_constant(inputs[1]), Some(0..31)) =>
        {
            let by = values.as_constant(inputs[1]).unwrap_or(0);
            let inner = masked(values, inputs[0], mask >> by);
            values.apply(Operation::ShiftLeft, vec![inner, inputs[1]])
        }
        Value::Sum(terms, 0)
            if terms.len() == 1 && terms[0].1 > 0 && terms[0].1.count_ones() == 1 =>
        {
            let (term, factor) = terms[0];
            let inner = masked(values, term, mask / factor);
            values.sum(&[(inner, factor)], 0)
        }
        _ => {
            let mask = values.constant(mask);
            values.apply(Operation::And, vec![id, mask])
        }
    }
}

fn convert(values: &mut Values, id: Id, mut is_signed: bool, from: u32, to: u32) -> Id {
    let mask_of = |id: Id| match values.get(id) {
        Value::Apply(Operation::And, inputs) if from == 32 => {
            values.as_constant(inputs[1]).filter(|&it| it >= 0)
        }
        _ => None,
    };
    is_signed &= mask_of(id).is_none();
    if let Value::Apply(Operation::ShiftLeft, inputs) = values.get(id)
        && let (Some(mask), Some(by @ 0..31)) = (mask_of(inputs[0]), values.as_constant(inputs[1]))
        && to == 64
        && mask << by <= i32::MAX.into()
    {
        let inner = convert(values, inputs[0], false, from, to);
        return values.sum(&[(inner, 1 << by)], 0);
    }
    let conversion = Conversion {
        is_signed,
        from,
        to,
    };
    values.apply(Operation::Convert(conversion), vec![id])
}

/// The 32-bit value that this one is widened from, and whether that is signed.
fn widened(values: &Values, id: Id) -> Option<(Id, bool)> {
    match values.get(id) {
        Value::Apply(Operation::Convert(it), inputs) if (it.from, it.to) == (32, 64) => {
            Some((inputs[0], it.is_signed))
        }
        _ => None,
    }
}

/// One form for a widened index: signed, and with its constant taken out. The compiler varies both from
/// use to use. Where they made a difference, one of the uses would be out of bounds.
fn as_index(values: &mut Values, id: Id) -> Id {
    let Some((mut index, _)) = widened(values, id) else {
        return id;
    };
    let mut offset = 0;
    while let Value::Apply(Operation::Add { .. }, inputs) = values.get(index)
        && let Some(constant) = values.as_constant(inputs[1])
    {
        (index, offset) = (inputs[0], offset + constant);
    }
    let wide = convert(values, index, true, 32, 64);
    values.sum(&[(wide, 1)], offset)
}

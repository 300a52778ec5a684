//! The registers that one instruction reads and writes.
//!
//! A listing names only the first register of a wide operand. The opcode tells how many follow.

use super::control::Control;
use super::listing::{Instruction, integer, words};
use super::opcodes;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Register {
    General(u16),
    Uniform(u16),
    Predicate(u16),
    UniformPredicate(u16),
    /// Where `BAR.RED` leaves its result for `B2R`.
    BarrierResult,
}

impl Register {
    pub const STACK_POINTER: Register = Register::General(1);

    /// The first register that an operand names. `RZ` and `PT` are constants.
    pub fn named(operand: &str) -> Option<Register> {
        words(operand).find_map(|word| Register::after(word, 0))
    }

    fn after(word: &str, distance: u16) -> Option<Register> {
        let (file, number) = word.split_at(word.find(|c: char| c.is_ascii_digit())?);
        let number = u16::from(number.parse::<u8>().ok()?);
        match file {
            "R" => Some(Register::General(number + distance)),
            "UR" => Some(Register::Uniform(number + distance)),
            "P" => Some(Register::Predicate(number)),
            "UP" => Some(Register::UniformPredicate(number)),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Uses {
    pub results: Vec<Register>,
    /// Without the guard and the address.
    pub inputs: Vec<Register>,
    pub address: Vec<Register>,
}

impl Uses {
    pub fn of(instruction: &Instruction<'_>, control: &Control<'_>) -> Uses {
        let operands: Vec<_> = instruction.operands().collect();
        let results = match control {
            Control::Next => result_count(instruction, &operands),
            _ => 0,
        };
        let mut uses = Uses::default();
        for (index, operand) in operands.iter().enumerate() {
            let (list, span) = match index.checked_sub(results) {
                None => (&mut uses.results, result_span(instruction)),
                Some(_) if is_address(operand) => {
                    (&mut uses.address, address_span(instruction, operand))
                }
                Some(input) => (&mut uses.inputs, input_span(instruction, input)),
            };
            if matches!(*operand, "PR" | "UPR") {
                let mask = operands.last().and_then(|last| integer(last));
                let chosen = (0..7).filter(|bit| mask.is_none_or(|mask| mask >> bit & 1 == 1));
                list.extend(chosen.map(match *operand {
                    "PR" => Register::Predicate,
                    _ => Register::UniformPredicate,
                }));
            }
            // A descriptor holds a cache policy, and no part of the address.
            let described = operand.strip_prefix("desc[");
            let described = described.and_then(|rest| rest.split_once("]["));
            for word in words(described.map_or(operand, |(_, address)| address)) {
                list.extend((0..span).filter_map(|distance| Register::after(word, distance)));
            }
        }
        match instruction.name() {
            "BAR" if instruction.has("RED") => uses.results.push(Register::BarrierResult),
            "B2R" => uses.inputs.push(Register::BarrierResult),
            _ => {}
        }
        uses.results.dedup();
        uses
    }
}

/// `[R2+0x4]` or `desc[UR4][R2.64]`, but not the constant `c[0x0][R2]`.
pub fn is_address(operand: &str) -> bool {
    ["[", "desc[", "gdesc["]
        .iter()
        .any(|start| operand.starts_with(start))
}

pub fn is_predicate(operand: &str) -> bool {
    let name = operand.trim_start_matches(['!', 'U']);
    name.starts_with('P') && name != "PR"
}

/// How many of the leading operands are written.
fn result_count(instruction: &Instruction<'_>, operands: &[&str]) -> usize {
    if let Some(address) = operands.iter().position(|operand| is_address(operand)) {
        return address.min(if is_matrix_product(instruction) { 1 } else { 2 });
    }
    let predicates = |from: usize| {
        let rest = operands.iter().skip(from);
        rest.take_while(|operand| is_predicate(operand)).count()
    };
    match instruction.name() {
        "BAR" | "NANOSLEEP" | "R2B" | "RPCMOV" | "SETCTAID" | "SETLMEMBASE" | "WARPSYNC" => 0,
        "B2R" => operands.len(),
        "VOTE" | "VOTEU" => operands.len().saturating_sub(1),
        "ELECT" | "IMNMX" | "LOP3" | "MATCH" | "QSPC" | "R2UR" | "SHFL" | "UIMNMX" | "ULOP3" => {
            predicates(0) + 1
        }
        _ if predicates(0) > 0 => predicates(0).min(2),
        // Carries follow the sum.
        _ => 1 + predicates(1),
    }
}

fn is_matrix_product(instruction: &Instruction<'_>) -> bool {
    instruction.name().ends_with("MMA")
}

/// The registers of the value that an access moves, or of one of its two halves.
fn data_span(instruction: &Instruction<'_>) -> Option<u16> {
    match instruction.name() {
        "LDSM" | "STSM" => Some(match instruction.modifiers().last() {
            Some("4") => 4,
            Some("2") => 2,
            _ => 1,
        }),
        "ATOM" | "ATOMG" | "ATOMS" | "LD" | "LDC" | "LDCU" | "LDG" | "LDGMC" | "LDL" | "LDS"
        | "RED" | "REDAS" | "REDG" | "ST" | "STAS" | "STG" | "STL" | "STS" | "ULDC" => {
            Some((opcodes::width(instruction) / 4).clamp(1, 4) as u16)
        }
        _ => None,
    }
}

/// The registers of a conversion's result and of its input.
fn conversion_spans(instruction: &Instruction<'_>) -> Option<[u16; 2]> {
    let float = instruction.has("F64");
    let integer = instruction.has_any(&["S64", "U64"]);
    let is_wide = match instruction.name().trim_start_matches('U') {
        "F2F" => {
            let widens = instruction
                .modifiers()
                .find(|name| name.ends_with(['2', '4', '6']));
            [widens == Some("F64"), float && widens != Some("F64")]
        }
        "F2I" => [integer, float],
        "I2F" => [float, integer],
        "FRND" => [float, float],
        _ => return None,
    };
    Some(is_wide.map(|wide| 1 + u16::from(wide)))
}

/// Whether every operand is a pair. A funnel shift names both halves.
fn works_on_pairs(instruction: &Instruction<'_>) -> bool {
    match instruction.name() {
        "DADD" | "DFMA" | "DMNMX" | "DMUL" | "DSETP" | "FADD2" | "FFMA2" | "FMUL2" => true,
        "SHF" | "USHF" => false,
        _ => instruction.has_any(&["64", "S64", "U64"]),
    }
}

fn result_span(instruction: &Instruction<'_>) -> u16 {
    let converted = conversion_spans(instruction).map(|[result, _]| result);
    let known = data_span(instruction).or(converted);
    known.unwrap_or_else(|| match instruction.name() {
        _ if is_matrix_product(instruction) => accumulator_span(instruction),
        "CS2R" | "CS2UR" => 2 - u16::from(instruction.has("32")),
        "LEPC" | "SYNCS" => 2,
        "MATCH" => 1,
        _ => 1 + u16::from(works_on_pairs(instruction) || instruction.has("WIDE")),
    })
}

fn input_span(instruction: &Instruction<'_>, input: usize) -> u16 {
    let converted = conversion_spans(instruction).map(|[_, input]| input);
    let known = data_span(instruction).or(converted);
    known.unwrap_or_else(|| match instruction.name() {
        _ if is_matrix_product(instruction) => accumulator_span(instruction).max(4),
        "IMAD" | "UIMAD" if instruction.has_any(&["WIDE", "HI"]) => 1 + u16::from(input == 2),
        _ => 1 + u16::from(works_on_pairs(instruction)),
    })
}

/// One thread's share of a product whose shape is `16816`, `8x8x4` or `64x128x16`.
fn accumulator_span(instruction: &Instruction<'_>) -> u16 {
    let is_shape = |name: &&str| name.starts_with(|c: char| c.is_ascii_digit());
    let mut modifiers = instruction.modifiers().skip_while(|name| !is_shape(name));
    let shape = modifiers.next().unwrap_or_default();
    let columns = shape.strip_prefix("64x").and_then(|rest| {
        let (columns, _) = rest.split_once('x')?;
        columns.parse::<u16>().ok()
    });
    let elements = match columns {
        Some(columns) => columns.min(256) / 2,
        None if shape.starts_with("16") => 4,
        None => 2,
    };
    match (instruction.name(), modifiers.next()) {
        ("DMMA", _) => elements * 2,
        (_, Some("F16")) => (elements / 2).max(2),
        _ => elements,
    }
}

fn address_span(instruction: &Instruction<'_>, operand: &str) -> u16 {
    let is_dimension = |name: &str| name.strip_suffix('D')?.parse::<u8>().ok();
    match instruction.modifiers().find_map(is_dimension) {
        // A tensor copy's coordinates follow its address in shared memory and its mbarrier.
        Some(dimensions) if instruction.operand(0) == Some(operand) => 2 + u16::from(dimensions),
        _ if operand.contains(".U32") => 1,
        _ if instruction.name() == "LDGSTS" => 1,
        _ => 1 + u16::from(instruction.has("E") || operand.contains(".64")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The results, the inputs and the address, with `|` between them.
    fn described(line: &str) -> String {
        let (opcode, operands) = line.split_once(' ').unwrap();
        let instruction = Instruction {
            guard: None,
            opcode,
            operands,
        };
        let uses = Uses::of(&instruction, &Control::Next);
        let name = |register: &Register| match register {
            Register::General(number) => format!("R{number}"),
            Register::Uniform(number) => format!("UR{number}"),
            Register::Predicate(number) => format!("P{number}"),
            Register::UniformPredicate(number) => format!("UP{number}"),
            Register::BarrierResult => "barrier".into(),
        };
        let lists = [uses.results, uses.inputs, uses.address];
        lists
            .map(|list| Vec::from_iter(list.iter().map(name)).join(" "))
            .join("|")
    }

    #[test]
    fn wide_operands_and_hidden_results_are_found() {
        for (line, expected) in [
            ("IADD3 R0, P0, P1, R2, -R3, RZ", "R0 P0 P1|R2 R3|"),
            ("IMAD.WIDE.U32 R2, R5, 0x4, R6", "R2 R3|R5 R6 R7|"),
            ("SHF.L.U64.HI R3, R2, 0x2, R5", "R3|R2 R5|"),
            ("DFMA R6, R2, 3, R8", "R6 R7|R2 R3 R8 R9|"),
            ("F2F.F32.F64 R6, R2", "R6|R2 R3|"),
            ("F2I.S64.TRUNC R6, R2", "R6 R7|R2|"),
            ("LDG.E.128 R8, desc[UR4][R2.64]", "R8 R9 R10 R11||R2 R3"),
            ("ATOMG.E.ADD.F64 PT, R4, [R2], R6", "R4 R5|R6 R7|R2 R3"),
            ("STS.64 [R5+UR4], R2", "|R2 R3|R5 UR4"),
            ("SHFL.IDX PT, R0, R3, R4, 0x1f", "R0|R3 R4|"),
            ("VOTE.ANY P0, !P1", "P0|P1|"),
            ("PLOP3.LUT P0, PT, P1, P2, UP0, 0x80, 0x0", "P0|P1 P2 UP0|"),
            ("P2R R0, PR, RZ, 0x5", "R0|P0 P2|"),
            ("R2P PR, R0, 0x2", "P1|R0|"),
            ("BAR.RED.OR 0x0, P0", "barrier|P0|"),
            ("B2R.RESULT RZ, P1", "P1|barrier|"),
        ] {
            assert_eq!(described(line), expected, "{line}");
        }
    }
}

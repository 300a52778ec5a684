//! Where control can go from each instruction of one section.

use super::listing::{Instruction, Section, integer, words};
use crate::reachability::{Edges, reachable, reversed};
use fixedbitset::FixedBitSet;
use std::collections::HashMap;

/// How far before a call its target's address is looked for.
const LOOK_BACK: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Control<'a> {
    Next,
    /// To one of these. The next instruction is among them if the jump has a condition in its operands.
    Jump(Vec<usize>),
    /// To a subroutine in this section.
    Call(usize),
    /// To a function outside it.
    CallOut(&'a str),
    /// To whatever a register points at.
    CallPointer,
    /// The text says what cannot be followed.
    Unknown(&'static str),
    Return,
    Exit,
    Trap,
}

pub struct Flow<'a> {
    pub controls: Vec<Control<'a>>,
    /// The instructions that control can come to from anywhere but the one before.
    pub targets: FixedBitSet,
    blocks: Vec<usize>,
    /// A return leads to one extra node, and that to the instruction after every call.
    successors: Edges,
}

impl<'a> Flow<'a> {
    /// `pointed_at` are the subroutines of this section that a call through a pointer can reach.
    pub fn new(
        section: &Section<'a>,
        addresses: &HashMap<u64, &'a str>,
        pointed_at: &[usize],
    ) -> Flow<'a> {
        let count = section.instructions.len();
        let controls: Vec<_> = (0..count)
            .map(|at| control(section, at, addresses))
            .collect();
        let mut targets = FixedBitSet::with_capacity(count + 1);
        let mut successors = vec![Vec::new(); count + 1];
        for (at, control) in controls.iter().enumerate() {
            let next = (at + 1 < count).then_some(at + 1);
            match control {
                Control::Jump(to) => {
                    successors[at].extend(to);
                    targets.extend(to.iter().copied());
                }
                Control::Call(to) => {
                    successors[at].push(*to);
                    successors[count].extend(next);
                    targets.extend([*to, at + 1]);
                }
                Control::Return => successors[at].push(count),
                Control::Exit | Control::Trap => {}
                Control::CallOut(_) => {
                    successors[at].extend(next);
                    targets.insert(at + 1);
                }
                Control::CallPointer => {
                    successors[at].extend(pointed_at.iter().chain(&next));
                    successors[count].extend(next.filter(|_| !pointed_at.is_empty()));
                    targets.extend(pointed_at.iter().copied().chain([at + 1]));
                }
                Control::Next | Control::Unknown(_) => successors[at].extend(next),
            }
            let instruction = &section.instructions[at];
            let may_not_run = instruction.guard.is_some() || instruction.second_guard().is_some();
            if may_not_run && *control != Control::Next {
                successors[at].extend(next);
            }
        }
        let mut block = 0;
        let blocks = (0..count).map(|at| {
            block += usize::from(targets[at] || (at > 0 && controls[at - 1] != Control::Next));
            block
        });
        Flow {
            blocks: blocks.collect(),
            controls,
            targets,
            successors,
        }
    }

    pub fn same_block(&self, first: usize, second: usize) -> bool {
        self.blocks[first] == self.blocks[second]
    }

    /// These instructions, and all that can run before one of them.
    pub fn leading_to(&self, ends: Vec<usize>) -> FixedBitSet {
        reachable(&reversed(&self.successors), ends, |_, _| true)
    }

    /// These instructions, and all that can run after one of them.
    pub fn following(&self, starts: Vec<usize>) -> FixedBitSet {
        reachable(&self.successors, starts, |_, _| true)
    }
}

fn control<'a>(section: &Section<'a>, at: usize, addresses: &HashMap<u64, &'a str>) -> Control<'a> {
    let instruction = &section.instructions[at];
    let count = section.instructions.len();
    let local = |label: &str| Some(*section.labels.get(label.trim())?).filter(|to| *to < count);
    let target = instruction.label().and_then(local);
    let unknown_jump = Control::Unknown("a jump whose targets are not known");
    match instruction.name() {
        _ if instruction.never_runs() => Control::Next,
        "BRA" | "JMP" => {
            let has_condition =
                !instruction.operands.starts_with('`') || instruction.has_any(&["DIV", "CONV"]);
            match (target, has_condition && at + 1 < count) {
                (Some(target), true) => Control::Jump(vec![at + 1, target]),
                (Some(target), false) => Control::Jump(vec![target]),
                (None, _) => unknown_jump,
            }
        }
        "BRX" | "BRXU" | "JMX" | "JMXU" => {
            let list = instruction
                .operands
                .split_once("BRANCH_TARGETS")
                .and_then(|(_, rest)| rest.split_once('"'));
            let targets = list.and_then(|(list, _)| list.split(',').map(local).collect());
            targets.map_or(unknown_jump, Control::Jump)
        }
        "CALL" => {
            let mut words = instruction.operands.split([' ', ',']);
            let register = words.find(|word| word.trim_start_matches('U').starts_with('R'));
            match (register, target, instruction.label()) {
                (Some(register), ..) => call_by_register(section, at, register, addresses),
                (_, Some(target), _) => Control::Call(target),
                (.., Some(name)) => Control::CallOut(name),
                _ => Control::Unknown("a call whose target is not known"),
            }
        }
        "RET" => Control::Return,
        "EXIT" | "KILL" => Control::Exit,
        "BPT" if instruction.has("TRAP") => Control::Trap,
        _ => Control::Next,
    }
}

fn call_by_register<'a>(
    section: &Section<'a>,
    at: usize,
    register: &str,
    addresses: &HashMap<u64, &'a str>,
) -> Control<'a> {
    let callee_within = |from: usize| {
        let slot = table_slot(&section.instructions[from..at], register)?;
        addresses.get(&u64::from(slot)).copied()
    };
    // Before a label, or under a guard, the program may have chosen among several targets.
    let earliest = at.saturating_sub(LOOK_BACK);
    let labels = section.labels.values().copied().filter(|&to| to <= at);
    let guarded = (earliest..at).filter(|&it| section.instructions[it].guard.is_some());
    let choices = labels.chain(guarded.map(|it| it + 1));
    let driver_call =
        callee_within(earliest).filter(|it| matches!(*it, "vprintf" | "__assertfail"));
    let callee = callee_within(choices.fold(earliest, usize::max)).or(driver_call);
    callee.map_or(Control::CallPointer, Control::CallOut)
}

/// The driver's functions, such as `vprintf`, are called through an address in constant bank 4.
fn table_slot(before: &[Instruction<'_>], register: &str) -> Option<u32> {
    let (at, load) = last_write(before, register)?;
    let source = load.operands().last()?;
    if let Some(rest) = source.strip_prefix("c[0x4][")
        && let Some(index) = rest.strip_suffix(']')
    {
        return constant(&before[..at], index);
    }
    let is_move = load.name() == "MOV" || load.opcode == "IMAD.U32" || load.has("MOV");
    if !is_move {
        return None;
    }
    table_slot(&before[..at], source)
}

fn constant(before: &[Instruction<'_>], operand: &str) -> Option<u32> {
    if matches!(operand, "RZ" | "URZ") {
        return Some(0);
    }
    integer(operand).or_else(|| {
        let (at, write) = last_write(before, operand)?;
        let is_move = matches!(write.name(), "MOV" | "UMOV") || write.has("MOV");
        constant(&before[..at], write.operands().last().filter(|_| is_move)?)
    })
}

fn last_write<'a>(before: &[Instruction<'a>], register: &str) -> Option<(usize, Instruction<'a>)> {
    let writes = |instruction: &Instruction<'_>| {
        instruction
            .operand(0)
            .is_some_and(|first| !first.contains('[') && words(first).next() == Some(register))
    };
    let at = before.iter().rposition(writes)?;
    Some((at, before[at]))
}

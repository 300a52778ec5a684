//! Which branches depend on the value that an access reads.
//!
//! Values are followed through registers only, and a register pair by its lower half.

use super::control::{Control, Flow};
use super::listing::{Instruction, words};
use std::collections::HashMap;

/// The search for one access gives up after this many steps, with what it has found.
const MAX_STEPS: usize = 20_000;

/// `R0` to `R255`, then the uniform registers, the predicates and the uniform predicates.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Registers([u128; 3]);

impl Registers {
    fn named(operand: &str, span: usize) -> Registers {
        let mut set = Registers::default();
        for word in words(operand) {
            let files = [
                ("R", 0, 256),
                ("UR", 256, 96),
                ("P", 352, 8),
                ("UP", 360, 8),
            ];
            for (prefix, base, size) in files {
                let number = word
                    .strip_prefix(prefix)
                    .and_then(|digits| digits.parse::<u8>().ok());
                let numbers = number.map_or(0..0, |number| {
                    usize::from(number)..size.min(usize::from(number) + span)
                });
                numbers.for_each(|number| {
                    set.0[(base + number) / 128] |= 1 << ((base + number) % 128)
                });
            }
        }
        set
    }

    fn or(self, other: Registers) -> Registers {
        Registers([0, 1, 2].map(|part| self.0[part] | other.0[part]))
    }

    fn without(self, other: Registers) -> Registers {
        Registers([0, 1, 2].map(|part| self.0[part] & !other.0[part]))
    }

    fn meets(self, other: Registers) -> bool {
        self.without(other) != self
    }

    fn is_empty(self) -> bool {
        self == Registers::default()
    }
}

#[derive(Clone, Copy, Default)]
struct Uses {
    reads: Registers,
    writes: Registers,
    /// What it always overwrites.
    kills: Registers,
    /// What decides whether it runs, or where it jumps.
    conditions: Registers,
}

fn uses(instruction: &Instruction<'_>, control: &Control<'_>) -> Uses {
    let operands: Vec<_> = instruction.operands().collect();
    let is_predicate = |operand: &str| operand.trim_start_matches('U').starts_with('P');
    let is_register = |operand: &str| operand.trim_start_matches('U').starts_with('R');
    let also_gives_register = matches!(
        instruction.name(),
        "ATOM" | "ATOMG" | "LOP3" | "MATCH" | "QSPC" | "SHFL" | "ULOP3"
    );
    let results = match operands[..] {
        _ if *control != Control::Next
            || matches!(instruction.name(), "BAR" | "NANOSLEEP" | "WARPSYNC") =>
        {
            0
        }
        [first, second, _, ..]
            if is_predicate(first) && (is_predicate(second) || also_gives_register) =>
        {
            2
        }
        [first, second, _, ..] if is_register(first) && is_predicate(second) => 2,
        [first, ..] if is_register(first) || is_predicate(first) => 1,
        _ => 0,
    };
    let span = match () {
        () if instruction.has("128") => 4,
        () if instruction.has("64") || instruction.has("WIDE") => 2,
        () => 1,
    };
    let mut uses = Uses::default();
    for (index, operand) in operands.iter().enumerate() {
        match index < results {
            true => {
                uses.writes = uses.writes.or(Registers::named(
                    operand,
                    if is_register(operand) { span } else { 1 },
                ))
            }
            false => uses.reads = uses.reads.or(Registers::named(operand, 1)),
        }
    }
    match instruction.guard {
        Some(guard) => uses.conditions = Registers::named(guard, 1),
        None => uses.kills = uses.writes,
    }
    if let Some(guard) = instruction.second_guard() {
        uses.conditions = uses.conditions.or(Registers::named(guard, 1));
    }
    if matches!(control, Control::Jump(_)) {
        uses.conditions = uses.conditions.or(uses.reads);
    }
    uses.reads = uses.reads.or(uses.conditions);
    uses
}

pub struct Steering<'a, 'b> {
    flow: &'a Flow<'b>,
    uses: Vec<Uses>,
    /// Before each instruction: the registers that may still reach a condition.
    relevant: Vec<Registers>,
}

impl<'a, 'b> Steering<'a, 'b> {
    pub fn new(instructions: &[Instruction<'_>], flow: &'a Flow<'b>) -> Steering<'a, 'b> {
        let pairs = instructions.iter().zip(&flow.controls);
        let uses: Vec<_> = pairs
            .map(|(instruction, control)| uses(instruction, control))
            .chain([Uses::default()])
            .collect();
        let mut relevant = vec![Registers::default(); uses.len()];
        let mut pending: std::collections::BTreeSet<_> = (0..uses.len()).collect();
        while let Some(at) = pending.pop_last() {
            let after = flow
                .successors(at)
                .iter()
                .fold(Registers::default(), |all, next| all.or(relevant[*next]));
            let own = &uses[at];
            let needed = if after.meets(own.writes) {
                own.reads
            } else {
                own.conditions
            };
            let before = after.without(own.kills).or(needed);
            if std::mem::replace(&mut relevant[at], before) != before {
                pending.extend(flow.predecessors(at));
            }
        }
        Steering {
            flow,
            uses,
            relevant,
        }
    }

    /// The instructions whose condition depends on what the one at `read` gives.
    pub fn steered_by(&self, read: usize) -> Vec<usize> {
        let mut seen: HashMap<usize, Registers> = HashMap::new();
        let mut steered = Vec::new();
        let mut pending = vec![(read, self.uses[read].writes)];
        for _ in 0..MAX_STEPS {
            let Some((from, tainted)) = pending.pop() else {
                break;
            };
            for &at in self.flow.successors(from) {
                let tainted = tainted.without(tainted.without(self.relevant[at]));
                let known = seen.entry(at).or_default();
                if tainted.without(*known).is_empty() {
                    continue;
                }
                *known = known.or(tainted);
                let own = &self.uses[at];
                if tainted.meets(own.conditions) {
                    steered.push(at);
                }
                let after = match tainted.meets(own.reads) {
                    true => tainted.or(own.writes),
                    false => tainted.without(own.kills),
                };
                pending.push((at, after));
            }
        }
        steered.sort_unstable();
        steered.dedup();
        steered
    }
}

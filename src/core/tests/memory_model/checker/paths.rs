//! The paths through one thread's code, with the values that it reads left open.

use super::relation::{MAX_EVENTS, Set, bit};
use super::{Code, Instruction, Operand, Position};

/// A constant, plus what an event read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Value {
    pub read: Option<usize>,
    pub constant: i32,
}

impl Value {
    fn sources(self) -> Set {
        self.read.map_or(0, bit)
    }

    /// The same value, once the thread's events are numbered from `first`.
    pub fn moved_to(self, first: usize) -> Value {
        Value {
            read: self.read.map(|event| event + first),
            ..self
        }
    }
}

#[derive(Clone, Copy)]
pub struct Event {
    pub position: Position,
    pub instruction: Instruction,
    pub operand: Value,
    /// The events that decide whether it happens, or what it writes.
    pub depends_on: Set,
}

/// What must hold for the thread to take the path.
#[derive(Clone, Copy)]
pub struct Condition {
    pub events_before: usize,
    pub left: Value,
    pub right: Value,
    pub equal: bool,
}

#[derive(Clone, Default)]
pub struct Path {
    pub events: Vec<Event>,
    pub conditions: Vec<Condition>,
    pub registers: Vec<Value>,
    /// It ends in a loop that ran out of retries.
    pub stalls: bool,
    /// That loop has nothing but fences, and the access that it polls with.
    pub polls: bool,
    /// Each read or wait that has steered the thread, and the instruction at which it stops doing so.
    pub controls: Vec<(Set, usize)>,
    next: usize,
    retries: u32,
}

impl Path {
    fn value(&self, operand: Operand) -> Value {
        match operand {
            Operand::Register(register) => self.registers[register],
            Operand::Constant(constant) => Value {
                read: None,
                constant,
            },
        }
    }

    fn push(&mut self, position: Position, instruction: Instruction, operand: Value) -> usize {
        assert!(self.events.len() < MAX_EVENTS, "a thread is too long");
        let controls = self.controls.iter();
        let in_force = controls.filter(|(_, until)| position.instruction < *until);
        self.events.push(Event {
            position,
            instruction,
            operand,
            depends_on: in_force.fold(operand.sources(), |all, (reads, _)| all | reads),
        });
        self.events.len() - 1
    }

    fn jump(&mut self, target: usize, instructions: &[Instruction]) {
        if target < self.next {
            let acts = |it: &&Instruction| {
                !matches!(
                    it,
                    Instruction::Fence(_) | Instruction::Jump { .. } | Instruction::Add { .. }
                )
            };
            self.polls = instructions[target..self.next].iter().filter(acts).count() <= 1;
            self.stalls = self.retries == 0;
            self.retries = self.retries.saturating_sub(1);
        }
        self.next = target;
    }
}

pub fn of_thread(code: &Code, thread: usize) -> Vec<Path> {
    let instructions = &code.threads[thread].instructions;
    let mut start = Path {
        retries: code.retries,
        ..Path::default()
    };
    for &constant in &code.threads[thread].registers {
        start
            .registers
            .push(start.value(Operand::Constant(constant)));
    }
    let (mut open, mut done) = (vec![start], Vec::new());
    while let Some(mut path) = open.pop() {
        while !path.stalls && path.next < instructions.len() {
            open.extend(step(&mut path, thread, instructions));
        }
        done.push(path);
    }
    done
}

/// Runs one instruction. At a jump that hangs on a read, returns the path that takes it.
fn step(path: &mut Path, thread: usize, instructions: &[Instruction]) -> Option<Path> {
    let position = Position {
        thread,
        instruction: path.next,
    };
    let instruction = instructions[path.next];
    path.next += 1;
    match instruction {
        Instruction::Add {
            result,
            operand,
            constant,
        } => {
            path.registers[result] = path.value(operand);
            path.registers[result].constant += constant;
        }
        Instruction::Access {
            operand, result, ..
        } => {
            let read = Some(path.push(position, instruction, path.value(operand)));
            if let Some(result) = result {
                path.registers[result] = Value { read, constant: 0 };
            }
        }
        Instruction::Fence(_)
        | Instruction::ProxyFence(_)
        | Instruction::Issue
        | Instruction::Arrive { .. } => {
            path.push(position, instruction, Value::default());
        }
        Instruction::Wait(_) | Instruction::WaitForCopies { .. } => {
            let wait = path.push(position, instruction, Value::default());
            path.controls.push((bit(wait), usize::MAX));
        }
        Instruction::Jump {
            left,
            right,
            if_equal,
            target,
        } => {
            let (left, right) = (path.value(left), path.value(right));
            let reads = left.sources() | right.sources();
            if reads == 0 {
                if (left.constant == right.constant) == if_equal {
                    path.jump(target, instructions);
                }
                return None;
            }
            let until = end_of_control(instructions, position.instruction, target);
            path.controls.push((reads, until));
            let condition = |equal| Condition {
                events_before: path.events.len(),
                left,
                right,
                equal,
            };
            let (if_taken, if_not) = (condition(if_equal), condition(!if_equal));
            let mut taken = path.clone();
            taken.conditions.push(if_taken);
            taken.jump(target, instructions);
            path.conditions.push(if_not);
            return Some(taken);
        }
    }
    None
}

/// Code that runs whichever way a jump goes does not depend on it.
fn end_of_control(instructions: &[Instruction], jump: usize, target: usize) -> usize {
    let is_jump = |instruction: &Instruction| matches!(instruction, Instruction::Jump { .. });
    if target > jump && !instructions[jump + 1..target].iter().any(is_jump) {
        target
    } else {
        usize::MAX
    }
}

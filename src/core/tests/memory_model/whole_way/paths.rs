//! From a compiled kernel to the checker's code: each thread's PTX is run down each of its paths.
//!
//! Orders, scopes, operands and the places of fences are the PTX's. The generated program only says
//! which variable an address stands for, and which value a branch waits for.

use super::machine::{Machine, Operation, POINTERS, RESULTS, as_type};
use super::ptx::Ptx;
use super::source::{Kernel, spot_of, take_of};
use crate::checker::{self, Code, Instruction, Operand, Position, Seat, Update};
use crate::proof::compile::compile_barrier;
use crate::proof::program::{Barrier, Home, Spot, Usage, Variable};
use crate::spelling;
use scope_advice_core::model::{AccessKind, Order, Scope, Semantics};

/// A jump's target until the length of its thread is known.
const EXIT: usize = usize::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Touch {
    /// The location of a statement's variable.
    Variable(usize, Spot),
    /// A word that only this thread uses.
    Private(i64),
    /// A function's address, which nothing writes.
    Constant,
    /// Nothing. It is a fence or a barrier, after the statements with a lower index.
    Nothing { from_index: usize },
}

/// One operation on one path.
pub struct Executed<'a> {
    /// It runs if the checker reaches this, the last of its events so far.
    pub after: Option<Position>,
    pub thread: usize,
    pub function: &'a str,
    pub offset: u32,
    pub opcode: &'a str,
    pub touch: Touch,
}

pub struct Paths<'a> {
    pub code: Code,
    pub executed: Vec<Executed<'a>>,
    /// By location.
    pub variables: Vec<(Variable, Seat)>,
    kernel: &'a Kernel,
}

#[derive(Clone)]
struct State<'a> {
    machine: Machine<'a>,
    retries: u32,
    last: Option<Position>,
    next_index: usize,
}

impl<'a> Paths<'a> {
    pub fn new(ptx: &'a Ptx, kernel: &'a Kernel) -> Paths<'a> {
        let program = &kernel.program;
        let instance = |spot: Spot| {
            Some(
                program
                    .at(spot)
                    .action
                    .access()?
                    .variable
                    .instance(program.threads[spot.0].seat),
            )
        };
        let mut variables = Vec::from_iter(program.spots().into_iter().filter_map(instance));
        variables.sort();
        variables.dedup();
        let code = Code {
            memory: vec![0; variables.len()],
            results: (0..variables.len())
                .filter(|&id| variables[id].0.home() != Home::Shared)
                .collect(),
            ..Code::default()
        };
        let mut paths = Paths {
            code,
            executed: Vec::new(),
            variables,
            kernel,
        };
        for (id, thread) in program.threads.iter().enumerate() {
            let registers = vec![0; thread.statements.len()];
            (paths.code.threads).push(checker::Thread {
                start: Default::default(),
                seat: thread.seat,
                registers,
                instructions: Vec::new(),
            });
            let machine = Machine::new(ptx, &kernel.name, id);
            paths.follow(State {
                machine,
                retries: program.retry.into(),
                last: None,
                next_index: 0,
            });
            let end = paths.instructions().len();
            for instruction in paths.instructions() {
                if let Instruction::Jump {
                    target: target @ EXIT,
                    ..
                } = instruction
                {
                    *target = end;
                }
            }
        }
        paths
    }

    fn instructions(&mut self) -> &mut Vec<Instruction> {
        &mut self.code.threads.last_mut().expect("a thread").instructions
    }

    fn jump(&mut self, left: Operand, value: i32, target: usize) {
        let right = Operand::Constant(value);
        self.instructions().push(Instruction::Jump {
            left,
            right,
            if_equal: true,
            target,
        });
    }

    fn follow(&mut self, mut state: State<'a>) {
        let thread = self.code.threads.len() - 1;
        while let Some(operation) = state.machine.next_operation() {
            let (touch, instructions) = self.translate(&operation, &mut state);
            let position = Position {
                thread,
                instruction: self.instructions().len(),
            };
            state.last = (!instructions.is_empty())
                .then_some(position)
                .or(state.last);
            self.instructions().extend(instructions);
            let Operation {
                function,
                offset,
                instruction,
            } = operation;
            let opcode = &instruction.opcode;
            self.executed.push(Executed {
                after: state.last,
                thread,
                function,
                offset,
                opcode,
                touch,
            });
            let Touch::Variable(_, (_, index)) = touch else {
                continue;
            };
            state.next_index = index + 1;
            if let Some((wanted, target)) = self.kernel.program.threads[thread].branch(index) {
                let (test, result) = (self.instructions().len(), &instruction.operands[0]);
                self.jump(Operand::Register(index), wanted, EXIT);
                let mut failed = state.clone();
                failed.machine.set(result, i64::from(wanted) + 1);
                failed.next_index = target;
                if target <= index && state.retries == 0 {
                    // A jump to itself stalls the thread.
                    self.jump(Operand::Constant(0), 0, test + 1);
                } else {
                    failed.retries -= u32::from(target <= index);
                    self.follow(failed);
                }
                let success = self.instructions().len();
                if let Instruction::Jump { target, .. } = &mut self.instructions()[test] {
                    *target = success;
                }
                state.machine.set(result, wanted.into());
            }
        }
        self.jump(Operand::Constant(0), 0, EXIT);
    }

    fn translate(&self, operation: &Operation, state: &mut State) -> (Touch, Vec<Instruction>) {
        let operands = &operation.instruction.operands;
        let parts = Vec::from_iter(operation.instruction.opcode.split('.'));
        let nothing = Touch::Nothing {
            from_index: state.next_index,
        };
        let kind = match parts[0] {
            "ld" => AccessKind::Load,
            "st" => AccessKind::Store,
            "atom" => AccessKind::Atomic,
            "red" => AccessKind::Reduction,
            "fence" | "membar" => {
                return (
                    nothing,
                    semantics(&parts)
                        .map(Instruction::Fence)
                        .into_iter()
                        .collect(),
                );
            }
            _ => return (nothing, compile_barrier(barrier(&parts, operands))),
        };
        let (address, inputs) = operands[usize::from(kind.reads())..]
            .split_first()
            .expect("an address");
        let address = state.machine.value(address);
        if address >= POINTERS {
            state
                .machine
                .set(&operands[0], Machine::pointer_at(address));
            return (Touch::Constant, Vec::new());
        } else if address >= RESULTS {
            return (Touch::Private(address), Vec::new());
        }
        let (owner, program) = (spot_of(address as u32 as usize / 4), &self.kernel.program);
        let frees = |&spot: &Spot| !parts.contains(&"cas") && take_of(program, spot) == Some(owner);
        let spot = program.spots().into_iter().find(frees).unwrap_or(owner);
        let access = program
            .at(spot)
            .action
            .access()
            .expect("the address of an access");
        let instance = access.variable.instance(program.threads[spot.0].seat);
        let location = self.variables.binary_search(&instance).expect("a variable");
        let input = |text: &String| as_type(state.machine.value(text), "s32") as i32;
        let is_used = access.usage != Usage::Unused;
        let instruction = Instruction::Access {
            kind,
            location,
            semantics: semantics(&parts),
            update: match parts.iter().find(|part| matches!(**part, "add" | "cas")) {
                Some(&"add") => Update::Add,
                Some(_) => Update::SwapIf(input(&inputs[0])),
                None => Update::Exchange,
            },
            operand: Operand::Constant(inputs.last().map_or(0, input)),
            result: is_used.then_some(spot.1),
        };
        (Touch::Variable(location, spot), vec![instruction])
    }
}

/// With the defaults of the PTX ISA.
fn semantics(parts: &[&str]) -> Option<Semantics> {
    let defaults: &[&str] = match parts {
        ["membar", "gl"] => &["sc", "gpu"],
        ["membar", ..] => &["sc"],
        ["fence", ..] => &["acq_rel"],
        ["atom" | "red", ..] => &["relaxed", "gpu"],
        _ if parts.contains(&"volatile") => &["relaxed", "sys"],
        _ => &[],
    };
    let scope = |parts: &[&str]| {
        Scope::ALL
            .into_iter()
            .find(|&it| parts.contains(&&*spelling::scope_name(it)))
    };
    let order = |parts: &[&str]| {
        spelling::ORDERS
            .into_iter()
            .find(|it: &Order| parts.contains(&&*it.to_string()))
    };
    Some(Semantics {
        scope: scope(parts).or(scope(defaults))?,
        order: order(parts).or(order(defaults))?,
    })
}

fn barrier(parts: &[&str], operands: &[String]) -> Barrier {
    match (parts, operands) {
        (["bar", "warp", "sync"], _) => Barrier::Warp,
        (["barrier", "sync"], [_]) => Barrier::Block,
        (["barrier", "cluster", "wait"], _) => Barrier::ClusterWait,
        (["barrier", "cluster", "arrive", order @ ..], _) => Barrier::ClusterArrive {
            releases: order.is_empty(),
        },
        (["barrier", how], [id, _]) => Barrier::Named {
            id: id.parse().expect("a number"),
            waits: *how == "sync",
        },
        _ => panic!("the test cannot run {}", parts.join(".")),
    }
}

//! From a program to the instructions that the checker runs.

use super::program::{Action, Barrier, Program, Spot, Then, Thread, Usage, Variable};
use crate::checker::{self, Code, Instruction, Operand, Position, Seat};
use crate::spelling;
use scope_advice_core::model::{Order, Scope, Semantics, Strength};

/// A program as the checker takes it. Each statement that keeps a value has a register, in order.
pub struct Compiled {
    pub code: Code,
    /// The variable of each location.
    pub variables: Vec<Variable>,
    /// By thread, the first instruction of each statement.
    starts: Vec<Vec<usize>>,
}

impl Compiled {
    pub fn spot(&self, position: Position) -> Spot {
        let starts = &self.starts[position.thread];
        (
            position.thread,
            starts.partition_point(|&start| start <= position.instruction) - 1,
        )
    }
}

impl Program {
    pub fn compile(&self) -> Compiled {
        let (mut instances, mut threads, mut starts) = (Vec::new(), Vec::new(), Vec::new());
        for thread in &self.threads {
            let (compiled, own_starts) = compile_thread(thread, &mut instances);
            threads.push(compiled);
            starts.push(own_starts);
        }
        let variables: Vec<_> = instances.iter().map(|&(variable, _)| variable).collect();
        let code = Code {
            threads,
            memory: variables.iter().map(|it| it.first_value()).collect(),
            results: (0..variables.len())
                .filter(|&id| variables[id].is_global())
                .collect(),
            retries: self.retry.into(),
        };
        Compiled {
            code,
            variables,
            starts,
        }
    }
}

fn compile_thread(
    thread: &Thread,
    instances: &mut Vec<(Variable, Seat)>,
) -> (checker::Thread, Vec<usize>) {
    let (mut instructions, mut registers, mut starts) = (Vec::new(), Vec::new(), Vec::new());
    for (index, statement) in thread.statements.iter().enumerate() {
        starts.push(instructions.len());
        match statement.action {
            Action::Fence(semantics) => instructions.push(Instruction::Fence(semantics)),
            Action::Barrier(barrier) => instructions.extend(compile_barrier(barrier)),
            Action::Access(access) => {
                let instance = access.variable.instance(thread.seat);
                let known = instances.iter().position(|&known| known == instance);
                let location = known.unwrap_or(instances.len());
                instances.extend(known.is_none().then_some(instance));
                let result = (access.usage != Usage::Unused).then_some(registers.len());
                registers.extend(result.map(|_| 0));
                instructions.push(Instruction::Access {
                    kind: access.kind,
                    location,
                    semantics: match access.strength {
                        Strength::Plain => None,
                        Strength::Volatile => Some(Semantics {
                            scope: Scope::Sys,
                            order: Order::Relaxed,
                        }),
                        Strength::Scoped(semantics) => Some(semantics),
                    },
                    update: access.update,
                    operand: Operand::Constant(access.operand),
                    result,
                });
                instructions
                    .extend(result.map_or(Vec::new(), |it| open_spin(access.usage, it, index)));
                if let Some(((value, target), result)) = thread.branch(index).zip(result) {
                    let (left, right) = (Operand::Register(result), Operand::Constant(value));
                    instructions.push(Instruction::Jump {
                        left,
                        right,
                        if_equal: false,
                        target,
                    });
                }
            }
        }
    }
    starts.push(instructions.len());
    for instruction in &mut instructions {
        if let Instruction::Jump { target, .. } = instruction {
            *target = starts[*target];
        }
    }
    (
        checker::Thread {
            seat: thread.seat,
            registers,
            instructions,
        },
        starts,
    )
}

/// Goes back to the statement until its value will do, and then forgets what is no part of the outcome.
fn open_spin(usage: Usage, result: usize, target: usize) -> Vec<Instruction> {
    let again = |right, if_equal| Instruction::Jump {
        left: Operand::Register(result),
        right,
        if_equal,
        target,
    };
    let forget = |result| Instruction::Add {
        result,
        operand: Operand::Constant(0),
        constant: 0,
    };
    match usage {
        Usage::UntilSet(Then::Unused) => vec![again(Operand::Constant(0), true), forget(result)],
        Usage::UntilSet(_) => vec![again(Operand::Constant(0), true)],
        Usage::UntilTicket => vec![
            again(Operand::Register(result - 1), false),
            forget(result),
            forget(result - 1),
        ],
        _ => Vec::new(),
    }
}

pub fn compile_barrier(barrier: Barrier) -> Vec<Instruction> {
    let (id, waits) = match barrier {
        Barrier::ClusterArrive { releases } => return vec![spelling::cluster_arrival(releases)],
        Barrier::ClusterWait => return vec![Instruction::Wait(spelling::CLUSTER_BARRIER)],
        Barrier::Block => (0, true),
        Barrier::Named { id, waits } => (id, waits),
        Barrier::Warp => (u32::MAX, true),
    };
    let everyone = barrier == Barrier::Block;
    let barrier = checker::Barrier {
        scope: Scope::Block,
        id,
        everyone,
    };
    let mut instructions = vec![Instruction::Arrive {
        barrier,
        releases: true,
    }];
    instructions.extend(waits.then_some(Instruction::Wait(barrier)));
    instructions
}

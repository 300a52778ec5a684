//! From a program to the instructions that the checker runs.

use super::program::{Action, Barrier, Home, Hopper, Program, Spot, Then, Thread, Usage, Variable};
use crate::checker::{self, Code, Instruction, Operand, Position, Seat, Start, Update};
use crate::spelling;
use scope_advice_core::model::{AccessKind, Order, Scope, Semantics, Strength};
use std::collections::{BTreeMap, BTreeSet};

/// A program as the checker takes it. Each statement that keeps a value has a register, in order.
pub struct Compiled {
    pub code: Code,
    /// The variable of each location.
    pub variables: Vec<Variable>,
    /// By thread, the first instruction of each statement.
    starts: Vec<Vec<usize>>,
    /// For each block's exit, a statement of that block to name it by.
    exits: BTreeMap<usize, Spot>,
}

impl Compiled {
    pub fn spot(&self, position: Position) -> Spot {
        let position = match self.code.threads[position.thread].start {
            Start::Launch => position,
            Start::Issue(issue) => issue,
            Start::BlockExit => return self.exits[&position.thread],
        };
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
        for (id, index) in self.spots() {
            if let Action::Hopper(Hopper::Copy { to, from, barrier }) = self.at((id, index)).action
            {
                let (seat, issue) = (
                    threads[id].seat,
                    Position {
                        thread: id,
                        instruction: starts[id][index],
                    },
                );
                let mut at = |it: Variable| location(&mut instances, it.instance(seat));
                let mut instructions = vec![
                    plain(AccessKind::Load, at(from), Operand::Constant(0)),
                    plain(AccessKind::Store, at(to), Operand::Register(0)),
                ];
                instructions.extend(barrier.map(|it| Instruction::Access {
                    kind: AccessKind::Reduction,
                    location: at(it),
                    semantics: Some(Semantics {
                        scope: Scope::Cluster,
                        order: Order::Release,
                    }),
                    update: Update::Add,
                    operand: Operand::Constant(1),
                    result: None,
                }));
                threads.push(checker::Thread {
                    seat,
                    registers: vec![0],
                    instructions,
                    start: Start::Issue(issue),
                });
            }
        }
        let shared = instances
            .iter()
            .enumerate()
            .filter(|(_, it)| !it.0.is_global());
        let owners = BTreeMap::from_iter(shared.map(|(location, it)| (location, it.1)));
        let mut exits = BTreeMap::new();
        for seat in BTreeSet::from_iter(owners.values().copied().filter(|_| self.exits)) {
            let freed = owners
                .iter()
                .filter(|it| *it.1 == seat && instances[*it.0].0.home() == Home::Distributed);
            let instructions = Vec::from_iter(
                freed.map(|it| plain(AccessKind::Store, *it.0, Operand::Constant(9))),
            );
            if let Some(spot) = self
                .spots()
                .into_iter()
                .rfind(|it| self.threads[it.0].seat == seat)
            {
                exits.insert(threads.len(), spot);
                threads.push(checker::Thread {
                    seat,
                    registers: Vec::new(),
                    instructions,
                    start: Start::BlockExit,
                });
            }
        }
        let variables: Vec<_> = instances.iter().map(|&(variable, _)| variable).collect();
        let code = Code {
            threads,
            memory: variables.iter().map(|it| it.first_value()).collect(),
            results: (0..variables.len())
                .filter(|&id| variables[id].is_global())
                .collect(),
            retries: self.retry.into(),
            owners,
            strict_proxies: self.strict_proxies,
        };
        Compiled {
            code,
            variables,
            starts,
            exits,
        }
    }
}

fn location(instances: &mut Vec<(Variable, Seat)>, instance: (Variable, Seat)) -> usize {
    let known = instances.iter().position(|&known| known == instance);
    instances.extend(known.is_none().then_some(instance));
    known.unwrap_or(instances.len() - 1)
}

fn plain(kind: AccessKind, location: usize, operand: Operand) -> Instruction {
    Instruction::Access {
        kind,
        location,
        semantics: None,
        update: Update::Exchange,
        operand,
        result: kind.reads().then_some(0),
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
            Action::Hopper(hopper) => instructions.extend(match hopper {
                Hopper::ProxyFence(space) => Some(Instruction::ProxyFence(space)),
                Hopper::Copy { .. } => Some(Instruction::Issue),
                Hopper::WaitForCopies { source_only } => {
                    Some(Instruction::WaitForCopies { source_only })
                }
                Hopper::Fork => None,
            }),
            Action::Access(access) => {
                let location = location(instances, access.variable.instance(thread.seat));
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
            start: Start::Launch,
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

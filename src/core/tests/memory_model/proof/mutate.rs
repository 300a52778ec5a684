//! Random parts of programs, and random changes to them. A result may be invalid or racy.

use super::program::{
    Access, Action, Barrier, Hopper, Program, Spot, Statement, Thread, Usage, Variable, orders_for,
};
use crate::checker::{Seat, Update};
use scope_advice_core::model::{AccessKind, Order, ProxySpace, Scope, Semantics, Strength};
use std::ops::RangeInclusive;

const MOST_THREADS: usize = 4;

pub struct Dice(fastrand::Rng);

impl Dice {
    pub fn new(seed: u64) -> Dice {
        Dice(fastrand::Rng::with_seed(seed))
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.0.usize(..end)
    }

    pub fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        self.0.usize(range)
    }

    pub fn percent(&mut self, chance: usize) -> bool {
        self.below(100) < chance
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn seat_near(&mut self, seat: Seat) -> Seat {
        match self.below(20) {
            0..=6 => seat,
            7..=9 => Seat {
                block: (seat.block + 1) % 2,
                ..seat
            },
            10..=18 => Seat {
                cluster: (seat.cluster + 1) % 4,
                block: 0,
                ..seat
            },
            _ => Seat {
                gpu: (seat.gpu + 1) % 2,
                ..seat
            },
        }
    }

    /// Wide enough for `level`, and often wider.
    pub fn scope_for(&mut self, level: Scope) -> Scope {
        let scope = self.pick(&[
            Scope::Block,
            Scope::Block,
            Scope::Cluster,
            Scope::Gpu,
            Scope::Gpu,
            Scope::Gpu,
            Scope::Sys,
        ]);
        scope.max(level)
    }

    pub fn order(&mut self, kind: Option<AccessKind>) -> Order {
        self.pick(orders_for(kind))
    }

    pub fn strength(&mut self, kind: AccessKind, level: Scope) -> Strength {
        if matches!(kind, AccessKind::Load | AccessKind::Store) && self.percent(12) {
            return Strength::Volatile;
        }
        let order = if self.percent(35) {
            Order::Relaxed
        } else {
            self.order(Some(kind))
        };
        Strength::Scoped(Semantics {
            scope: self.scope_for(level),
            order,
        })
    }

    pub fn variable(&mut self) -> Variable {
        Variable(self.pick(&[
            'x', 'x', 'y', 'y', 'f', 'f', 'f', 'g', 'g', 'p', 'q', 's', 'd',
        ]))
    }

    /// A spin, or an exit unless the value is there.
    pub fn wait_for(&mut self, value: i32) -> Usage {
        if self.percent(70) {
            Usage::Until { value, repeats: 0 }
        } else {
            Usage::If { value, guards: 9 }
        }
    }

    fn usage(&mut self) -> Usage {
        let value = self.pick(&[0, 1, 1, 1, 2]);
        match self.below(8) {
            0 => Usage::Unused,
            1 => Usage::If {
                value,
                guards: self.within(1..=3),
            },
            2 => Usage::Until {
                value,
                repeats: self.within(1..=2),
            },
            3 | 4 => self.wait_for(value),
            _ => Usage::Kept,
        }
    }

    fn fence(&mut self) -> Action {
        let order = if self.percent(40) {
            Order::Sc
        } else {
            self.order(None)
        };
        Action::Fence(Semantics {
            scope: self.scope_for(Scope::Block),
            order,
        })
    }

    fn access(&mut self, variable: Variable) -> Access {
        use AccessKind::{Atomic, Load, Reduction, Store};
        let kind = self.pick(&[
            Load, Load, Load, Store, Store, Store, Atomic, Atomic, Reduction,
        ]);
        let is_plain = matches!(kind, Load | Store) && self.percent(30);
        let level = self.pick(&[Scope::Block, Scope::Gpu]);
        Access {
            kind,
            variable,
            strength: if is_plain {
                Strength::Plain
            } else {
                self.strength(kind, level)
            },
            update: match kind {
                Load | Store => Update::Exchange,
                Atomic => self.pick(&[
                    Update::Add,
                    Update::Add,
                    Update::Exchange,
                    Update::SwapIf(0),
                ]),
                Reduction => Update::Add,
            },
            operand: self.pick(&[1, 1, 2]),
            usage: if kind.reads() {
                self.usage()
            } else {
                Usage::Unused
            },
        }
    }

    fn barrier(&mut self) -> Barrier {
        let named = Barrier::Named {
            id: 1,
            waits: self.percent(60),
        };
        self.pick(&[Barrier::Block, Barrier::Block, Barrier::Warp, named])
    }

    pub fn hopper(&mut self) -> Hopper {
        use ProxySpace::{All, Global, SharedCluster, SharedCta};
        match self.below(4) {
            0 => Hopper::WaitForCopies {
                source_only: self.percent(50),
            },
            _ => Hopper::ProxyFence(self.pick(&[All, All, Global, SharedCluster, SharedCta])),
        }
    }

    pub fn action(&mut self, variable: Variable) -> Action {
        match self.below(10) {
            0 => Action::Barrier(self.barrier()),
            1..=3 => self.fence(),
            _ => Action::Access(self.access(variable)),
        }
    }

    pub fn insert(&mut self, thread: &mut Thread, statement: impl Into<Statement>) -> usize {
        let index = self.within(0..=thread.statements.len());
        thread.statements.insert(index, statement.into());
        index
    }
}

pub fn mutate(program: &mut Program, dice: &mut Dice) {
    let spots = program.spots();
    if spots.is_empty() {
        return;
    }
    let (spot, other) = (dice.pick(&spots), dice.pick(&spots));
    let known = program
        .at(other)
        .action
        .access()
        .map(|access| access.variable);
    let variable = known
        .filter(|_| dice.percent(75))
        .unwrap_or_else(|| dice.variable());
    let (statement, other_seat) = (*program.at(spot), program.threads[other.0].seat);
    let has_room = program.threads.len() < MOST_THREADS;
    let thread = &mut program.threads[spot.0];
    match dice.below(22) {
        0..=2 => {
            let fence = dice.fence();
            dice.insert(thread, fence);
        }
        3 | 4 => {
            let access = Action::Access(dice.access(variable));
            dice.insert(thread, access);
        }
        5 | 6 => thread.remove(spot.1),
        7 => thread.statements.swap(spot.1, spot.1.saturating_sub(1)),
        8 => thread.seat = dice.seat_near(other_seat),
        9 => {
            // A second copy of one source line.
            let line = statement.line.or(Some(dice.within(1..=9) as u32));
            thread.statements[spot.1].line = line;
            let target = dice.pick(&[spot.0, other.0]);
            dice.insert(
                &mut program.threads[target],
                Statement { line, ..statement },
            );
        }
        10 => add_barrier_everywhere(program, dice),
        11 | 12 if has_room => hand_over(program, spot, dice),
        13 if has_room => {
            let seat = dice.seat_near(other_seat);
            let copy = Thread {
                seat,
                ..thread.clone()
            };
            program.threads.push(copy);
        }
        14 => {
            if let Some(access) = statement.action.access() {
                rename(program, access.variable, dice.variable());
            }
        }
        _ => alter(&mut thread.statements[spot.1].action, variable, dice),
    }
}

fn alter(action: &mut Action, variable: Variable, dice: &mut Dice) {
    let orders = action.orders();
    if let Some(semantics) = action.semantics_mut().filter(|_| dice.percent(65)) {
        if dice.percent(50) {
            semantics.scope = dice.pick(&Scope::ALL);
        } else {
            semantics.order = dice.pick(orders);
        }
        return;
    }
    match action {
        Action::Fence(_) => *action = dice.fence(),
        Action::Barrier(barrier) => *barrier = dice.barrier(),
        Action::Hopper(hopper) => *hopper = dice.hopper(),
        Action::Access(access) => match dice.below(4) {
            0 => access.variable = variable,
            1 if access.kind.reads() => access.usage = dice.usage(),
            2 => access.strength = dice.strength(access.kind, Scope::Block),
            _ => *access = dice.access(access.variable),
        },
    }
}

pub fn rename(program: &mut Program, from: Variable, to: Variable) {
    for spot in program.spots() {
        if let Action::Access(access) = &mut program.at_mut(spot).action
            && access.variable == from
        {
            access.variable = to;
        }
    }
}

pub fn add_barrier_everywhere(program: &mut Program, dice: &mut Dice) {
    let arrive = Barrier::ClusterArrive {
        releases: dice.percent(60),
    };
    let barrier = dice.pick(&[Barrier::Block, Barrier::Block, Barrier::Block, arrive]);
    for thread in &mut program.threads {
        let index = dice.insert(thread, Action::Barrier(barrier));
        if barrier == arrive {
            let later = dice.within(index + 1..=thread.statements.len());
            thread
                .statements
                .insert(later, Action::Barrier(Barrier::ClusterWait).into());
        }
    }
}

/// Gives the rest of a thread's work to a new thread of its block, through a barrier or a flag.
fn hand_over(program: &mut Program, (thread, index): Spot, dice: &mut Dice) {
    let flag = |kind, order, usage| {
        let strength = Strength::Scoped(Semantics {
            scope: Scope::Block,
            order,
        });
        Action::Access(Access {
            kind,
            variable: Variable('t'),
            strength,
            update: Update::Exchange,
            operand: 1,
            usage,
        })
    };
    let named = |waits| Action::Barrier(Barrier::Named { id: 7, waits });
    let (signal, wait) = dice.pick(&[
        (
            Action::Barrier(Barrier::Block),
            Action::Barrier(Barrier::Block),
        ),
        (named(false), named(true)),
        (
            flag(AccessKind::Store, Order::Release, Usage::Unused),
            flag(
                AccessKind::Load,
                Order::Acquire,
                Usage::Until {
                    value: 1,
                    repeats: 0,
                },
            ),
        ),
    ]);
    let first = &mut program.threads[thread];
    let mut statements = first.statements.split_off(index);
    statements.insert(0, wait.into());
    first.statements.push(signal.into());
    let seat = first.seat;
    program.threads.push(Thread { seat, statements });
}

/// Puts like statements on one source line, as if threads ran the same code or called one function.
pub fn share_lines(program: &mut Program, dice: &mut Dice) {
    let shape = |action: Action| match action {
        Action::Access(access) => (Some((access.kind, access.strength)), None),
        other => (None, Some(other)),
    };
    let spots = program.spots();
    for (count, &spot) in spots.iter().enumerate() {
        let own = shape(program.at(spot).action);
        let like = spots[..count]
            .iter()
            .find(|&&other| shape(program.at(other).action) == own);
        if let Some(&like) = like.filter(|_| dice.percent(75)) {
            let line = program.at(like).line.or(Some(10 + count as u32));
            program.at_mut(like).line = line;
            program.at_mut(spot).line = line;
        }
    }
}

/// Makes two racing accesses morally strong.
pub fn mend(program: &mut Program, race: [Spot; 2], dice: &mut Dice) {
    let [first, second] = race.map(|(thread, _)| program.threads[thread].seat);
    let level = first.level_with(second);
    for spot in race {
        if let Action::Access(access) = &mut program.at_mut(spot).action {
            match &mut access.strength {
                Strength::Plain => access.strength = dice.strength(access.kind, level),
                Strength::Volatile => {}
                Strength::Scoped(semantics) => semantics.scope = semantics.scope.max(level),
            }
        }
    }
}

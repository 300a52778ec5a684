//! Race-free programs from a seed: random ones, cycles of communication, protocols, and mutated idioms.

use super::mutate::{self, Dice};
use super::program::{Access, Action, Barrier, Knowledge, Program, Thread, Usage, Variable};
use super::trial::{Subject, Unfit};
use super::{IDIOMS, KEPT, protocols, text};
use crate::checker::{Seat, Update};
use scope_advice_core::model::{AccessKind, Order, Scope, Semantics, Strength};
use std::sync::LazyLock;

const MOST_STATEMENTS: usize = 20;

/// How many races of a draft are mended before it is dropped.
const REPAIRS: usize = 3;

static STARTS: LazyLock<Vec<Program>> = LazyLock::new(|| {
    let files = [IDIOMS, KEPT].into_iter();
    files
        .flat_map(text::parse_all)
        .map(|(_, program)| program)
        .collect()
});

pub fn subject(seed: u64) -> Subject {
    let dice = &mut Dice::new(seed);
    loop {
        let (mut program, mutations) = match seed % 12 {
            0 => (random(dice), 0..=2),
            1..=4 => (cycle(dice), 0..=3),
            5..=8 => (protocols::program(dice), 0..=2),
            _ => (STARTS[dice.below(STARTS.len())].clone(), 1..=5),
        };
        for _ in 0..dice.within(mutations) {
            mutate::mutate(&mut program, dice);
        }
        choose_options(&mut program, dice);
        if program.spots().len() > MOST_STATEMENTS {
            continue;
        }
        for _ in 0..=REPAIRS {
            match Subject::new(&program) {
                Ok(subject) => return subject,
                Err(Unfit::Racy(race)) if dice.percent(60) => {
                    mutate::mend(&mut program, race, dice)
                }
                Err(_) => break,
            }
        }
    }
}

fn choose_options(program: &mut Program, dice: &mut Dice) {
    if dice.percent(20) {
        program.knowledge = dice.pick(&[
            Knowledge::Coarse,
            Knowledge::Streams,
            Knowledge::FirstStream,
            Knowledge::UnseenCopies,
            Knowledge::Inspected,
        ]);
    }
    if dice.percent(15) {
        mutate::share_lines(program, dice);
    }
    program.shared_code |= dice.percent(50);
    program.generic |= dice.percent(8);
    program.retry |= dice.percent(15);
}

/// Threads with no statements yet, each seated near the one before it, or back with the first.
fn empty_threads(dice: &mut Dice) -> Vec<Thread> {
    let mut seats = vec![Seat::default()];
    for id in 1..dice.pick(&[2, 2, 3, 3, 3, 4, 4]) {
        let seat = if id > 1 && dice.percent(15) {
            seats[0]
        } else {
            dice.seat_near(seats[id - 1])
        };
        seats.push(seat);
    }
    seats
        .into_iter()
        .map(|seat| Thread {
            seat,
            statements: Vec::new(),
        })
        .collect()
}

fn random(dice: &mut Dice) -> Program {
    let mut program = Program::new(empty_threads(dice));
    let variables: Vec<_> = (0..dice.within(1..=3)).map(|_| dice.variable()).collect();
    let longest = 7 - program.threads.len();
    for thread in &mut program.threads {
        for _ in 0..dice.within(2..=longest) {
            let variable = dice.pick(&variables);
            thread.statements.push(dice.action(variable).into());
        }
    }
    program
}

/// Each thread is joined to the next, and the last to the first, by a pair of operations. The
/// fences and orders between them decide whether the whole cycle can be seen. Message passing, relays,
/// store buffering and IRIW are all such cycles.
fn cycle(dice: &mut Dice) -> Program {
    let mut program = Program::new(empty_threads(dice));
    let count = program.threads.len();
    let seat = |id: usize| program.threads[id % count].seat;
    let widest = (1..count)
        .map(|id| seat(0).level_with(seat(id)))
        .fold(Scope::Block, Scope::max);
    // A chain hands plain data from the first thread to the last.
    let is_chain = dice.percent(60);
    let counter = dice.percent(20).then_some(Variable('f'));
    let mut links = Vec::new();
    for id in 0..count {
        let level = seat(id).level_with(seat(id + 1));
        links.push(if is_chain && id == count - 1 {
            plain_link(level, dice)
        } else if level <= Scope::Cluster && dice.percent(45) {
            barrier_link(id, level, dice)
        } else if let Some(variable) = counter {
            counter_link(variable, id, widest, dice)
        } else {
            flag_link(id, level, is_chain, dice)
        });
    }
    for (id, thread) in program.threads.iter_mut().enumerate() {
        let (before, after) = (&links[(id + count - 1) % count], &links[id]);
        let level = match (is_chain, id) {
            (true, 0) => after.level,
            (true, _) if id == count - 1 => before.level,
            _ => before.level.max(after.level),
        };
        let mut actions = before.second.clone();
        for _ in 0..dice.pick(&[0, 1, 1, 1, 1, 2]) {
            let order = if dice.percent(60) {
                Order::Sc
            } else {
                dice.order(None)
            };
            actions.push(Action::Fence(Semantics {
                scope: dice.scope_for(level),
                order,
            }));
        }
        actions.extend(&after.first);
        thread.statements = actions.into_iter().map(Into::into).collect();
    }
    program
}

/// The end of one thread and the start of the next.
struct Link {
    first: Vec<Action>,
    second: Vec<Action>,
    level: Scope,
}

impl Link {
    fn between(first: Access, second: Access, level: Scope) -> Link {
        Link {
            first: vec![Action::Access(first)],
            second: vec![Action::Access(second)],
            level,
        }
    }
}

fn access(kind: AccessKind, variable: Variable, strength: Strength, operand: i32) -> Access {
    Access {
        kind,
        variable,
        strength,
        update: if kind == AccessKind::Store {
            Update::Exchange
        } else {
            Update::Add
        },
        operand,
        usage: if kind.reads() {
            Usage::Kept
        } else {
            Usage::Unused
        },
    }
}

/// Global memory, or at times the narrowest kind that reaches `level`.
fn variable_for(
    level: Scope,
    [global, distributed, shared]: [char; 3],
    dice: &mut Dice,
) -> Variable {
    Variable(match level {
        Scope::Block if dice.percent(40) => shared,
        Scope::Cluster if dice.percent(40) => distributed,
        _ => global,
    })
}

fn plain_link(level: Scope, dice: &mut Dice) -> Link {
    use AccessKind::{Load, Store};
    let variable = variable_for(level, ['x', 'e', 't'], dice);
    let (last, first) = dice.pick(&[(Load, Store), (Load, Store), (Store, Load), (Store, Store)]);
    let [last, first] =
        [(last, 2), (first, 1)].map(|(kind, value)| access(kind, variable, Strength::Plain, value));
    Link::between(last, first, level)
}

fn flag_link(id: usize, level: Scope, waits: bool, dice: &mut Dice) -> Link {
    use AccessKind::{Atomic, Load, Reduction, Store};
    let global = if dice.percent(15) {
        'f'
    } else {
        ['f', 'g', 'h', 'k'][id]
    };
    let variable = variable_for(level, [global, 'd', 's'], dice);
    let writer = dice.pick(&[Store, Store, Store, Atomic, Reduction]);
    let reader = dice.pick(&[Load, Load, Load, Atomic]);
    let kinds = match dice.below(4) {
        0 if !waits => [reader, writer],
        1 if !waits => [writer, dice.pick(&[Store, Atomic])],
        _ => [writer, reader],
    };
    let [first, mut second] = [0, 1].map(|side| {
        let strength = dice.strength(kinds[side], level);
        access(kinds[side], variable, strength, side as i32 + 1)
    });
    if second.kind.reads() && (waits || dice.percent(30)) {
        second.usage = dice.wait_for(1);
    }
    Link::between(first, second, level)
}

/// One word that only atomics write, as in a ticket lock or a last-block reduction.
fn counter_link(variable: Variable, id: usize, level: Scope, dice: &mut Dice) -> Link {
    use AccessKind::{Atomic, Load, Reduction};
    let (writer, reader) = (
        dice.pick(&[Atomic, Reduction]),
        dice.pick(&[Load, Load, Atomic]),
    );
    let signal = access(writer, variable, dice.strength(writer, level), 1);
    let mut wait = access(reader, variable, dice.strength(reader, level), 0);
    wait.usage = dice.wait_for(id as i32 + 1);
    Link::between(signal, wait, level)
}

fn barrier_link(id: usize, level: Scope, dice: &mut Dice) -> Link {
    if dice.percent(25) {
        let variable = Variable(if level == Scope::Block { 'm' } else { 'n' });
        let [arrive, mut wait] = [
            (AccessKind::Reduction, Order::Release),
            (AccessKind::Load, Order::Acquire),
        ]
        .map(|(kind, order)| {
            let order = if dice.percent(65) {
                order
            } else {
                Order::Relaxed
            };
            let scope = dice.pick(&[level, Scope::Cluster]);
            access(
                kind,
                variable,
                Strength::Scoped(Semantics { scope, order }),
                1,
            )
        });
        wait.usage = Usage::Until {
            value: 1,
            repeats: 0,
        };
        return Link::between(arrive, wait, level);
    }
    let named = |waits| Barrier::Named {
        id: id as u32 + 1,
        waits,
    };
    let arrive = Barrier::ClusterArrive {
        releases: dice.percent(60),
    };
    let (first, second) = match dice.below(5) {
        _ if level == Scope::Cluster => (
            vec![arrive, Barrier::ClusterWait],
            vec![arrive, Barrier::ClusterWait],
        ),
        0 => (vec![named(false)], vec![named(true)]),
        1 => (vec![named(true)], vec![named(true)]),
        2 => (vec![Barrier::Warp], vec![Barrier::Warp]),
        _ => (vec![Barrier::Block], vec![Barrier::Block]),
    };
    let [first, second] =
        [first, second].map(|side| side.into_iter().map(Action::Barrier).collect());
    Link {
        first,
        second,
        level,
    }
}

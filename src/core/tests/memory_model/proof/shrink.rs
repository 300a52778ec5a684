//! Makes a failing program as small and as plain as it can be while it still fails.

use super::program::{Action, Knowledge, Program, Usage, Variable};
use super::trial::Subject;
use crate::checker::Seat;
use scope_advice_core::model::{AccessKind, Order, Scope, Strength};

pub fn shrink(mut subject: Subject, fails: impl Fn(&Subject) -> bool) -> Subject {
    loop {
        let candidates = simpler(&subject.program);
        let mut fit = candidates
            .iter()
            .filter_map(|program| Subject::new(program).ok());
        match fit.find(&fails) {
            Some(smaller) => subject = smaller,
            None => return subject,
        }
    }
}

/// No change here undoes another, so shrinking ends.
fn simpler(program: &Program) -> Vec<Program> {
    let mut candidates = Vec::new();
    let mut propose = |change: &dyn Fn(&mut Program)| {
        let mut candidate = program.clone();
        change(&mut candidate);
        if candidate != *program {
            candidates.push(candidate);
        }
    };
    for thread in 0..program.threads.len() {
        propose(&|program| drop(program.threads.remove(thread)));
    }
    for spot in program.spots() {
        let same = |action: Action| {
            move |other: Action| match (action.access(), other.access()) {
                (Some(own), Some(other)) => own.variable == other.variable,
                _ => action == other,
            }
        };
        propose(&|program| remove_all(program, same(program.at(spot).action)));
        propose(&|program| program.threads[spot.0].remove(spot.1));
    }
    propose(&|program| program.knowledge = Knowledge::Recorded);
    propose(&|program| program.shared_code = false);
    propose(&|program| program.generic = false);
    propose(&|program| program.retry = false);
    propose(&|program| program.exits = false);
    propose(&|program| program.strict_proxies = false);
    for thread in 0..program.threads.len() {
        let seat = program.threads[thread].seat;
        propose(&|program| program.threads[thread].seat = Seat { gpu: 0, ..seat });
        propose(&|program| program.threads[thread].seat = Seat { block: 0, ..seat });
    }
    for spot in program.spots() {
        propose(&|program| program.at_mut(spot).line = None);
        for action in plainer(program.at(spot).action) {
            propose(&|program| program.at_mut(spot).action = action);
        }
        let own = program
            .at(spot)
            .action
            .access()
            .map(|access| access.variable);
        if let Some(own) = own.filter(|own| own.home() != Variable('w').home()) {
            propose(&|program| super::mutate::rename(program, own, Variable('w')));
        }
    }
    candidates
}

fn remove_all(program: &mut Program, matches: impl Fn(Action) -> bool) {
    for (thread, index) in program.spots().into_iter().rev() {
        if matches(program.at((thread, index)).action) {
            program.threads[thread].remove(index);
        }
    }
}

fn plainer(action: Action) -> Vec<Action> {
    let mut actions = Vec::new();
    if let Some(own) = action.semantics() {
        let mut with = |scope, order| {
            let mut changed = action;
            if let Some(semantics) = changed.semantics_mut() {
                (semantics.scope, semantics.order) = (scope, order);
            }
            actions.push(changed);
        };
        with(Scope::Gpu, own.order);
        with(
            own.scope,
            if action.access().is_some() {
                Order::Relaxed
            } else {
                Order::Sc
            },
        );
    }
    if let Action::Access(access) = action {
        let mut with = |change: fn(&mut super::program::Access)| {
            let mut changed = access;
            change(&mut changed);
            actions.push(Action::Access(changed));
        };
        with(|access| access.strength = Strength::Plain);
        if matches!(access.usage, Usage::If { .. } | Usage::Until { .. }) {
            with(|access| access.usage = Usage::Kept);
        }
        if access.kind == AccessKind::Atomic {
            with(|access| access.kind = AccessKind::Load);
        }
    }
    actions
}

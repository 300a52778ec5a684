//! The checks for what advice to review takes some words to be.

use crate::analysis::graph::operations::place_of;
use crate::analysis::rules::premise::{Premise, PremiseKind};
use crate::analysis::solve::solver::Solution;
use crate::code::source;
use crate::model::{Allocation, Assumption, Place, Recording, SiteId, SiteRef};
use std::collections::{BTreeMap, BTreeSet};

/// An assumption names at most this many lines.
pub const MOST_PLACES: usize = 8;

pub fn check(text: &str, places: impl IntoIterator<Item = Place>) -> Assumption {
    Assumption {
        text: text.into(),
        places: places.into_iter().take(MOST_PLACES).collect(),
    }
}

/// One for each kind of premise that the solution rests on, the most specific first.
pub fn checks(recording: &Recording, solution: &Solution) -> Vec<Assumption> {
    let mut by_kind: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (kernel, premise) in all(solution) {
        let premises = by_kind.entry(premise.kind).or_default();
        premises.push((kernel, premise));
    }
    let checks = by_kind.into_iter().map(|(kind, premises)| {
        let name = such_as(premises.iter().filter_map(|it| it.1.allocation.as_ref()));
        let (mut own, mut guards) = (BTreeSet::new(), BTreeSet::new());
        for (kernel, premise) in premises {
            own.extend(lines(recording, kernel, &premise.sites));
            guards.extend(lines(recording, kernel, &premise.guard));
        }
        let places = own.iter().chain(guards.difference(&own));
        check(&sentence(kind, &name), places.cloned())
    });
    checks.collect()
}

fn sentence(kind: PremiseKind, name: &str) -> String {
    match kind {
        PremiseKind::LockedData => format!(
            "Each volatile or atomic word{name} inside the critical section is plain data: every \
             thread that touches it holds the same lock."
        ),
        PremiseKind::PublishedData => format!(
            "Each volatile or atomic word{name} that the flag publishes is plain data: no thread \
             takes its value as a sign that other memory is ready."
        ),
        PremiseKind::WholeMessage => format!(
            "Each word{name} that these lines access carries its whole message, as a key, a slot \
             number or a packed status does: no thread takes its value as a sign that other memory \
             is ready, or counts on seeing another thread's write after making its own."
        ),
        PremiseKind::Lock => format!(
            "Each word{name} that these lines access is only a lock: a thread that finds it taken \
             concludes nothing about other memory."
        ),
        PremiseKind::PollingFence => format!(
            "The fence in the loop that polls the flag{name} is only there to acquire: any flag \
             write after the loop that publishes data has its own fence or release."
        ),
    }
}

/// The lines of the strong accesses that the solution does not take for flags.
pub fn lines_of_no_flag(recording: &Recording, solution: &Solution) -> BTreeSet<Place> {
    let premises = all(solution)
        .filter(|(_, it)| !matches!(it.kind, PremiseKind::PollingFence | PremiseKind::Lock));
    (premises.flat_map(|(kernel, it)| lines(recording, kernel, &it.sites))).collect()
}

pub fn rests_on(solution: &Solution, kind: PremiseKind) -> bool {
    all(solution).any(|(_, premise)| premise.kind == kind)
}

fn all<'s>(solution: &'s Solution) -> impl Iterator<Item = (usize, &'s Premise)> {
    let needs = solution.needs.iter();
    needs.flat_map(|(cached, need)| need.premises.iter().map(|it| (cached.kernel, it)))
}

fn lines(recording: &Recording, kernel: usize, sites: &[SiteId]) -> impl Iterator<Item = Place> {
    (sites.iter()).map(move |&site| place_of(recording, SiteRef { kernel, site }))
}

/// A variable's name helps to find the memory. "allocation 2 (cudaMalloc)" does not.
pub fn such_as<'a>(mut allocations: impl Iterator<Item = &'a Allocation>) -> String {
    let variable = allocations.find(|it| !it.name.contains(' '));
    variable.map_or(String::new(), |it| {
        format!(", such as `{}`,", source::demangle(&it.name))
    })
}

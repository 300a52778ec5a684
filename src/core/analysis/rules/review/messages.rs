//! Finds the words that carry their whole message, such as hash keys, slot numbers and packed
//! statuses: no memory is accessed before one is written, and again after it is read. In doubt a word
//! stays a flag.

use super::arrays::{Array, call, is_used_read};
use super::polling;
use crate::analysis::graph::scenario::Scenario;
use crate::analysis::graph::search::Along;
use crate::analysis::graph::sharing::{Home, Words, class_of};
use crate::model::{Access, AtomicOp, Scope, SiteId};
use fixedbitset::FixedBitSet;
use petgraph::Direction::{Incoming, Outgoing};
use std::collections::BTreeMap;

pub fn is_whole_message(scenario: &Scenario, array: &Array, arrays: &[Array]) -> bool {
    scenario.memory.outsiders.is_none()
        && array.is_recorded()
        && !scenario.memory.is_coarse
        && array
            .ids()
            .all(|site| scenario.code.op(site).is_strong_at(array.level))
        && array.reads().next().is_some()
        && !may_guard_its_own_words(scenario, array)
        && !may_hand_over(scenario, array, arrays)
}

/// The accesses of some sites, on one side of the hand-off.
#[derive(Clone, Copy, Default)]
struct Side {
    touches: bool,
    writes: bool,
    reads: bool,
}

impl Side {
    fn of(access: &Access) -> Side {
        Side {
            touches: true,
            writes: access.kind.writes(),
            reads: is_used_read(access),
        }
    }

    fn conflicts_with(self, other: Side) -> bool {
        (self.writes && other.touches) || (self.touches && other.writes)
    }

    fn and(self, other: Side) -> Side {
        Side {
            touches: self.touches || other.touches,
            writes: self.writes || other.writes,
            reads: self.reads || other.reads,
        }
    }
}

/// Whether an access before a write of the array conflicts with one after a read of it, in any threads.
fn may_hand_over(scenario: &Scenario, array: &Array, arrays: &[Array]) -> bool {
    let writes = Vec::from_iter(array.writes().map(|it| it.0));
    let reads = Vec::from_iter(array.reads().map(|it| it.0));
    let reach =
        |starts: &[SiteId], to, along| scenario.set_of(scenario.paths(to, along).sites(starts));
    let mut sides = [
        reach(&writes, Incoming, Along::AnyEdge),
        reach(&reads, Outgoing, Along::AnyEdge),
    ];
    let is_lock = array.is_taken_and_freed();
    // Only a thread that waits its turn can care in which order numbers are drawn.
    let takes_turns = is_lock || polling::is_awaited(scenario, array);
    let counters = arrays
        .iter()
        .filter(|it| !takes_turns && deals_numbers(scenario, it));
    for other in counters.chain([array]) {
        sides
            .iter_mut()
            .for_each(|side| side.difference_with(&other.sites));
    }
    let on = |side: &FixedBitSet, site: SiteId| {
        scenario.code.access(site).filter(|_| side[site.index()])
    };
    // Program order and barriers order these after the write anyway.
    let mut elsewhere = sides[1].clone();
    elsewhere.difference_with(&reach(&writes, Outgoing, Along::Barriers));
    let by_class = [&sides[0], &sides[1], &elsewhere].map(|side| {
        Vec::from_iter(scenario.memory.classes.iter().map(|sites| {
            let accesses = sites.iter().filter_map(|&site| on(side, site));
            accesses.map(Side::of).fold(Side::default(), Side::and)
        }))
    });
    let words = scenario.memory.words.iter();
    let shared_memory = Vec::from_iter(words.filter(|it| it.home == Home::SharedMemory));
    let conflicts = |words: &Words| {
        // Shared memory's plain and strong accesses may be to the same words.
        let aliases = match words.home {
            Home::SharedMemory => &shared_memory[..],
            _ => &[words],
        };
        let classes = Vec::from_iter(aliases.iter().flat_map(|it| &it.classes));
        let [before, after, elsewhere] = by_class.each_ref().map(|side| {
            (classes.iter().map(|&&class| side[class])).fold(Side::default(), Side::and)
        });
        let is_recorded = words.is_recorded();
        let is_reduction = || {
            let mut sites = scenario.memory.sites(words);
            is_recorded && !words.is_flag && sites.all(|site| scenario.code.op(site).is_strong())
        };
        if words.home == Home::NeverTouched {
            before.touches || after.touches
        } else if is_lock {
            before.conflicts_with(after)
        } else if is_reduction() {
            false
        } else if words.level > Scope::Block || array.level == Scope::Block {
            before.conflicts_with(after)
        } else {
            // A block's own words seldom need a flag between blocks, but another input may share them.
            before.conflicts_with(elsewhere)
                || (is_recorded && before.writes && (after.reads || (takes_turns && after.touches)))
        }
    };
    // A read that found nothing in this run may find what was written in the next.
    let bases = |side: &FixedBitSet, counts: fn(&Access) -> bool| {
        let accesses = scenario.code.ids().filter_map(|site| on(side, site));
        (accesses.filter(|it| counts(it))).fold(0, |all, it| all | it.address_from.bases)
    };
    scenario.memory.words.iter().any(conflicts)
        || bases(&sides[0], |it| it.kind.writes()) & bases(&sides[1], is_used_read) != 0
}

/// Whether it is a counter with one access in the source, which adds to it.
fn deals_numbers(scenario: &Scenario, array: &Array) -> bool {
    let first = array.ids().next().map(|site| call(scenario, site));
    array.is_recorded()
        && array.accesses().all(|(site, access)| {
            matches!(access.operation, Some(AtomicOp::Add | AtomicOp::Inc))
                && Some(call(scenario, site)) == first
        })
}

/// One helper, or one loop, can access both a flag and its data, which then are one array. The reader
/// of such a pair reads one word, and then elsewhere in the source another.
fn may_guard_its_own_words(scenario: &Scenario, array: &Array) -> bool {
    let class = |site| class_of(scenario.code, site);
    let mut calls = BTreeMap::new();
    let only_claims_slots = array.writes().all(|(site, write)| {
        let own = call(scenario, site);
        write.operation == Some(AtomicOp::Cas)
            && *calls.entry(class(site)).or_insert_with(|| own.clone()) == own
    });
    if only_claims_slots {
        return false;
    }
    let reads = BTreeMap::from_iter(array.reads().map(|(site, _)| (site, call(scenario, site))));
    let is_read = |site| reads.contains_key(&site);
    let paths = scenario.paths(Outgoing, Along::ProgramOrder);
    let mut first_reads = paths.until(is_read).sites([SiteId::ENTRY]);
    first_reads.retain(|&site| is_read(site));
    let rereads = |first, later| {
        let is_among = |it: &&Words| scenario.touches(first, it) || !scenario.touches(later, it);
        class(first) != class(later) && array.words.iter().all(is_among)
    };
    first_reads.into_iter().any(|first| {
        let is_other = |later| {
            reads.get(&later).is_some_and(|it| *it != reads[&first]) && !rereads(first, later)
        };
        let mut paths = scenario.paths(Outgoing, Along::SyncEdges(Scope::Block));
        paths.find([first], is_other).is_some()
    })
}

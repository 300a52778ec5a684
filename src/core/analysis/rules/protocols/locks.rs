//! Locks, their tickets and their data.

use super::recognizer::{Accesses, Protocol, Recognizer};
use crate::analysis::Condition::*;
use crate::analysis::graph::scenario::Half;
use crate::model::{Access, AccessKind, AtomicOp, Earlier, Relation, SiteId, Until};
use std::collections::BTreeSet;

impl Recognizer<'_> {
    pub(super) fn is_lock(&self, accesses: &Accesses) -> bool {
        let mut takes = accesses.iter().filter_map(|(_, it)| it.lock_values());
        let Some((_, taken)) = takes.next() else {
            return false;
        };
        let (mut free_values, mut frees) = (BTreeSet::new(), 0);
        let all_fit = accesses.iter().all(|&(site, own)| {
            if let Some((free, own_taken)) = own.lock_values() {
                free_values.extend(free);
                return own_taken == taken && self.is_fenced(site, Half::Acquire);
            }
            if own.kind == AccessKind::Load {
                return self.requires(LockNoOtherRead, own.wait().is_some_and(|it| it.is_peek));
            }
            let swaps_back = own.operands.expected == Some(taken) && !own.value_used;
            let is_held = own
                .idiom()
                .holds
                .iter()
                .any(|it| it.relation == Relation::Same);
            free_values.insert(own.operands.value.unwrap_or(taken));
            frees += 1;
            (own.only_stores() || swaps_back)
                && self.requires(LockFreedByHolder, is_held)
                && self.is_fenced(site, Half::Release)
        });
        all_fit && frees > 0 && free_values.len() == 1 && !free_values.contains(&taken)
    }

    fn follows(&self, earlier: &Earlier, protocol: Protocol, found: &[Option<Protocol>]) -> bool {
        earlier.sites.iter().all(|&site| {
            (self.flags.number_of(site))
                .is_some_and(|it| found[it] == Some(protocol) && self.flags.list[it].is_recorded())
        })
    }

    pub(super) fn is_under_a_lock(&self, accesses: &Accesses, found: &[Option<Protocol>]) -> bool {
        let is_held = |own: &Access, relation| {
            own.idiom().holds.iter().any(|it| {
                self.requires(DataHasOneLock, it.relation == relation)
                    && self.follows(it, Protocol::Lock, found)
            })
        };
        let mut relations = accesses[0].1.idiom().holds.iter().map(|it| it.relation);
        relations.any(|it| it != Relation::Same && accesses.iter().all(|(_, own)| is_held(own, it)))
    }

    /// Each holder serves the next number itself, so its release reaches all who drew after it.
    pub(super) fn are_tickets(&self, accesses: &Accesses, found: &[Option<Protocol>]) -> bool {
        let code = self.scenario.code;
        let waits = accesses
            .iter()
            .map(|(_, own)| own.idiom().ticket_for.as_ref());
        let Some(waits) = waits.collect::<Option<Vec<_>>>() else {
            return false;
        };
        let is_ticket_wait = |site: &SiteId| waits.iter().any(|it| it.sites.contains(site));
        let is_by_a_holder = |own: &Access| {
            let adds_one = own.operation == Some(AtomicOp::Add) && own.operands.value == Some(1);
            let mut passed = own.idiom().after_waits.iter();
            (own.idiom().is_successor || adds_one)
                && passed
                    .any(|it| it.relation == Relation::Same && it.sites.iter().all(is_ticket_wait))
        };
        let takes_turns = |&site: &SiteId| match code.access(site).and_then(Access::wait) {
            Some(wait) => matches!(wait.until, Until::Equals(_)),
            None => self.requires(
                TicketsServedByHolders,
                code.access(site).is_some_and(is_by_a_holder),
            ),
        };
        waits.iter().all(|wait| {
            let mut served = wait.sites.iter().filter_map(|&it| self.flags.number_of(it));
            wait.relation == waits[0].relation
                && self.follows(wait, Protocol::Growing, found)
                && served.all(|it| self.flags.list[it].sites.iter().all(takes_turns))
        })
    }
}

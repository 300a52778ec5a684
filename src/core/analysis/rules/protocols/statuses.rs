//! The statuses of a look-back, and the data that they publish.

use super::recognizer::{Accesses, Recognizer};
use crate::analysis::Condition::*;
use crate::analysis::graph::flags::Flag;
use crate::analysis::graph::scenario::Half;
use crate::analysis::graph::sharing::class_of;
use crate::model::{Access, AccessKind, ClassId, Earlier, Overwrote, Relation, SiteId};
use std::collections::BTreeSet;

impl<'s> Recognizer<'s> {
    /// Each word starts at zero, which ends no spin, and one thread stores constants to it.
    pub(super) fn has_one_writer(&self, flag: &Flag) -> bool {
        let Some((accesses, facts)) = self.only_accesses(flag).zip(self.scenario.memory.facts)
        else {
            return false;
        };
        let fits = |&(site, own): &(SiteId, &Access)| match own.wait() {
            Some(wait) if own.kind == AccessKind::Load => {
                wait.until.passes(0) == Some(false)
                    && !own.class.is_some_and(|it| facts.quiet.contains(&it))
                    && self.is_fenced_tightly(site, Half::Acquire)
            }
            _ => !written(own).is_empty() && self.is_fenced_tightly(site, Half::Release),
        };
        let has_wait = accesses.iter().any(|(_, it)| it.wait().is_some());
        let is_first = |own: &Access| own.kind.writes() && is_first_write(own);
        let starts_at_zero = self.has_one_store_each(flag, &is_first, Overwrote::Zero);
        let is_ours = |earlier: &Earlier| earlier.sites.iter().all(|it| flag.sites.contains(it));
        let mut later = accesses.iter().flat_map(|(_, it)| same_word_stores(it));
        has_wait && accesses.iter().all(fits) && later.all(is_ours) && starts_at_zero
    }

    /// Whether each word gets just one of the chosen stores, in any run.
    fn has_one_store_each(
        &self,
        flag: &Flag,
        is_chosen: &dyn Fn(&Access) -> bool,
        over: Overwrote,
    ) -> bool {
        let (code, memory) = (self.scenario.code, &self.scenario.memory);
        let mut chosen = flag.sites.clone();
        chosen.retain(|&it| code.access(it).is_some_and(is_chosen));
        let overwrote = |class: usize| memory.facts?.single_stores.get(&ClassId(class as u32));
        let classes = BTreeSet::from_iter(chosen.iter().filter_map(|&it| class_of(code, it)));
        let is_single = |&class: &usize| match overwrote(class) {
            Some(&found) => self.requires(StatusStartsAtZero, found <= over),
            None => self.requires(OneStoreEach, false),
        };
        let has_one = flag.words.iter().all(|words| {
            let own = words.classes.iter().filter(|it| classes.contains(it));
            self.requires(OneStoreEach, own.count() == 1) && words.is_recorded()
        });
        // A class that is counted must hold nothing else.
        let is_whole = |&class: &usize| memory.classes[class].iter().all(|it| chosen.contains(it));
        // The first ticket is input, so stores that follow different ones may meet in another run.
        let tickets = |site: &SiteId| code.access(*site).map(|it| &it.address_from.flags);
        has_one
            && chosen.iter().all(|it| {
                tickets(it) == tickets(&chosen[0]) && tickets(it).is_some_and(|it| it.len() <= 1)
            })
            && classes.iter().all(|it| is_single(it) && is_whole(it))
            && chosen.iter().all(|it| self.flags.steady[it.index()])
    }

    /// Each word is stored once, and read only after a wait that saw a status which that store precedes.
    pub(super) fn is_published(
        &self,
        flag: &Flag,
        accesses: &Accesses,
        has_one_writer: &[bool],
    ) -> bool {
        let code = self.scenario.code;
        let is_covered = |read: SiteId, passed: &Earlier| {
            let number = passed
                .sites
                .first()
                .and_then(|&it| self.flags.number_of(it));
            let Some(status) = number.filter(|&it| has_one_writer[it]) else {
                return false;
            };
            let waits = || {
                passed
                    .sites
                    .iter()
                    .filter_map(|&it| code.access(it)?.wait())
            };
            let stores = (self.flags.list[status].sites.iter()).filter_map(|&it| code.access(it));
            stores.flat_map(|it| &it.idiom().writes).all(|write| {
                let leads_here = waits().any(|wait| {
                    let mut cases = wait.after.iter();
                    wait.until.passes(write.value) != Some(false)
                        && cases
                            .all(|(value, sites)| *value != write.value || sites.contains(&read))
                });
                let is_ours = |it: &Earlier| {
                    it.relation == passed.relation
                        && it.sites.iter().all(|it| flag.sites.contains(it))
                };
                !leads_here
                    || self.requires(DataBeforeStatus, write.after_stores.iter().any(is_ours))
            })
        };
        let fits = |&(site, own): &(SiteId, &Access)| {
            let mut passed = own.idiom().after_waits.iter();
            own.only_stores()
                || (own.kind == AccessKind::Load
                    && passed.any(|it| it.relation != Relation::Same && is_covered(site, it)))
        };
        accesses.iter().all(fits)
            && self.has_one_store_each(flag, &Access::only_stores, Overwrote::Anything)
    }
}

pub(super) fn written(access: &Access) -> Vec<u64> {
    access.idiom().writes.iter().map(|it| it.value).collect()
}

fn same_word_stores(access: &Access) -> impl Iterator<Item = &Earlier> {
    let stores = access.idiom().writes.iter().flat_map(|it| &it.after_stores);
    stores.filter(|it| it.relation == Relation::Same)
}

/// False only if the thread is sure to have stored to the word before.
pub(super) fn is_first_write(access: &Access) -> bool {
    let writes = written(access).len();
    writes == 0 || same_word_stores(access).count() < writes
}

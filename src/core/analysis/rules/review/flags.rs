//! Which strong accesses count as flags, and which as data, under some premises.

use super::arrays::may_unlock;
use super::polling;
use crate::analysis::graph::scenario::{Half, Scenario};
use crate::analysis::graph::search::Along;
use crate::analysis::graph::sharing::Words;
use crate::analysis::rules::premise::{Premise, PremiseKind};
use crate::model::{AccessKind, Scope, SiteId};
use fixedbitset::FixedBitSet;
use petgraph::Direction::Outgoing;
use std::collections::BTreeSet;

pub struct Flags {
    /// Accesses to flags that nothing is released into, such as a counter that deals out work.
    tickets: FixedBitSet,
    /// Accesses to words that carry their whole message.
    messages: FixedBitSet,
    /// Accesses to strong words that another flag guards.
    data: FixedBitSet,
    /// For each half, the accesses that need none: those that take a lock, and those that free one.
    one_way: [FixedBitSet; 2],
    /// Each fence in a polling loop, with the read that it follows.
    polls: BTreeSet<(SiteId, SiteId)>,
}

impl Flags {
    pub fn new<'p>(scenario: &Scenario, premises: impl Iterator<Item = &'p Premise>) -> Flags {
        let mut flags = Flags {
            tickets: tickets(scenario),
            messages: scenario.no_sites(),
            data: scenario.no_sites(),
            one_way: Half::BOTH.map(|_| scenario.no_sites()),
            polls: BTreeSet::new(),
        };
        for premise in premises {
            let sites = premise.sites.iter().map(|site| site.index());
            match premise.kind {
                PremiseKind::LockedData | PremiseKind::PublishedData => flags.data.extend(sites),
                PremiseKind::WholeMessage => flags.messages.extend(sites),
                PremiseKind::Lock => {
                    for &site in &premise.sites {
                        let frees = may_unlock(scenario, site);
                        let half = if frees { Half::Acquire } else { Half::Release };
                        flags.one_way[half as usize].insert(site.index());
                    }
                }
                PremiseKind::PollingFence => {
                    for &read in &premise.sites {
                        let fences = polling::fences_after(scenario, read).into_iter();
                        flags.polls.extend(fences.map(|fence| (fence, read)));
                    }
                }
            }
        }
        flags
    }

    /// Whether the site writes, or reads, a flag that can hand data over.
    pub fn is_live(&self, scenario: &Scenario, half: Half, site: SiteId, level: Scope) -> bool {
        let others = [
            &self.tickets,
            &self.messages,
            &self.data,
            &self.one_way[half as usize],
        ];
        scenario.is_flag_for(half, site, level) && !others.iter().any(|it| it[site.index()])
    }

    pub fn is_message(&self, site: SiteId) -> bool {
        self.messages[site.index()]
    }

    pub fn is_data(&self, scenario: &Scenario, site: SiteId, level: Scope) -> bool {
        scenario.touches_data(site, level)
            || scenario.stands_for_data(site, level)
            || (self.data[site.index()] && scenario.touches_flag(site, level))
    }

    pub fn polls(&self, fence: SiteId, read: SiteId) -> bool {
        self.polls.contains(&(fence, read))
    }
}

/// The sites whose flags are all recorded ones that only atomics use, with no release before them.
fn tickets(scenario: &Scenario) -> FixedBitSet {
    let (code, memory) = (scenario.code, &scenario.memory);
    let releases = |&site: &SiteId| scenario.orders(site, Half::Release, Scope::Block);
    let releases = code.ids().filter(releases);
    let mut paths = scenario.paths(Outgoing, Along::Barriers);
    let released = scenario.set_of(releases.clone().chain(paths.sites(releases)));
    let is_atomic = |site| matches!(code.access(site), Some(it) if it.kind == AccessKind::Atomic);
    let is_draw = |site| is_atomic(site) && !released[site.index()];
    let is_ticket =
        |it: &Words| it.is_recorded() && it.level < Scope::Sys && memory.sites(it).all(is_draw);
    let others = memory
        .words
        .iter()
        .filter(|it| it.is_flag && !is_ticket(it));
    let mut tickets = scenario.sites_of(others);
    tickets.toggle_range(..);
    tickets
}

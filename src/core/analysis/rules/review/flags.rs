//! Which strong accesses count as flags, and which as data, under some premises.

use super::polling;
use crate::analysis::graph::flow::Edge;
use crate::analysis::graph::scenario::{Half, Scenario, written};
use crate::analysis::graph::search::Visit;
use crate::analysis::graph::sharing::{Home, Words, access};
use crate::analysis::rules::premise::{Premise, PremiseKind};
use crate::model::{AccessKind, Scope, SiteId};
use fixedbitset::FixedBitSet;
use petgraph::Direction;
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
                    for site in sites {
                        let own = access(&scenario.code.sites[site]);
                        let frees = own.is_some_and(|it| it.kind.writes() && it.steers.is_empty());
                        let half = if frees { Half::Acquire } else { Half::Release };
                        flags.one_way[half as usize].insert(site);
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
    let (mut released, mut search) = (scenario.no_sites(), scenario.search(Direction::Outgoing));
    for (id, site) in scenario.code.iter() {
        if written(site).is_some_and(|own| own.order.releases()) {
            released.insert(id.index());
            search.from(id, (), along_barriers, |later, ()| {
                released.insert(later.index());
                Visit::Pass(())
            });
        }
    }
    let is_ticket = |words: &Words| {
        let is_draw = |site: SiteId| {
            let kind = access(scenario.code.site(site)).map(|access| access.kind);
            kind == Some(AccessKind::Atomic) && !released[site.index()]
        };
        matches!(words.home, Home::Recorded(_))
            && words.level < Scope::Sys
            && scenario.memory.sites(words).all(is_draw)
    };
    let others = scenario
        .memory
        .words
        .iter()
        .filter(|it| it.is_flag && !is_ticket(it));
    let mut tickets = scenario.sites_of(others);
    tickets.toggle_range(..);
    tickets
}

pub fn along_barriers(edge: Edge, (): ()) -> Option<()> {
    matches!(edge, Edge::ProgramOrder | Edge::Barrier).then_some(())
}

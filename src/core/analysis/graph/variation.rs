//! How another run on the same input sizes may share more than a recorded launch did.
//!
//! Indices and parameters give each word to the same blocks in every run. Loaded data and the
//! schedule do not. This errs towards more sharing, which only turns safe advice into advice to review.

use super::idle::Idle;
use super::scenario::{Half, Scenario};
use super::search::Along;
use super::sharing::{Variation, class_of};
use crate::model::{Access, Address, Facts, Kernel, Scope, SiteGraph, SiteId};
use fixedbitset::FixedBitSet;
use petgraph::Direction::{Incoming, Outgoing};
use std::collections::BTreeSet;

/// Where some accesses go, as far as that is known.
#[derive(Clone, Default)]
struct Target {
    bases: u64,
    /// Some address is not traced to an argument or a variable.
    is_untraced: bool,
    allocations: BTreeSet<Address>,
    /// The sizes of the accesses, each a bit.
    widths: u32,
}

impl Target {
    fn add(&mut self, access: &Access) {
        self.bases |= access.address_from.bases;
        self.is_untraced |= access.address_from.bases == 0;
        self.widths |= access.width.unwrap_or(u32::MAX);
    }

    fn may_meet(&self, other: &Target) -> bool {
        let is_anywhere = |it: &Target| it.allocations.is_empty();
        self.bases & other.bases != 0
            || !self.allocations.is_disjoint(&other.allocations)
            || ((self.is_untraced || other.is_untraced)
                && (is_anywhere(self) || is_anywhere(other)))
    }
}

/// A recorded group, as the variation sees it.
struct Group {
    /// Of its plain accesses, and of its strong ones. `None` if it has no such.
    targets: [Option<Target>; 2],
    is_written: bool,
    level: Scope,
    words: u64,
    /// It is a flag, or a write to a global flag can follow one of its accesses.
    may_be_handed_over: bool,
}

struct Launch<'l> {
    code: &'l SiteGraph,
    facts: &'l Facts,
    scenario: &'l Scenario<'l>,
    /// The sites that a write to a global flag can follow.
    before_flag_writes: FixedBitSet,
    groups: Vec<Group>,
    /// For each site, the groups that it touches.
    groups_of: Vec<Vec<usize>>,
    /// For each class, the allocations that it touched in any launch.
    allocations: Vec<BTreeSet<Address>>,
}

/// `scenario` is the launch as it was seen, and its first words are the groups of `kernel.facts[index]`.
pub fn of(kernel: &Kernel, index: usize, scenario: &Scenario, idle: &Idle) -> Variation {
    let launch = Launch::new(kernel, &kernel.facts[index], scenario, idle);
    let mut variation = Variation {
        never_ran: idle.always.clone(),
        ..Variation::default()
    };
    for &site in &idle.by_facts[index] {
        let met = launch.groups_near(site, kernel.graph.op(site).is_strong());
        let shared = met.filter(|&group| launch.facts.groups[group].level > Scope::Block);
        variation.borrowed.extend(shared.map(|group| (site, group)));
    }
    launch.widen(&mut variation);
    let (always, here) = (&idle.always, &idle.by_facts[index]);
    let mut reads = launch.unwritten_reads(always.iter().chain(here).copied());
    reads.retain(|site| always.binary_search(site).is_err() && here.binary_search(site).is_err());
    variation.never_ran.extend(reads);
    variation
}

fn before_flag_writes(scenario: &Scenario, idle: &Idle) -> FixedBitSet {
    let code = scenario.code;
    let is_seen = |&site: &SiteId| {
        scenario.is_flag_for(Half::Release, site, Scope::Block) && class_of(code, site).is_some()
    };
    let unseen = idle.always.iter().chain(idle.by_facts.iter().flatten());
    let unseen = unseen.copied().filter(|&site| code.op(site).is_strong());
    let flag_writes = Vec::from_iter(code.ids().filter(is_seen).chain(unseen));
    let mut paths = scenario.paths(Incoming, Along::SyncEdges(Scope::Gpu));
    scenario.set_of(paths.sites(&flag_writes).iter().chain(&flag_writes))
}

impl<'l> Launch<'l> {
    fn new(kernel: &'l Kernel, facts: &'l Facts, scenario: &'l Scenario<'l>, idle: &Idle) -> Self {
        let (code, memory) = (&kernel.graph, &scenario.memory);
        let before_flag_writes = before_flag_writes(scenario, idle);
        let mut allocations = vec![BTreeSet::new(); code.class_count as usize];
        for group in kernel.facts.iter().flat_map(|facts| &facts.groups) {
            for class in &group.classes {
                allocations[class.0 as usize].extend(group.allocation.as_ref().map(|it| it.base));
            }
        }
        let mut groups_of = vec![Vec::new(); code.sites.len()];
        let mut groups = Vec::new();
        for (group, words) in facts.groups.iter().zip(&memory.words) {
            let (mut targets, mut is_written) = ([None, None], false);
            for id in memory.sites(words) {
                let Some(access) = code.access(id) else {
                    continue;
                };
                let target = &mut targets[usize::from(access.is_strong())];
                let target = target.get_or_insert_with(|| Target {
                    allocations: group.allocation.iter().map(|it| it.base).collect(),
                    ..Target::default()
                });
                target.add(access);
                is_written |= access.kind.writes();
                groups_of[id.index()].push(groups.len());
            }
            groups.push(Group {
                targets,
                is_written,
                level: words.level,
                words: group.words,
                may_be_handed_over: words.is_flag
                    || memory.sites(words).any(|it| before_flag_writes[it.index()]),
            });
        }
        Launch {
            code,
            facts,
            scenario,
            before_flag_writes,
            groups,
            groups_of,
            allocations,
        }
    }

    fn widen(&self, variation: &mut Variation) {
        let code = self.code;
        let widest = self.groups.iter().map(|group| group.level).max();
        let widest = widest.unwrap_or(Scope::Block).min(Scope::Gpu);
        let tells_time = |read| self.level_of(read) > Scope::Block;
        let by_timing = self.controlled_by(tells_time, |_, _| true);
        // A flag's first value is input too. Only that a thread waits its turn tells nothing.
        let is_global = |read| class_of(code, read).is_some();
        let by_data = self.controlled_by(is_global, |read, branch| !self.is_retry(read, branch));
        let never_ran = BTreeSet::from_iter(variation.never_ran.iter().copied());
        let moves_with = |read: &SiteId| code.op(*read).is_strong() || tells_time(*read);
        for (id, site) in code.iter() {
            let Some(access) = site.op.access().filter(|access| access.class.is_some()) else {
                continue;
            };
            let from = &access.address_from;
            let mut reached = Vec::new();
            let mut widen = |group: usize, level: Scope| reached.push((group, level));
            let address_varies = from.data || from.flags.iter().any(moves_with);
            let follows_data = by_data[id.index()] || from.unseen_condition;
            let is_controlled = by_timing[id.index()] || follows_data;
            if site.op.is_strong()
                && (address_varies || (is_controlled && !self.keeps_to_its_block(id)))
            {
                // Timing only chooses among the blocks that a flag joins.
                let level = if address_varies || follows_data {
                    Scope::Gpu
                } else {
                    widest
                };
                (self.groups_near(id, true)).for_each(|group| widen(group, level));
            }
            if address_varies || is_controlled || never_ran.contains(&id) {
                let near = self.groups_near(id, false);
                let is_data = |group: &usize| self.groups[*group].targets[1].is_none();
                near.filter(is_data).for_each(|group| widen(group, widest));
                // An atomic's word can be data too, for a plain access.
                if !site.op.is_strong() && !self.keeps_to_its_block(id) {
                    let own = self.groups_of[id.index()].iter();
                    own.for_each(|&group| widen(group, widest));
                }
            }
            reached.retain(|&(group, _)| self.groups[group].is_written || access.kind.writes());
            let matters = |&(group, _): &(usize, Scope)| self.groups[group].may_be_handed_over;
            let is_handed_over = self.before_flag_writes[id.index()] || reached.iter().any(matters);
            // A load whose own words nothing wrote is in no hand-off, until it joins those that it could read.
            let is_alone = |group: &usize| !self.groups[*group].is_written;
            if is_handed_over && self.groups_of[id.index()].iter().all(is_alone) {
                let joined = reached.iter().map(|&(group, _)| (id, group));
                variation.borrowed.extend(joined);
                variation.undecided.extend(reached.first().map(|_| id));
            }
            let widened = match is_handed_over {
                true => &mut variation.widened,
                false => &mut variation.reductions,
            };
            for (group, level) in reached {
                if self.groups[group].level < level {
                    let widest = widened.entry(group).or_insert(level);
                    *widest = level.max(*widest);
                    variation.undecided.insert(id);
                }
            }
            let is_flag_here = self.scenario.touches_flag(id, Scope::Block);
            if is_flag_here && address_varies && !self.groups_of[id.index()].is_empty() {
                variation.flags_move = true;
                variation.undecided.insert(id);
            }
        }
    }

    /// The groups that a site could touch: those with strong accesses, or those with plain ones.
    fn groups_near(&self, site: SiteId, strong: bool) -> impl Iterator<Item = usize> {
        let code = self.code;
        let mut target = Target::default();
        code.access(site).inspect(|access| target.add(access));
        if let Some(class) = class_of(code, site) {
            target.allocations = self.allocations[class].clone();
            // It read only allocations that nothing wrote.
            let is_quiet = self.facts.quiet.iter().any(|it| it.0 as usize == class);
            target.is_untraced &= !is_quiet;
        }
        (0..self.groups.len()).filter(move |group| {
            let is_own = self.groups_of[site.index()].contains(group);
            let other = self.groups[*group].targets[usize::from(strong)].as_ref();
            // Strong accesses of different sizes to one word would race.
            let fits = |other: &Target| !strong || other.widths & target.widths != 0;
            other.is_some_and(|other| is_own || (fits(other) && other.may_meet(&target)))
        })
    }

    /// Whether running or not, the site leaves every block its own words: its address follows the
    /// block, and all blocks were seen there.
    fn keeps_to_its_block(&self, site: SiteId) -> bool {
        let own = &self.groups_of[site.index()];
        self.code.access(site).is_some_and(|access| {
            let words: u64 = own.iter().map(|&group| self.groups[group].words).sum();
            let addresses = words / u64::from(access.width.unwrap_or(4).div_ceil(4).max(1));
            access.address_from.follows_block && addresses >= self.facts.blocks
        })
    }

    fn level_of(&self, site: SiteId) -> Scope {
        let groups = self.groups_of[site.index()].iter();
        let levels = groups.map(|&group| self.groups[group].level);
        levels.max().unwrap_or(Scope::Block)
    }

    /// Whether one way of the branch makes the same strong read again, with no other access before it.
    fn is_retry(&self, read: SiteId, branch: SiteId) -> bool {
        let code = self.code;
        let is_access = |site| code.access(site).is_some();
        let is_same = |site| is_access(site) && class_of(code, site) == class_of(code, read);
        let paths = self.scenario.paths(Outgoing, Along::ProgramOrder);
        code.op(read).is_strong() && paths.until(is_access).find([branch], is_same).is_some()
    }

    /// The sites that run or not by the chosen branches, of those that the chosen reads control.
    fn controlled_by(
        &self,
        is_read: impl Fn(SiteId) -> bool,
        is_branch: impl Fn(SiteId, SiteId) -> bool,
    ) -> FixedBitSet {
        let mut branches = BTreeSet::new();
        for read in self.code.ids().filter(|&id| is_read(id)) {
            for &branch in self.code.steers(read) {
                if !branches.contains(&branch) && is_branch(read, branch) {
                    branches.insert(branch);
                }
            }
        }
        self.scenario.flow().dependents(branches)
    }

    /// The reads that are in no group, as nothing wrote there, though a site that did not run could.
    fn unwritten_reads(&self, idle: impl Iterator<Item = SiteId>) -> Vec<SiteId> {
        let code = self.code;
        let writes = idle.filter_map(|site| code.access(site).filter(|it| it.kind.writes()));
        let written = writes.fold(0, |all, it| all | it.address_from.arrays());
        let may_be_written = |&site: &SiteId| {
            code.access(site)
                .is_some_and(|it| it.class.is_some() && it.address_from.arrays() & written != 0)
                && self.groups_of[site.index()].is_empty()
        };
        code.ids().filter(may_be_written).collect()
    }
}

//! The rules for `review` advice, which take each flag for a lock or a ready flag with fences of its
//! own. They drop orderings that a program can rely on, as Dekker's lock does.
//!
//! Only shared data needs protection. A path with a flag at both ends counts only for a fence's evident
//! role: to acquire for the flag read just before it, or to release for the flag write just after it.

use super::need::{Need, RequiredOrdering};
use super::safe::Rules;
use crate::analysis::graph::flow::Edge;
use crate::analysis::graph::scenario::{Half, Scenario, written};
use crate::analysis::graph::search::{Trail, Visit, in_program_order};
use crate::analysis::graph::sharing::{Home, Words, access};
use crate::model::{AccessKind, Op, Order, Scope, SiteId};
use fixedbitset::FixedBitSet;
use petgraph::Direction;
use std::collections::BTreeMap;

pub struct FenceRoles {
    levels: BTreeMap<Scope, Level>,
    /// Accesses to flags that nothing is released into, such as a counter that deals out work.
    tickets: FixedBitSet,
}

struct Level {
    roles: BTreeMap<SiteId, Role>,
    /// Flag reads that guard a fence, and the writes to those flags that follow a fence.
    flag_operations: FixedBitSet,
    /// For each half: the sites whose nearest fence on some path has that role.
    served: [FixedBitSet; 2],
}

#[derive(Default)]
struct Role {
    /// For each half: the flag writes just after the fence, or the flag reads just before it.
    flags: [Vec<SiteId>; 2],
    /// The flag reads whose result decides whether the fence is reached.
    guards: Vec<SiteId>,
    /// It stands between such a read and a flag write that another fence acquires from.
    is_relay: bool,
}

impl Role {
    fn is_evident(&self) -> bool {
        self.flags.iter().any(|flags| !flags.is_empty())
    }
}

impl FenceRoles {
    pub fn new(scenario: &Scenario) -> FenceRoles {
        let (levels, tickets) = (scenario.levels(Scope::Sys), tickets(scenario));
        FenceRoles {
            levels: levels
                .map(|it| (it, Level::new(scenario, &tickets, it)))
                .collect(),
            tickets,
        }
    }

    /// Whether the fence is evidently there for the other half, or for a flag of a narrower level.
    fn has_another_job(&self, fence: SiteId, half: Half, level: Scope) -> bool {
        let mut roles = self.levels.range(..=level).map(|(_, it)| &it.roles[&fence]);
        self.levels[&level].roles[&fence].flags[half as usize].is_empty()
            && roles.any(Role::is_evident)
    }

    /// The safe rules, with less that counts as data and more that subsumes a fence.
    pub fn need(&self, mut rules: Rules) -> Need {
        let scenario = rules.query.scenario;
        rules.flags.is_general = false;
        // A fence that is `sc` in the source subsumes from either side, and from another thread.
        let subsumes_anywhere = &|site, half, level| {
            matches!(scenario.code.site(site).op, Op::Fence(own) if own.order == Order::Sc)
                && rules.subsumes(site, half, level)
                && !self.has_another_job(site, half, level)
        };
        let rules = Rules {
            subsumes_anywhere,
            ..rules
        };
        rules.need_for(|half, level| {
            let found = (self.within_kernel(&rules, half, level))
                .or_else(|| rules.for_data_of_other_kernels(half, level));
            // Fences are taken to serve another kernel's flag only if none has a flag beside it.
            if found.is_some() || self.levels[&level].roles.values().any(Role::is_evident) {
                return found;
            }
            rules.across_boundary(half, level, &|site| scenario.level_of(site) >= Some(level))
        })
    }

    fn within_kernel(&self, rules: &Rules, half: Half, level: Scope) -> Option<RequiredOrdering> {
        let (query, scenario) = (rules.query, rules.query.scenario);
        let is_flag = |site| is_live_flag(scenario, &self.tickets, half, site, level);
        let is_data = |site| scenario.touches_data(site, level);
        if !query.is_fence {
            let is_other_flag = |site| scenario.touches_flag(site, level) && !query.is_copy(site);
            let is_protected = |site| is_data(site) || is_other_flag(site);
            return rules.required_path(query.copies, half, level, &is_protected, &is_flag);
        }
        let known = &self.levels[&level];
        let (busy, others): (Vec<_>, Vec<_>) =
            (query.copies.iter()).partition(|&&copy| self.has_another_job(copy, half, level));
        let is_unserved = |site| is_data(site) && !known.served[half as usize][site.index()];
        rules
            .required_path(&others, half, level, &is_data, &is_flag)
            .or_else(|| rules.required_path(&busy, half, level, &is_unserved, &is_flag))
            .or_else(|| {
                (others.iter()).find_map(|&it| known.required_by_role(rules, it, half, level))
            })
    }
}

impl Level {
    fn new(scenario: &Scenario, tickets: &FixedBitSet, level: Scope) -> Level {
        let fences = scenario
            .code
            .iter()
            .filter(|(_, it)| matches!(it.op, Op::Fence(_)));
        let mut roles = BTreeMap::new();
        for (fence, _) in fences {
            let flags = Half::BOTH.map(|half| nearest_flags(scenario, tickets, fence, half, level));
            let mut guards = flags[Half::Acquire as usize].clone();
            guards.retain(|&flag_read| decides(scenario, flag_read, fence));
            let role = Role {
                flags,
                guards,
                is_relay: false,
            };
            roles.insert(fence, role);
        }
        let mut flag_operations = scenario.no_sites();
        flag_operations.extend(
            roles
                .values()
                .flat_map(|it| &it.guards)
                .map(|it| it.index()),
        );
        let is_acquired = |site: SiteId| {
            let acquires = written(scenario.code.site(site)).is_some_and(|it| it.order.acquires());
            flag_operations[site.index()] || acquires
        };
        // Where the words are not known, any flag write may be read, and none is sure to be.
        let flags = || (scenario.memory.words.iter()).filter(|it| it.is_flag && it.level >= level);
        let is_recorded = |words: &&Words| matches!(words.home, Home::Recorded(_));
        let unknown = scenario.sites_of(flags().filter(|words| !is_recorded(words)));
        let is_hand_off = |words: &&Words| scenario.memory.sites(words).any(is_acquired);
        let hand_offs = scenario.sites_of(flags().filter(is_recorded).filter(is_hand_off));
        for role in roles.values_mut() {
            let flag_writes = &mut role.flags[Half::Release as usize];
            if !role.guards.is_empty() {
                flag_writes.retain(|flag_write| {
                    hand_offs[flag_write.index()] || unknown[flag_write.index()]
                });
                role.is_relay = !flag_writes.is_empty();
            }
            let flag_writes = flag_writes.iter().map(|flag_write| flag_write.index());
            flag_operations.extend(flag_writes.filter(|&flag_write| hand_offs[flag_write]));
        }
        Level {
            served: Half::BOTH.map(|half| served(scenario, &roles, half, level)),
            roles,
            flag_operations,
        }
    }

    fn required_by_role(
        &self,
        rules: &Rules,
        fence: SiteId,
        half: Half,
        level: Scope,
    ) -> Option<RequiredOrdering> {
        let (scenario, role) = (rules.query.scenario, &self.roles[&fence]);
        let flags = &role.flags[half as usize];
        flags.iter().find_map(|&flag| {
            // Words of shared memory are not told apart, so none counts as the flag's own.
            let own_words = (scenario.words_of(flag)).filter(|it| it.home != Home::SharedMemory);
            let own_words: Vec<_> = own_words.collect();
            let is_flag_traffic = |site: SiteId| {
                self.flag_operations[site.index()]
                    || own_words.iter().any(|it| scenario.touches(site, it))
            };
            let is_protected = |site| {
                scenario.touches_flag(site, level) && (role.is_relay || !is_flag_traffic(site))
            };
            rules.required_path(&[fence], half, level, &is_protected, &|site| site == flag)
        })
    }
}

fn is_live_flag(
    scenario: &Scenario,
    tickets: &FixedBitSet,
    half: Half,
    site: SiteId,
    level: Scope,
) -> bool {
    scenario.is_flag_for(half, site, level) && !tickets[site.index()]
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

fn along_barriers(edge: Edge, (): ()) -> Option<()> {
    matches!(edge, Edge::ProgramOrder | Edge::Barrier).then_some(())
}

/// The flag writes after a fence, or the flag reads before it, with no other shared word between.
fn nearest_flags(
    scenario: &Scenario,
    tickets: &FixedBitSet,
    fence: SiteId,
    half: Half,
    level: Scope,
) -> Vec<SiteId> {
    let mut flags = Vec::new();
    let is_global = |site| access(scenario.code.site(site)).is_some_and(|it| it.class.is_some());
    let visit = |site, ()| {
        if is_live_flag(scenario, tickets, half, site, level) {
            flags.push(site);
        }
        let is_global_flag = is_global(site) && scenario.touches_flag(site, Scope::Block);
        match scenario.level_of(site) >= Some(level) || is_global_flag {
            true => Visit::Stop,
            false => Visit::Pass(()),
        }
    };
    scenario
        .search(half.to_flag())
        .from(fence, (), along_barriers, visit);
    flags
}

/// Whether the read controls a branch of which only some ways reach the fence without a retry.
fn decides(scenario: &Scenario, flag_read: SiteId, fence: SiteId) -> bool {
    let Some(read) = access(scenario.code.site(flag_read)) else {
        return true;
    };
    let reads_again = |site| {
        let class = access(scenario.code.site(site)).and_then(|other| other.class);
        site == flag_read || (class.is_some() && class == read.class)
    };
    let visit = |site, ()| match reads_again(site) {
        true => Visit::Stop,
        false => Visit::found_if(site == fence),
    };
    let mut search = scenario.search(Direction::Outgoing);
    let mut leads_there = |way| match visit(way, ()) {
        Visit::Found => Some(Trail::at(way)),
        Visit::Stop => None,
        Visit::Pass(()) => search.from(way, (), in_program_order, visit),
    };
    read.steers.iter().any(|&branch| {
        let ways = &scenario.code.site(branch).next;
        let ways = ways.iter().filter(|&&way| !scenario.flow().traps(way));
        let outcomes: Vec<_> = ways.map(|&way| leads_there(way).is_some()).collect();
        outcomes.contains(&true) && outcomes.contains(&false)
    })
}

fn served(
    scenario: &Scenario,
    roles: &BTreeMap<SiteId, Role>,
    half: Half,
    level: Scope,
) -> FixedBitSet {
    let mut served = scenario.no_sites();
    let mut search = scenario.search(half.to_flag().opposite());
    for (&fence, role) in roles {
        if scenario.orders(fence, half, level) && !role.flags[half as usize].is_empty() {
            search.from(fence, (), scenario.with_sync_edges(level), |site, ()| {
                served.insert(site.index());
                match scenario.code.site(site).op {
                    Op::Fence(_) => Visit::Stop,
                    _ => Visit::Pass(()),
                }
            });
        }
    }
    served
}

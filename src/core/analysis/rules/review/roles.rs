//! What each fence is evidently for: to acquire for the flag read just before it, or to release for
//! the flag write just after it. A path with a flag at both ends counts only for that role.

use super::flags::{Flags, along_barriers};
use super::polling;
use crate::analysis::graph::scenario::{Half, Scenario, written};
use crate::analysis::graph::search::Visit;
use crate::analysis::graph::sharing::{Home, Words, access, class_of};
use crate::analysis::rules::need::RequiredOrdering;
use crate::analysis::rules::safe::{Rules, SiteTest};
use crate::model::{Op, Scope, SiteId};
use fixedbitset::FixedBitSet;
use std::collections::BTreeMap;

/// The roles at one scope.
pub struct Level {
    roles: BTreeMap<SiteId, Role>,
    /// Flag reads that guard a fence, and the writes to those flags that follow a fence.
    flag_operations: FixedBitSet,
    /// For each half: the sites whose nearest fence on some path has that role.
    served: [FixedBitSet; 2],
    /// Without any, a search for it would cross the whole kernel.
    pub has_data: bool,
}

struct Role {
    /// For each half: the flag writes just after the fence, or the flag reads just before it.
    flags: [Vec<SiteId>; 2],
    /// The flag reads whose result decides whether the fence is reached, or whether its loop ends.
    guards: Vec<SiteId>,
    /// It stands between such a read and a flag write that another fence acquires from.
    is_relay: bool,
}

impl Role {
    fn is_evident(&self) -> bool {
        self.flags.iter().any(|flags| !flags.is_empty())
    }
}

impl Level {
    pub fn new(scenario: &Scenario, flags: &Flags, level: Scope) -> Level {
        let is_flag = |half, site| flags.is_live(scenario, half, site, level);
        let fences = scenario
            .code
            .iter()
            .filter(|(_, it)| matches!(it.op, Op::Fence(_)));
        let mut roles = BTreeMap::new();
        for (fence, _) in fences {
            let mut beside =
                Half::BOTH.map(|half| nearest_flags(scenario, fence, half, level, &is_flag));
            let mut guards = beside[Half::Acquire as usize].clone();
            let mut ways = WaysTo {
                scenario,
                fence,
                known: BTreeMap::new(),
            };
            guards.retain(|&read| flags.polls(fence, read) || ways.are_decided_by(read));
            beside[Half::Release as usize].retain(|&write| !flags.polls(fence, write));
            let role = Role {
                flags: beside,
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
        let words = || (scenario.memory.words.iter()).filter(|it| it.is_flag && it.level >= level);
        let is_recorded = |words: &&Words| matches!(words.home, Home::Recorded(_));
        let unknown = scenario.sites_of(words().filter(|words| !is_recorded(words)));
        let is_hand_off = |words: &&Words| scenario.memory.sites(words).any(is_acquired);
        let hand_offs = scenario.sites_of(words().filter(is_recorded).filter(is_hand_off));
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
            has_data: scenario
                .code
                .iter()
                .any(|it| flags.is_data(scenario, it.0, level)),
            roles,
            flag_operations,
        }
    }

    pub fn has_role(&self, fence: SiteId, half: Half) -> bool {
        !self.roles[&fence].flags[half as usize].is_empty()
    }

    pub fn has_any_role(&self, fence: SiteId) -> bool {
        self.roles[&fence].is_evident()
    }

    pub fn has_roles(&self) -> bool {
        self.roles.values().any(Role::is_evident)
    }

    /// Whether some fence has the role to release, or to acquire, this access.
    pub fn is_served(&self, site: SiteId, half: Half) -> bool {
        self.served[half as usize][site.index()]
    }

    pub fn required_by_role(
        &self,
        rules: &Rules,
        fence: SiteId,
        half: Half,
        level: Scope,
        is_flag: SiteTest,
    ) -> Option<RequiredOrdering> {
        let (scenario, role) = (rules.query.scenario, &self.roles[&fence]);
        let flags = &role.flags[half as usize];
        flags.iter().filter(|&&it| is_flag(it)).find_map(|&flag| {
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

/// The flag writes after a fence, or the flag reads before it, with no other shared word between.
pub fn nearest_flags(
    scenario: &Scenario,
    fence: SiteId,
    half: Half,
    level: Scope,
    is_flag: &dyn Fn(Half, SiteId) -> bool,
) -> Vec<SiteId> {
    let mut flags = Vec::new();
    let is_global = |site| access(scenario.code.site(site)).is_some_and(|it| it.class.is_some());
    let visit = |site, ()| {
        if is_flag(half, site) {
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

/// The branches that decide whether a thread gets to one fence with no retry of a read. The reads of a class share them.
struct WaysTo<'t> {
    scenario: &'t Scenario<'t>,
    fence: SiteId,
    known: BTreeMap<Result<usize, SiteId>, FixedBitSet>,
}

impl WaysTo<'_> {
    /// Whether the read controls a branch of which only some ways reach the fence without a retry.
    fn are_decided_by(&mut self, flag_read: SiteId) -> bool {
        let (scenario, fence) = (self.scenario, self.fence);
        let Some(read) = access(scenario.code.site(flag_read)) else {
            return true;
        };
        let deciding = || {
            let is_retry = |site| polling::is_copy(scenario, flag_read, site);
            let leading = polling::leading_to(scenario, [fence], is_retry);
            let decides = |&branch: &usize| {
                let ways = scenario.code.sites[branch].next.iter();
                let ways = ways.filter(|&&way| !scenario.flow().traps(way));
                let mut outcomes = ways.map(|&way| way == fence || leading[way.index()]);
                (outcomes.next()).is_some_and(|first| outcomes.any(|it| it != first))
            };
            let mut found = scenario.no_sites();
            found.extend((0..scenario.code.sites.len()).filter(decides));
            found
        };
        let key = class_of(scenario.code, flag_read).ok_or(flag_read);
        !read.steers.is_empty() && {
            let deciding = self.known.entry(key).or_insert_with(deciding);
            read.steers.iter().any(|branch| deciding[branch.index()])
        }
    }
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

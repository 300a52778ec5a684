//! What each fence is evidently for: to acquire for the flag read just before it, or to release for
//! the flag write just after it. A path with a flag at both ends counts only for that role.

use super::flags::Flags;
use super::polling;
use crate::analysis::graph::scenario::{Half, Scenario};
use crate::analysis::graph::search::Along;
use crate::analysis::graph::sharing::{Home, Words, class_of};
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
        let mut roles = BTreeMap::new();
        for fence in scenario.code.those(Op::is_fence) {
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
        let mut flag_operations = scenario.set_of(roles.values().flat_map(|it| &it.guards));
        let is_acquired = |site: SiteId| {
            flag_operations[site.index()] || scenario.orders(site, Half::Acquire, Scope::Block)
        };
        // Where the words are not known, any flag write may be read, and none is sure to be.
        let words = || (scenario.memory.words.iter()).filter(|it| it.is_flag && it.level >= level);
        let unknown = scenario.sites_of(words().filter(|it| !it.is_recorded()));
        let is_hand_off = |words: &&Words| scenario.memory.sites(words).any(is_acquired);
        let hand_offs =
            scenario.sites_of(words().filter(|it| it.is_recorded()).filter(is_hand_off));
        for role in roles.values_mut() {
            let flag_writes = &mut role.flags[Half::Release as usize];
            if !role.guards.is_empty() {
                flag_writes.retain(|it| hand_offs[it.index()] || unknown[it.index()]);
                role.is_relay = !flag_writes.is_empty();
            }
            let flag_writes = flag_writes.iter().map(|flag_write| flag_write.index());
            flag_operations.extend(flag_writes.filter(|&flag_write| hand_offs[flag_write]));
        }
        Level {
            served: Half::BOTH.map(|half| served(scenario, &roles, half, level)),
            has_data: scenario
                .code
                .ids()
                .any(|it| flags.is_data(scenario, it, level)),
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
    let is_global_flag =
        |site| class_of(scenario.code, site).is_some() && scenario.touches_flag(site, Scope::Block);
    let is_shared = |site| scenario.level_of(site) >= Some(level) || is_global_flag(site);
    let paths = scenario.paths(half.to_flag(), Along::Barriers);
    let mut flags = paths.until(is_shared).sites([fence]);
    flags.retain(|&site| is_flag(half, site));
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
        let Some(read) = scenario.code.access(flag_read) else {
            return true;
        };
        let deciding = || {
            let is_retry = |site| polling::is_copy(scenario, flag_read, site);
            let leading = polling::leading_to(scenario, [fence], is_retry);
            let decides = |&branch: &SiteId| {
                let ways = scenario.code.site(branch).next.iter();
                let ways = ways.filter(|&&way| !scenario.flow().traps(way));
                let mut outcomes = ways.map(|&way| way == fence || leading[way.index()]);
                (outcomes.next()).is_some_and(|first| outcomes.any(|it| it != first))
            };
            scenario.set_of(scenario.code.ids().filter(decides))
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
    let serves = |fence: &&SiteId| {
        scenario.orders(**fence, half, level) && !roles[fence].flags[half as usize].is_empty()
    };
    let paths = scenario.paths(half.to_data(), Along::SyncEdges(level));
    let mut paths = paths.until(|site| scenario.code.op(site).is_fence());
    scenario.set_of(paths.sites(roles.keys().filter(serves)))
}

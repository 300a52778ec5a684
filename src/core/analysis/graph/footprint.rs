//! What each site touches, so that two sites can be asked whether they may touch the same words.

use super::scenario::Scenario;
use super::sharing::Home;
use crate::model::{Address, Barrier, Op, Proxy, Scope, Shape, SharedAddress, SiteId};
use std::collections::{BTreeMap, BTreeSet};

/// Sites with equal footprints conflict with the same others.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Footprint {
    pub role: Role,
    pub writes: bool,
    pub proxy: Proxy,
    pub is_asynchronous: bool,
    /// It stands at a wait, and no operation starts here.
    pub is_awaited: bool,
    pub shared: Option<SharedAddress>,
    pub global: Option<GlobalWords>,
    /// It may pass something to work outside the launch, or learn something from it.
    pub is_outward: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    #[default]
    Nothing,
    Access,
    NewMbarrier,
    Mbarrier,
    /// A copy's own arrival at its mbarrier.
    Completion,
    WaitForGrid,
    Exit,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GlobalWords {
    pub level: Scope,
    /// Indices into the scenario's words, for those that were recorded.
    pub groups: BTreeSet<usize>,
    allocations: BTreeSet<Address>,
    is_anywhere: bool,
    /// It read words that nothing wrote, and so that no group shows.
    is_quiet: bool,
    /// Other data could give it another address.
    wanders: bool,
}

pub struct Footprints {
    distinct: Vec<Footprint>,
    by_site: Vec<usize>,
}

impl Footprints {
    pub fn new(scenario: &Scenario) -> Footprints {
        let mut all = Vec::from_iter(scenario.code.ids().map(|id| without_words(scenario, id)));
        let memory = &scenario.memory;
        for (index, words) in memory.words.iter().enumerate() {
            for site in memory.sites(words).filter(|_| words.home != Home::Barrier) {
                let (own, op) = (&mut all[site.index()], scenario.code.op(site));
                if words.home == Home::SharedMemory {
                    own.shared = op.shared_address();
                    continue;
                }
                let global = own.global.get_or_insert_with(|| GlobalWords {
                    level: Scope::Block,
                    groups: BTreeSet::new(),
                    allocations: BTreeSet::new(),
                    is_anywhere: memory.facts.is_none(),
                    is_quiet: false,
                    wanders: op.access().is_some_and(|it| it.address_from.is_looked_up()),
                });
                global.level = global.level.max(words.level);
                match words.home {
                    Home::Recorded(group) => {
                        global.groups.insert(index);
                        (global.allocations)
                            .insert(group.allocation.as_ref().map_or(Address(0), |it| it.base));
                    }
                    Home::NeverTouched => global.is_anywhere = true,
                    _ => global.is_quiet = true,
                }
            }
            scenario.spend(memory.sites(words).count());
        }
        let (mut distinct, mut numbers) = (Vec::new(), BTreeMap::new());
        let number = |own| {
            *numbers.entry(own).or_insert_with_key(|own: &Footprint| {
                distinct.push(own.clone());
                distinct.len() - 1
            })
        };
        let by_site = all.into_iter().map(number).collect();
        Footprints { distinct, by_site }
    }

    pub fn of(&self, site: SiteId) -> &Footprint {
        &self.distinct[self.number(site)]
    }

    /// The same for equal footprints.
    pub fn number(&self, site: SiteId) -> usize {
        self.by_site[site.index()]
    }
}

fn without_words(scenario: &Scenario, site: SiteId) -> Footprint {
    let has_outsiders = scenario.memory.outsiders >= Some(Scope::Gpu);
    let of = |role| Footprint {
        role,
        ..Footprint::default()
    };
    match scenario.code.op(site) {
        Op::Access(access) => Footprint {
            writes: access.kind.writes(),
            proxy: access.proxy,
            is_asynchronous: access.asynchronous,
            is_awaited: access.awaited.is_some(),
            // A strong store of no bytes lets another grid start.
            is_outward: (has_outsiders && scenario.touches_flag(site, Scope::Gpu))
                || (access.is_strong() && access.width.is_none() && !access.asynchronous),
            ..of(match access.shape {
                Shape::NewMbarrier => Role::NewMbarrier,
                _ => Role::Access,
            })
        },
        &Op::Barrier(Barrier::Mbarrier {
            waits,
            is_implicit,
            shared,
            ..
        }) => Footprint {
            writes: !waits,
            is_asynchronous: is_implicit,
            shared: Some(shared),
            ..of(if is_implicit {
                Role::Completion
            } else {
                Role::Mbarrier
            })
        },
        Op::Fence(own) => Footprint {
            is_outward: has_outsiders && own.scope >= Scope::Gpu,
            ..of(Role::Nothing)
        },
        Op::WaitForGrid => of(Role::WaitForGrid),
        Op::Exit => of(Role::Exit),
        _ => of(Role::Nothing),
    }
}

impl Footprint {
    pub fn is_empty(&self) -> bool {
        self.role == Role::Nothing && !self.is_outward
    }

    pub fn is_of_mbarrier(&self) -> bool {
        matches!(self.role, Role::Mbarrier | Role::Completion)
    }

    /// Whether the two may be in one block only, or in several, if they may be on the same shared words.
    pub fn meets_in_shared(&self, other: &Footprint) -> Option<Scope> {
        let (own, theirs) = self.shared.zip(other.shared)?;
        let level = match own.is_own && theirs.is_own {
            true => Scope::Block,
            false => Scope::Cluster,
        };
        own.may_overlap(theirs).then_some(level)
    }

    /// The level of the words that both may touch. `as_recorded` trusts that they go where they went.
    pub fn meets_in_global(&self, other: &Footprint, as_recorded: bool) -> Option<Scope> {
        let (own, other) = (self.global.as_ref()?, other.global.as_ref()?);
        let is_quiet = own.is_quiet || other.is_quiet;
        let could_meet = || {
            !own.allocations.is_disjoint(&other.allocations)
                || (is_quiet && (own.wanders || other.wanders))
        };
        let meets = own.is_anywhere
            || other.is_anywhere
            || !own.groups.is_disjoint(&other.groups)
            || (!as_recorded && could_meet());
        // Words that nothing writes have block level, but would not if the two met.
        meets.then_some(match is_quiet {
            true => own.level.max(other.level),
            false => own.level.min(other.level),
        })
    }
}

//! Finds the volatile or atomic words that are data: another flag guards them, and they show too few
//! signs of being a flag themselves. In doubt a word stays a flag.

use super::arrays::Array;
use super::polling;
use super::roles::nearest_flags;
use crate::analysis::graph::scenario::{Half, Scenario};
use crate::analysis::graph::search::Along;
use crate::analysis::rules::premise::{Premise, PremiseKind};
use crate::model::{Barrier, Op, Order, Scope, SiteId, Strength};
use fixedbitset::FixedBitSet;
use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

pub struct Guards<'s> {
    scenario: &'s Scenario<'s>,
    arrays: &'s [Array<'s>],
    guards: Vec<Guard<'s>>,
    fences: BTreeMap<Scope, Vec<Fence>>,
}

/// A fence, with the flag accesses beside it for each half.
type Fence = (SiteId, [Vec<SiteId>; 2]);

/// An array whose value steers the code, as that of a lock, a ready flag or a counter does.
struct Guard<'s> {
    array: &'s Array<'s>,
    covers: OnceCell<[Cover; 2]>,
}

/// The sites that follow a guard's acquire, or those that precede its release.
struct Cover {
    on_some_path: FixedBitSet,
    on_every_path: FixedBitSet,
}

impl<'s> Guards<'s> {
    pub fn new(scenario: &'s Scenario<'s>, arrays: &'s [Array<'s>]) -> Self {
        let guard = |array| Guard {
            array,
            covers: OnceCell::new(),
        };
        let beside = |level| {
            let is_flag = |half, site| scenario.is_flag_for(half, site, level);
            Vec::from_iter(scenario.code.those(Op::is_fence).map(|fence| {
                let flags = |half| nearest_flags(scenario, fence, half, level, &is_flag);
                (fence, Half::BOTH.map(flags))
            }))
        };
        Guards {
            scenario,
            arrays,
            guards: (arrays.iter().filter(|it| it.steers()).map(guard)).collect(),
            fences: (scenario.levels(Scope::Sys).map(|it| (it, beside(it)))).collect(),
        }
    }

    /// The premise that these words are data, if they seem to be.
    pub fn premise(&self, data: &Array) -> Option<Premise> {
        let scenario = self.scenario;
        let written = |site| scenario.code.op(site).ordering();
        let is_ordered = |site| written(site).is_some_and(|it| it.order != Order::Relaxed);
        let is_volatile = || {
            data.accesses()
                .all(|it| it.1.strength == Strength::Volatile)
        };
        let is_known = data.is_recorded() || (data.is_in_shared_memory() && is_volatile());
        if !is_known || data.ids().any(is_ordered) {
            return None;
        }
        let steers = self.guards.iter().any(|it| it.array.sites == data.sites);
        let own_fences = Half::BOTH.map(|half| self.has_own_fence(data, half));
        let signs = own_fences.into_iter().chain([steers]).filter(|&it| it);
        if signs.count() > 1 || polling::is_awaited(scenario, data) {
            return None;
        }
        let guards = self.guards.iter();
        let guards =
            guards.filter(|it| it.array.sites != data.sites && it.array.level >= data.level);
        let kinds = guards.filter_map(|guard| Some((self.kind(guard, data, steers)?, guard)));
        let (kind, guard) = kinds.min_by_key(|&(kind, _)| kind)?;
        Some(Premise {
            guard: guard.array.ids().collect(),
            ..data.premise(kind)
        })
    }

    /// Whether a fence beside one of its accesses has no other flag to serve.
    fn has_own_fence(&self, data: &Array, half: Half) -> bool {
        let is_other_flag =
            |&site: &SiteId| !data.has(site) && self.guards.iter().any(|it| it.array.has(site));
        self.fences.get(&data.level).is_none_or(|fences| {
            fences.iter().any(|(fence, flags)| {
                self.scenario.orders(*fence, half, Scope::Block)
                    && flags[half as usize].iter().any(|&it| data.has(it))
                    && !flags[1 - half as usize].iter().any(is_other_flag)
            })
        })
    }

    /// A value that steers could tell a thread what the guard does not, so no path may avoid the guard.
    fn kind(&self, guard: &Guard, data: &Array, steers: bool) -> Option<PremiseKind> {
        let covers = || Half::BOTH.map(|half| self.cover(guard.array, half));
        let [released, acquired] = guard.covers.get_or_init(covers);
        let is_inside = |it: &Cover| data.sites.is_subset(&it.on_every_path);
        if guard.array.is_taken_and_freed() && is_inside(released) && is_inside(acquired) {
            return Some(PremiseKind::LockedData);
        }
        let covers = |cover: &Cover, site: SiteId| match steers {
            true => cover.on_every_path[site.index()],
            false => cover.on_some_path[site.index()],
        };
        let is_reset = |site| !steers && covers(acquired, site);
        // Beside atomics in shared memory, a volatile store there may be to one of their words.
        let may_alias = |other: &Array| other.is_in_shared_memory() && other.sites != data.sites;
        let is_published = !(data.is_in_shared_memory() && self.arrays.iter().any(may_alias))
            && data.reads().all(|(site, _)| covers(acquired, site))
            && data.writes().any(|(site, _)| covers(released, site))
            && data
                .writes()
                .all(|(site, _)| covers(released, site) || is_reset(site));
        is_published.then_some(PremiseKind::PublishedData)
    }

    /// For an acquire this searches forwards, from the kernel's entry and from where a lock is freed.
    /// For a release it searches backwards, from the exits and from where a lock is taken.
    fn cover(&self, guard: &Array, half: Half) -> Cover {
        let scenario = self.scenario;
        let fences = self.fences.get(&guard.level).into_iter().flatten();
        let beside =
            fences.filter(|(_, flags)| flags[half as usize].iter().any(|&it| guard.has(it)));
        let candidates = beside.map(|&(fence, _)| fence).chain(guard.ids());
        let ordering = candidates.filter(|&it| scenario.orders(it, half, guard.level));
        let gates = BTreeSet::from_iter(ordering);
        let mut paths = scenario.paths(half.to_data(), Along::SyncEdges(guard.level));
        let on_some_path = scenario.set_of(paths.sites(&gates));

        let barriers = gates
            .iter()
            .flat_map(|&gate| self.barriers_beyond(gate, guard, half));
        let gates = scenario.set_of(barriers.chain(gates.iter().copied()));
        let exits = scenario.code.those(|op| *op == Op::Exit);
        let claims = guard.claims().filter(|_| guard.is_taken_and_freed());
        let outside = match half {
            Half::Acquire => [&[SiteId::ENTRY], guard.unlocks()].concat(),
            Half::Release => exits.chain(claims).collect(),
        };
        let paths = scenario.paths(half.to_data(), Along::ProgramOrder);
        let unguarded = paths.short_of(|site| gates[site.index()]).sites(outside);
        let mut on_every_path = on_some_path.clone();
        on_every_path.difference_with(&scenario.set_of(unguarded));
        Cover {
            on_some_path,
            on_every_path,
        }
    }

    /// The barriers through which one thread acquires or releases for its warp or block: the nearest,
    /// and those that adjoin it.
    fn barriers_beyond(&self, gate: SiteId, guard: &Array, half: Half) -> Vec<SiteId> {
        let scenario = self.scenario;
        let is_barrier = |site| {
            let op = scenario.code.op(site);
            matches!(op, Op::Barrier(Barrier::Block { .. } | Barrier::Warp(_)))
        };
        let reach = |from: SiteId, stops: &dyn Fn(SiteId) -> bool| {
            let paths = scenario.paths(half.to_data(), Along::ProgramOrder);
            let mut barriers = paths.until(stops).sites([from]);
            barriers.retain(|&site| is_barrier(site));
            barriers
        };
        let nearest = reach(gate, &|site| is_barrier(site) || guard.has(site));
        let is_access = |site| scenario.code.access(site).is_some();
        let adjoining = nearest.iter().flat_map(|&it| reach(it, &is_access));
        adjoining.chain(nearest.iter().copied()).collect()
    }
}

//! What one flag operation orders, and for which threads of its block: the accesses before a flag write,
//! or after a flag read.
//!
//! A barrier or a narrower flag passes the order on to the threads that it may join.

use crate::analysis::graph::flow::signals_and_waits;
use crate::analysis::graph::scenario::{Budget, Half, Scenario};
use crate::analysis::graph::sharing::{Home, Words};
use crate::analysis::graph::threads::{Kinds, Threads};
use crate::code::source;
use crate::model::{Barrier, Op, Scope, SiteId};
use fixedbitset::FixedBitSet;
use std::collections::{BTreeMap, HashMap, HashSet};

/// These walks have a limit of their own, so that they cost no verdict.
const MOST_STEPS: u64 = 5_000_000;

pub struct Cover {
    /// The sites on the data's side of the flag operation, with or without a fence between.
    reached: FixedBitSet,
    /// For those with one: the threads that it holds for.
    ordered: HashMap<SiteId, Kinds>,
}

impl Cover {
    pub fn reaches(&self, sites: &[SiteId]) -> bool {
        sites.iter().any(|site| self.reached[site.index()])
    }

    pub fn orders(&self, sites: &[SiteId]) -> bool {
        sites.iter().any(|site| self.ordered.contains_key(site))
    }

    pub fn threads_at(&self, site: SiteId) -> Kinds {
        self.ordered.get(&site).copied().unwrap_or(0)
    }

    pub fn ordered_sites(&self) -> impl Iterator<Item = SiteId> {
        self.ordered.keys().copied()
    }
}

/// A barrier, or a flag that is narrower than the level.
struct Junction {
    /// The sites that release to it, and those that acquire from it.
    sides: [Vec<SiteId>; 2],
    is_for_warp: bool,
}

pub struct Walker<'a> {
    pub scenario: &'a Scenario<'a>,
    pub threads: &'a Threads,
    pub level: Scope,
    junctions: Vec<Junction>,
    /// For each side, by site.
    junctions_at: [Vec<Vec<usize>>; 2],
    /// By site: the branches on the thread's index that directly decide on it.
    selectors: Vec<Vec<SiteId>>,
    budget: Budget,
}

/// The level at which the words were seen to be shared, whoever else may reach them.
pub fn seen_level(words: &Words) -> Scope {
    words.group().map_or(words.level, |it| it.level)
}

impl<'a> Walker<'a> {
    pub fn new(scenario: &'a Scenario<'a>, threads: &'a Threads, level: Scope) -> Self {
        let (code, flow) = (scenario.code, scenario.flow());
        let mut selectors = vec![Vec::new(); code.sites.len()];
        let branches = code.selection.branches.iter();
        for branch in branches.filter(|it| it.site.index() < code.sites.len()) {
            (flow.decided_by(branch.site).iter()).for_each(|&it| selectors[it].push(branch.site));
        }
        let junctions = junctions(scenario, level);
        let junctions_at = [0, 1].map(|side| {
            let mut at = vec![Vec::new(); code.sites.len()];
            for (index, junction) in junctions.iter().enumerate() {
                (junction.sides[side].iter()).for_each(|site| at[site.index()].push(index));
            }
            at
        });
        Walker {
            scenario,
            threads,
            level,
            junctions,
            junctions_at,
            selectors,
            budget: Budget::new(MOST_STEPS),
        }
    }

    pub fn share_a_loop(&self, a: SiteId, b: SiteId) -> bool {
        self.scenario.flow().share_a_loop(a, b)
    }

    /// Then no cover can be trusted.
    pub fn is_spent(&self) -> bool {
        self.budget.is_spent()
    }

    pub fn spend(&self, steps: usize) {
        self.budget.spend(steps);
    }

    /// From the flag operations `starts`, as far as `ends`. A fence counts from scope `fence_scope` on.
    pub fn cover(
        &self,
        half: Half,
        starts: &[SiteId],
        ends: &[SiteId],
        fence_scope: Scope,
    ) -> Cover {
        self.walk(half, starts, ends, fence_scope, true)
    }

    /// The same, within the thread that makes the flag operation.
    pub fn own_cover(&self, half: Half, starts: &[SiteId], ends: &[SiteId]) -> Cover {
        self.walk(half, starts, ends, self.level, false)
    }

    fn walk(
        &self,
        half: Half,
        starts: &[SiteId],
        ends: &[SiteId],
        fence_scope: Scope,
        joins_threads: bool,
    ) -> Cover {
        let (scenario, code) = (self.scenario, self.scenario.code);
        let orders =
            |it| scenario.can_order(it, self.level) && scenario.orders(it, half, fence_scope);
        let (bypasses, ends) = (self.bypasses(ends), HashSet::<&SiteId>::from_iter(ends));
        let (near, far) = match half {
            Half::Release => (1, 0),
            Half::Acquire => (0, 1),
        };
        let mut cover = Cover {
            reached: scenario.no_sites(),
            ordered: HashMap::new(),
        };
        let mut left: HashMap<(SiteId, bool), Kinds> = HashMap::new();
        let mut joined: HashMap<(usize, bool), Kinds> = HashMap::new();
        let start = |&site: &SiteId| (site, false, self.threads.running(site), true);
        let mut pending = Vec::from_iter(starts.iter().map(start));
        while let Some((site, was_fenced, kinds, is_start)) = pending.pop() {
            self.spend(1);
            if kinds == 0 || self.is_spent() {
                continue;
            }
            let is_fenced = was_fenced || orders(site);
            cover.reached.insert(site.index());
            if is_fenced {
                *cover.ordered.entry(site).or_default() |= kinds;
            }
            if !is_start && ends.contains(&site) {
                continue;
            }
            let Some(kinds) = add(left.entry((site, is_fenced)).or_default(), kinds) else {
                continue;
            };
            let others = match half {
                Half::Release => scenario.flow().before(site),
                Half::Acquire => &code.site(site).next,
            };
            for &other in others {
                let (from, to) = ([site, other][near], [site, other][far]);
                if !bypasses.contains(&(from, to)) {
                    let kinds = kinds & self.threads.taking(from, to);
                    pending.push((other, is_fenced, kinds, false));
                }
            }
            let junctions = self.junctions_at[near][site.index()].iter();
            for &index in junctions.filter(|_| joins_threads) {
                let junction = &self.junctions[index];
                let known = joined.entry((index, is_fenced)).or_default();
                if let Some(kinds) = add(known, self.joined_by(junction, kinds)) {
                    let each =
                        |&it: &SiteId| (it, is_fenced, kinds & self.threads.running(it), false);
                    pending.extend(junction.sides[far].iter().map(each));
                }
            }
        }
        cover
    }

    fn joined_by(&self, junction: &Junction, kinds: Kinds) -> Kinds {
        let groups = match junction.is_for_warp {
            true => &self.threads.warps,
            false => &self.threads.blocks,
        };
        let met = groups.iter().filter(|&group| group & kinds != 0);
        met.fold(0, |all, group| all | group)
    }

    /// The edges by which other threads pass these sites by, as round an `if (threadIdx.x == 0)`.
    fn bypasses(&self, sites: &[SiteId]) -> HashSet<(SiteId, SiteId)> {
        let code = self.scenario.code;
        let (mut bypasses, mut seen) = (HashSet::new(), HashSet::new());
        let mut pending = sites.to_vec();
        while let Some(site) = pending.pop() {
            let selectors = self.selectors[site.index()].iter();
            for &branch in selectors.filter(|&&it| seen.insert(it)) {
                let ways = &code.site(branch).next;
                for &way in ways {
                    let is_arm =
                        |&arm: &SiteId| arm != way && self.leads(arm, site, &[branch, way]);
                    if ways.iter().any(is_arm) && self.leads(site, way, &[branch]) {
                        bypasses.insert((branch, way));
                    }
                }
                pending.push(branch);
            }
        }
        bypasses
    }

    /// In program order.
    pub fn leads(&self, from: SiteId, to: SiteId, avoiding: &[SiteId]) -> bool {
        let (mut pending, mut seen) = (vec![from], self.scenario.set_of(avoiding));
        while let Some(site) = pending.pop().filter(|_| !self.is_spent()) {
            self.spend(1);
            if site == to {
                return true;
            }
            let next = self.scenario.code.site(site).next.iter();
            pending.extend(next.filter(|it| !seen.put(it.index())));
        }
        false
    }
}

/// Gives those that are new, if any.
fn add(known: &mut Kinds, kinds: Kinds) -> Option<Kinds> {
    let new = kinds & !*known;
    *known |= kinds;
    (new != 0).then_some(new)
}

fn junctions(scenario: &Scenario, level: Scope) -> Vec<Junction> {
    let op = |site: &SiteId| scenario.code.op(*site);
    let junction = |sites: &Vec<SiteId>| Junction {
        sides: [0, 1].map(|side| {
            let takes_part = |site: &SiteId| signals_and_waits(op(site))[side];
            sites.iter().copied().filter(takes_part).collect()
        }),
        is_for_warp: sites
            .iter()
            .all(|it| matches!(op(it), Op::Barrier(Barrier::Warp(_)))),
    };
    let narrower = (scenario.memory.words.iter()).filter(|it| it.is_flag && seen_level(it) < level);
    let flags = Vec::from_iter(narrower.flat_map(|words| by_tile_sync(scenario, words)));
    let barriers = scenario.flow().likely_meetings().iter();
    barriers.chain(&flags).map(junction).collect()
}

/// Splits the sites of a flag. The `sync()` of a tile of several warps is made of atomics in shared
/// memory, and its calls meet as barriers do.
fn by_tile_sync(scenario: &Scenario, words: &Words) -> Vec<Vec<SiteId>> {
    let (mut calls, mut others) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for site in scenario.memory.sites(words) {
        let frames = &scenario.code.site(site).origin.frames;
        let is_sync = frames
            .iter()
            .any(|it| it.file.ends_with("cooperative_groups/details/sync.h"));
        match is_sync && words.home == Home::SharedMemory {
            true => calls
                .entry(source::call_path(frames))
                .or_default()
                .push(site),
            false => others.push(site),
        }
    }
    let calls = BTreeMap::from_iter(calls.into_values().map(|sites| (sites[0], sites)));
    let first_sites = Vec::from_iter(calls.keys().copied());
    let meetings = scenario.flow().aligned_meetings(&first_sites);
    let sites = |meeting: &Vec<SiteId>| meeting.iter().flat_map(|it| &calls[it]).copied().collect();
    meetings.iter().map(sites).chain([others]).collect()
}

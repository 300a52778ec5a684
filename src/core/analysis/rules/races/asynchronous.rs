//! What Hopper's synchronization lacks: a proxy fence, the wait for an asynchronous operation, or the
//! release of a cluster barrier. In doubt nothing is reported.
//!
//! Shared memory is not recorded, so two accesses count as on the same words if they index one array.

use crate::analysis::graph::causality::{Causality, Link};
use crate::analysis::graph::footprint::{Footprint, Footprints, Role};
use crate::analysis::graph::scenario::{Half, Scenario};
use crate::analysis::graph::search::SIDES;
use crate::analysis::rules::hopper::Hopper;
use crate::model::{
    Awaited, Barrier, Op, Order, Proxy, ProxyKind, ProxySpace, RaceKind, Scope, SharedAddress,
    SiteGraph, SiteId,
};
use fixedbitset::FixedBitSet;
use petgraph::Direction::{self, Incoming, Outgoing};
use std::collections::{BTreeMap, HashSet};

/// The path has passed the fence or the wait that is sought.
const ORDERED: u8 = 1;
const LEFT_BLOCK: u8 = 2;

pub struct Fault {
    pub kind: RaceKind,
    /// The earlier access and the later one.
    pub sites: [SiteId; 2],
    pub words: Words,
    pub level: Scope,
    pub why: &'static str,
    pub related: Option<SiteId>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Words {
    Shared,
    /// An index into the scenario's words.
    Global(usize),
}

/// Whether the kernel has anything that these rules look at.
pub fn applies_to(code: &SiteGraph) -> bool {
    let is_relevant = |site| is_issue(code, site) || is_relaxed_arrival(code, site);
    code.shared_variables.is_some() && code.ids().any(is_relevant)
}

pub fn find(scenario: &Scenario, hopper: &Hopper) -> Vec<Fault> {
    let code = scenario.code;
    let finder = Finder {
        scenario,
        causality: &hopper.causality,
        footprints: &hopper.footprints,
        bypasses: bypasses(scenario),
    };
    let mut faults = Vec::new();
    for site in code.ids() {
        if is_issue(code, site) && finder.has_run(site) {
            faults.extend(finder.without_proxy_fence(site));
            faults.extend(finder.without_wait(site));
        } else if is_relaxed_arrival(code, site) && scenario.memory.has_clusters {
            faults.extend(finder.without_release(site));
        }
    }
    faults.retain(|_| scenario.spend(0));
    faults
}

fn is_issue(code: &SiteGraph, site: SiteId) -> bool {
    code.access(site)
        .is_some_and(|it| it.proxy == Proxy::Async && it.awaited.is_none())
}

fn is_relaxed_arrival(code: &SiteGraph, site: SiteId) -> bool {
    *code.op(site)
        == Op::Barrier(Barrier::Cluster {
            waits: false,
            order: Order::Relaxed,
        })
}

/// The ways round a fence that is under a condition. Which threads take them is not known.
fn bypasses(scenario: &Scenario) -> HashSet<[SiteId; 2]> {
    let (code, flow) = (scenario.code, scenario.flow());
    let is_fence = |site: usize| matches!(code.sites[site].op, Op::Fence(_) | Op::ProxyFence(_));
    let mut found = HashSet::new();
    for (branch, site) in code.iter().filter(|it| it.1.next.len() > 1) {
        let decided = flow.dependents([branch]);
        if scenario.spend(decided.len() / 64 + decided.count_ones(..))
            && !decided[branch.index()]
            && decided.ones().any(is_fence)
        {
            let others = site.next.iter().filter(|way| !decided[way.index()]);
            found.extend(others.map(|&way| [branch, way]));
        }
    }
    found
}

struct Finder<'t> {
    scenario: &'t Scenario<'t>,
    causality: &'t Causality,
    footprints: &'t Footprints,
    bypasses: HashSet<[SiteId; 2]>,
}

/// An access, with the words on which it conflicts and their level.
#[derive(Clone, Copy)]
struct Rival {
    site: SiteId,
    words: Words,
    level: Scope,
}

impl Rival {
    fn is_global_between_blocks(&self) -> bool {
        self.words != Words::Shared && self.level > Scope::Block
    }
}

/// For each site that was reached, a bit for each state that it was reached in.
struct Reached(BTreeMap<SiteId, u8>);

impl Reached {
    fn sites(&self) -> impl Iterator<Item = SiteId> {
        self.0.keys().copied()
    }

    fn has(&self, site: SiteId, state: u8) -> bool {
        self.0.get(&site).is_some_and(|it| it >> state & 1 == 1)
    }

    fn is_ever_ordered(&self, site: SiteId) -> bool {
        self.has(site, ORDERED) || self.has(site, ORDERED | LEFT_BLOCK)
    }
}

impl Finder<'_> {
    fn footprint(&self, site: SiteId) -> &Footprint {
        self.footprints.of(site)
    }

    /// A copy's shared half ran if its global half did.
    fn has_run(&self, issue: SiteId) -> bool {
        let (code, own) = (self.scenario.code, &self.scenario.code.site(issue).origin);
        let halves = code.iter().filter(|(_, it)| {
            (&it.origin.function, it.origin.offset) == (&own.function, own.offset)
        });
        let mut global = halves
            .filter(|(_, it)| it.op.access().is_some_and(|it| it.class.is_some()))
            .peekable();
        global.peek().is_none() || global.any(|(id, _)| self.footprint(id).global.is_some())
    }

    fn reach(
        &self,
        starts: &[SiteId],
        direction: Direction,
        skips_fences: bool,
        step: impl Fn(SiteId, u8) -> Option<u8>,
    ) -> Reached {
        let mut reached = BTreeMap::new();
        let cross = |link: Link, ends, state: u8| match link {
            Link::ProgramOrder => (skips_fences || !self.bypasses.contains(&ends)).then_some(state),
            Link::Sync(Scope::Block) => Some(state),
            Link::FenceSc => None,
            _ => Some(state | LEFT_BLOCK),
        };
        let visit = |site, state: u8| {
            *reached.entry(site).or_default() |= 1 << state;
            step(site, state)
        };
        self.causality
            .walk(self.scenario, starts, direction, cross, visit);
        Reached(reached)
    }

    /// The words of both, with their level, if one of the two writes them.
    fn conflict(&self, a: SiteId, b: SiteId) -> Option<(Words, Scope)> {
        let (x, y) = (self.footprint(a), self.footprint(b));
        if !x.writes && !y.writes {
            return None;
        }
        // Threads may fill what a copy of unknown length leaves out.
        let may_pad = |a: SharedAddress, b: SharedAddress| {
            x.writes && y.writes && a.bytes.and(b.bytes).is_none()
        };
        if (x.shared.zip(y.shared)).is_some_and(|(a, b)| a.seems_to_overlap(b) && !may_pad(a, b)) {
            return Some((Words::Shared, x.meets_in_shared(y)?));
        }
        self.scenario.memory.facts?;
        let (x, y) = (x.global.as_ref()?, y.global.as_ref()?);
        let groups = x.groups.intersection(&y.groups);
        let levels = groups.map(|&it| (Words::Global(it), self.scenario.memory.words[it].level));
        levels.max_by_key(|it| it.1)
    }

    /// Those of these sites that conflict with the issue.
    fn rivals(&self, issue: SiteId, sites: impl Iterator<Item = SiteId>) -> Vec<Rival> {
        let rival = |site| {
            let (words, level) = self.conflict(site, issue)?;
            Some(Rival { site, words, level })
        };
        sites.filter_map(rival).collect()
    }

    fn generic_rivals(&self, issue: SiteId, reached: &Reached) -> Vec<Rival> {
        let is_generic = |it: &Footprint| it.role == Role::Access && !it.is_asynchronous;
        let generic = reached.sites().filter(|&it| is_generic(self.footprint(it)));
        self.rivals(issue, generic)
    }

    /// Barriers seem to meet others that they cannot, and so to lead back in time. Gives the sites that
    /// lie only on this side of one, in its own thread.
    fn only_on(&self, side: Direction, site: SiteId) -> FixedBitSet {
        let sites = |side| {
            self.causality
                .in_thread(self.scenario, [site], side, |_| false)
        };
        let mut found = sites(side);
        found.difference_with(&sites(side.opposite()));
        found
    }

    fn is_fixed(&self, site: SiteId) -> bool {
        self.footprint(site).shared.is_some_and(|it| it.is_fixed())
    }

    /// Whether the code leads from the access to the issue with no such fence.
    fn unfenced_in_thread(
        &self,
        issue: SiteId,
        access: SiteId,
        is_fence: &dyn Fn(SiteId) -> bool,
    ) -> bool {
        let cross = |link, ends, state| {
            (link == Link::ProgramOrder && !self.bypasses.contains(&ends)).then_some(state)
        };
        let mut is_found = false;
        let visit = |site, state| {
            is_found |= site == access;
            (!is_fence(site)).then_some(state)
        };
        self.causality
            .walk(self.scenario, &[issue], Incoming, cross, visit);
        is_found
    }

    fn without_proxy_fence(&self, issue: SiteId) -> Option<Fault> {
        let code = self.scenario.code;
        let is_global = self.footprint(issue).shared.is_none();
        let needed = match is_global {
            true => ProxySpace::Global,
            false => ProxySpace::SharedCta,
        };
        let is_fence = |site| matches!(code.op(site), Op::ProxyFence(it) if it.kind == Some(ProxyKind::Async) && it.space.is_none_or(|it| it.includes(needed)));
        let before = self.reach(&[issue], Incoming, false, |site, state| {
            Some(state | u8::from(is_fence(site)))
        });
        let mut rivals = self.generic_rivals(issue, &before);
        let later = (!rivals.is_empty()).then(|| self.only_on(Outgoing, issue))?;
        rivals.retain(|it| !later[it.site.index()] || (is_global && it.level > Scope::Block));
        rivals.sort_by_key(|it| !self.footprint(it.site).writes);
        let after = is_global.then(|| self.reach(&[issue], Outgoing, true, |_, state| Some(state)));
        let Rival {
            site: first,
            words,
            level,
        } = rivals.into_iter().find(|&Rival { site, level, .. }| {
            let is_unfenced =
                before.has(site, 0) || (level > Scope::Block && before.has(site, LEFT_BLOCK));
            // A loop may fence for one stage of a buffer while it fills another.
            // And a path through a barrier may pair it with another that it never meets.
            let is_sure = !before.is_ever_ordered(site)
                || (self.is_fixed(issue) && self.unfenced_in_thread(issue, site, &is_fence));
            // The recording does not say which of two global accesses came first.
            let is_first = after.as_ref().is_none_or(|after| {
                let is_handed_over = level > Scope::Block && before.has(site, LEFT_BLOCK);
                self.footprint(site).writes && (is_handed_over || !after.0.contains_key(&site))
            });
            is_unfenced && is_sure && is_first
        })?;
        let why = match (is_global, self.footprint(first).writes) {
            (true, _) => {
                "An asynchronous operation uses global words that an ordinary store wrote, and no barrier or fence orders the two proxies. Put `fence.proxy.async.global` between them."
            }
            (_, true) => {
                "An asynchronous operation uses shared memory that ordinary stores wrote, and a barrier does not order the two proxies. Put `fence.proxy.async.shared::cta` after the stores, before the barrier."
            }
            (_, false) => {
                "An asynchronous copy overwrites shared memory that ordinary loads may still be reading, as a barrier does not order the two proxies. Put `fence.proxy.async.shared::cta` after the loads, before the barrier."
            }
        };
        Some(Fault {
            kind: RaceKind::MissingProxyFence,
            sites: [first, issue],
            words,
            level,
            why,
            related: None,
        })
    }

    fn without_wait(&self, issue: SiteId) -> Option<Fault> {
        let code = self.scenario.code;
        let own = code.access(issue)?;
        let awaited = |site: SiteId| {
            let echo = code.access(site);
            echo.filter(|it| (it.kind, it.class) == (own.kind, own.class))?
                .awaited
        };
        let fills_shared = own.kind.writes() && own.class.is_none();
        let is_mbarrier_wait = |site| code.op(site).is_mbarrier() && code.op(site).reads();
        let is_wait =
            |it| awaited(it) == Some(Awaited::Whole) || (fills_shared && is_mbarrier_wait(it));
        let after = self.reach(&[issue], Outgoing, true, |site, state| {
            match state & LEFT_BLOCK {
                0 => (site != issue).then(|| state | u8::from(is_wait(site))),
                _ => Some(state | u8::from(fills_shared && is_wait(site))),
            }
        });
        let mut rivals = self.generic_rivals(issue, &after);
        // Another block may use the words through a copy too.
        let copies = after
            .sites()
            .filter(|&it| is_issue(code, it) && !self.footprint(it).writes);
        let copies = self.rivals(issue, copies).into_iter();
        rivals.extend(copies.filter(Rival::is_global_between_blocks));
        rivals.retain(|it| !after.is_ever_ordered(it.site));
        let earlier = (!rivals.is_empty()).then(|| self.only_on(Incoming, issue))?;
        rivals.retain(|it| !earlier[it.site.index()] || it.is_global_between_blocks());
        let before = (!rivals.is_empty())
            .then(|| self.reach(&[issue], Incoming, true, |_, state| Some(state)))?;
        let is_sure = |&Rival { site, words, level }: &Rival| match (words, own.kind.writes()) {
            (Words::Global(_), true) if level > Scope::Block => {
                after.has(site, LEFT_BLOCK) && !self.scenario.is_strong(site)
            }
            (Words::Global(_), true) => !before.0.contains_key(&site),
            (Words::Global(_), false) => false,
            (Words::Shared, true) => !after.sites().any(is_wait),
            (Words::Shared, false) => {
                self.is_fixed(issue) && before.has(site, 0) && after.has(site, 0)
            }
        };
        let Rival {
            site: second,
            words,
            level,
        } = rivals.into_iter().find(is_sure)?;
        let for_source = after
            .sites()
            .any(|it| awaited(it) == Some(Awaited::SourceOnly));
        let why = match words {
            Words::Global(_) if for_source => {
                "The bulk store may still be under way: `wait_group.read` says only that it has read its source, and no fence or release covers an unfinished copy. Wait without `.read` before the flag is set or the words are used."
            }
            Words::Global(_) => {
                "The bulk store may still be under way, and no fence or release covers an unfinished copy. Run `cp.async.bulk.commit_group` and `cp.async.bulk.wait_group` before the flag is set or the words are used."
            }
            Words::Shared if own.kind.writes() => {
                "Nothing waits for the copy before its destination is used. Wait on its mbarrier first."
            }
            Words::Shared => {
                "The asynchronous operation may still be reading this memory when it is written again. Its thread must run `wait_group` first, before the barrier."
            }
        };
        Some(Fault {
            kind: RaceKind::MissingWait,
            sites: [issue, second],
            words,
            level,
            why,
            related: None,
        })
    }

    fn without_release(&self, arrival: SiteId) -> Option<Fault> {
        let (scenario, code) = (self.scenario, self.scenario.code);
        let may_order = |site: SiteId, half: Half| match *code.op(site) {
            Op::ProxyFence(it) => {
                let releases = matches!(
                    it.kind,
                    Some(ProxyKind::MbarrierInit | ProxyKind::SharedOnly)
                );
                half == Half::Release && releases
            }
            Op::Fence(it) => half == Half::Release && it.scope >= Scope::Cluster,
            Op::Barrier(Barrier::Cluster { waits, .. }) => !waits,
            Op::Barrier(Barrier::Mbarrier { .. }) => half.can_use(code.op(site)),
            _ => scenario.is_flag_for(half, site, Scope::Cluster),
        };
        let is_strong_arrival = |&it: &SiteId| {
            code.op(it).is_cluster_arrival() && scenario.orders(it, Half::Release, Scope::Block)
        };
        let mut waits = self.causality.peers(code, arrival);
        // Other threads may release for the block in the same phase.
        if waits.iter().any(is_strong_arrival) {
            return None;
        }
        waits.retain(|&it| code.op(it).is_cluster_wait());
        let side = |starts: &[SiteId], direction, half| {
            let passes = |site, state| (state == 0 && !may_order(site, half)).then_some(state);
            let reached = self.reach(starts, direction, false, passes);
            let is_shared = |site| self.footprint(site).shared.is_some();
            Vec::from_iter(
                reached
                    .sites()
                    .filter(|&it| reached.has(it, 0) && is_shared(it)),
            )
        };
        let mut writes = side(&[arrival], Incoming, Half::Release);
        writes.retain(|&it| {
            code.access(it)
                .is_some_and(|it| it.kind.writes() && !it.asynchronous)
        });
        let mut after = side(&waits, Outgoing, Half::Acquire);
        let [earlier, later] = SIDES.map(|side| self.only_on(side, arrival));
        writes.retain(|it| !later[it.index()]);
        // Blocks that only write may each have a slot of their own.
        let only_writes = |site| code.access(site).is_some_and(|it| !it.kind.reads());
        after.retain(|&it| !earlier[it.index()] && !only_writes(it));
        if !scenario.spend(writes.len() * after.len()) {
            return None;
        }
        let pairs = writes
            .iter()
            .flat_map(|&first| after.iter().map(move |&second| [first, second]));
        let mut pairs = pairs.filter(|it| !it.iter().all(|&it| scenario.is_strong(it)));
        let sites = pairs.find(|&[first, second]| {
            self.conflict(first, second) == Some((Words::Shared, Scope::Cluster))
        })?;
        let why = match self.footprint(sites[0]).role {
            Role::NewMbarrier => {
                "Another block may use the mbarrier before it is initialized, as a relaxed cluster barrier releases nothing. Put `fence.mbarrier_init.release.cluster` before the barrier."
            }
            _ => {
                "A relaxed cluster barrier releases nothing, and `__syncthreads()` orders accesses only within a block. Arrive with `.release`."
            }
        };
        Some(Fault {
            kind: RaceKind::DataRace,
            sites,
            words: Words::Shared,
            level: Scope::Cluster,
            why,
            related: Some(arrival),
        })
    }
}

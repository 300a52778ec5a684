//! The rules of `safe` advice. They may keep an ordering that is not needed, and never drop one that
//! is. Section numbers are those of the PTX ISA's chapter 8, "Memory Consistency Model".
//!
//! A fence F, or an ordered access, must give an ordering at each scope at which it lies on a path:
//!
//! | ordering | path | unless another operation subsumes it, which |
//! |---|---|---|
//! | release (8.8) | data, F, flag write | releases, after F and in the thread that writes the flag |
//! | acquire (8.8) | flag read, F, data | acquires, before F and in the thread that read the flag |
//! | Fence-SC order (8.9.3) | strong access, F, strong access | is an `sc` fence on the path |
//!
//! A path follows program order and synchronizing edges, as causality order is transitive (8.9.5).
//! F keeps the widest scope, and the halves of its order, that some path requires.
//!
//! Where the flags' [protocols](super::protocols) are known, fewer accesses need a release or an acquire,
//! and the Fence-SC order is required only next to a conflict that no protocol orders.
//!
//! `requires` and `counts` give a condition its name, and return its value. See [`Condition`].

use super::need::{Need, Query, RequiredOrdering};
use super::protocols::Conflicts;
use crate::analysis::Condition::{self, *};
use crate::analysis::graph::flow::Edge;
use crate::analysis::graph::scenario::{Half, Scenario, written};
use crate::analysis::graph::search::{Search, State, Trail, Visit, in_program_order};
use crate::analysis::graph::sharing::{Home, access, class_of, is_strong_at};
use crate::model::{AccessKind, Barrier, Duty, Op, Order, Scope, Semantics, Shape, Site, SiteId};
use petgraph::Direction::{self, Incoming, Outgoing};

pub type SiteTest<'t> = &'t dyn Fn(SiteId) -> bool;

/// The rules, for one operation in one scenario.
#[derive(Clone, Copy)]
pub struct Rules<'t> {
    pub query: Query<'t>,
    pub flags: FlagUse,
    /// Operations that subsume this one wherever they are on the path. Safe advice has none.
    pub subsumes_anywhere: &'t dyn Fn(SiteId, Half, Scope) -> bool,
    /// Seek only flags that lie beyond a synchronizing edge.
    pub only_other_threads: bool,
    /// `None` takes no flag to follow a protocol.
    pub conflicts: Option<&'t Conflicts>,
}

impl<'t> Rules<'t> {
    pub fn new(query: Query<'t>, flags: FlagUse) -> Self {
        Rules {
            query,
            flags,
            subsumes_anywhere: &|_, _, _| false,
            only_other_threads: false,
            conflicts: None,
        }
    }

    pub fn need(&self) -> Need {
        self.need_for(|half, level| {
            (self.within_kernel(half, level))
                .or_else(|| self.for_data_of_other_kernels(half, level))
                .or_else(|| self.for_flags_of_other_kernels(half, level))
        })
    }

    /// The least scope and order, given the paths that require a release or an acquire.
    pub fn need_for(&self, path: impl Fn(Half, Scope) -> Option<RequiredOrdering>) -> Need {
        let Query {
            scenario,
            own,
            is_fence,
            ..
        } = self.query;
        let mut need = Need::nothing(self.must_stay_sc());
        for level in scenario.levels(own.scope) {
            for (half, name) in [(Half::Release, NeedsRelease), (Half::Acquire, NeedsAcquire)] {
                if self.counts(name, half.is_in(own.order)) && !need.keeps(half) {
                    need.add(path(half, level), own.order);
                }
            }
            if !need.has(Duty::TotalOrder) && self.conflicts.is_none() {
                need.add(self.fence_sc_order(level), own.order);
            }
        }
        need.add(self.next_to_a_conflict(), own.order);
        need.add(self.atomicity(), own.order);
        need.is_redundant = is_fence && need.scope == Scope::Block && self.is_redundant(&need);
        need
    }

    /// Two `sc` fences synchronize with no flag between them (8.9.4). So they reach across a thread
    /// that does not release, and across a barrier between a fence and its flag.
    fn must_stay_sc(&self) -> bool {
        let is_general = self.flags.is_general && self.conflicts.is_none();
        self.query.own.order == Order::Sc && self.counts(ScWhenGeneral, is_general)
    }

    /// Whether the site is a flag write that needs a release, or a flag read that needs an acquire.
    fn is_flag_for(&self, half: Half, site: SiteId, level: Scope) -> bool {
        self.query.scenario.is_flag_for(half, site, level)
            && self.conflicts.is_none_or(|it| !it.is_exempt(site, half))
    }

    /// Two conflicting accesses put the `sc` fences before the first ahead of those after the second
    /// (8.9.3). The nearest such fence on each side keeps that order for all the others.
    fn next_to_a_conflict(&self) -> Option<RequiredOrdering> {
        let Query {
            scenario,
            copies,
            own,
            is_fence,
            ..
        } = self.query;
        let conflicts = self
            .conflicts
            .filter(|_| is_fence && own.order == Order::Sc)?;
        let mut sides = conflicts
            .unordered
            .iter()
            .rev()
            .flat_map(|it| [(it, Incoming), (it, Outgoing)]);
        sides.find_map(|((&reach, unordered), side)| {
            let visit =
                |site: SiteId, ()| match self.counts(ScNextToConflict, unordered[site.index()]) {
                    false
                        if self.subsumes_as_sc(site, reach.level())
                            || reach.ends_at(scenario, site) =>
                    {
                        Visit::Stop
                    }
                    is_found => Visit::found_if(is_found),
                };
            let cross = |edge, ()| reach.crosses(edge).then_some(());
            let is_end = |site| {
                scenario.level_of(site).is_some()
                    || (scenario.memory.outsiders.is_some()
                        && self.is_boundary(side.opposite(), site))
            };
            let (mut near, mut far) = (scenario.search(side), scenario.search(side.opposite()));
            copies.iter().find_map(|&copy| {
                let conflict = near.from(copy, (), cross, visit)?;
                let other = self.reach(&mut far, copy, Scope::Block, &is_end, &|_| false)?;
                let trails = if side == Incoming {
                    [conflict, other]
                } else {
                    [other, conflict]
                };
                Some(RequiredOrdering::new(
                    Duty::TotalOrder,
                    reach.level().min(own.scope),
                    copy,
                    trails,
                ))
            })
        })
    }

    /// With general flags any access is data, as a block can get its own data back through another.
    fn within_kernel(&self, half: Half, level: Scope) -> Option<RequiredOrdering> {
        let Query {
            scenario, copies, ..
        } = self.query;
        let is_flag = |site| self.is_flag_for(half, site, level);
        let is_data = |site| match self.counts(AllIsDataWhenGeneral, self.flags.is_general) {
            _ if scenario.stands_for_data(site, level) => true,
            true => scenario.level_of(site).is_some(),
            false => scenario.touches_data(site, level),
        };
        self.required_path(copies, half, level, &is_data, &is_flag)
    }

    /// The kernels of a stream synchronize (8.9.4). So for a party outside the launch, a flag also
    /// protects what earlier kernels wrote and what later ones read.
    pub fn for_data_of_other_kernels(&self, half: Half, level: Scope) -> Option<RequiredOrdering> {
        let Query {
            scenario, copies, ..
        } = self.query;
        if level < Scope::Gpu || Some(level) > scenario.memory.outsiders {
            return None;
        }
        let is_flag = |site| self.is_flag_for(half, site, level);
        let is_data = |site| self.is_boundary(half.to_flag().opposite(), site);
        self.required_path(copies, half, level, &is_data, &is_flag)
    }

    fn for_flags_of_other_kernels(&self, half: Half, level: Scope) -> Option<RequiredOrdering> {
        self.across_boundary(half, level, &|site| {
            self.query.scenario.level_of(site).is_some()
                || self.is_boundary(half.to_flag().opposite(), site)
        })
    }

    /// A fence's flag write may be in the next kernel, and its flag read in the one before. That is
    /// another thread, so only an `sc` fence on the path subsumes it.
    pub fn across_boundary(
        &self,
        half: Half,
        level: Scope,
        is_data: SiteTest,
    ) -> Option<RequiredOrdering> {
        let Query {
            scenario,
            copies,
            is_fence,
            ..
        } = self.query;
        let has_outsiders = level >= Scope::Gpu && Some(level) <= scenario.memory.outsiders;
        if !is_fence || !has_outsiders || level < scenario.memory.boundary {
            return None;
        }
        let is_flag = |site| self.is_boundary(half.to_flag(), site);
        let ends_path = |site| self.subsumes_as_sc(site, level);
        let mut sides = [half.to_flag(), half.to_flag().opposite()].map(|to| scenario.search(to));
        copies.iter().find_map(|&copy| {
            let flag = self.reach(&mut sides[0], copy, level, &is_flag, &ends_path)?;
            let data = self.reach(&mut sides[1], copy, level, is_data, &ends_path)?;
            Some(RequiredOrdering::of_half(half, level, copy, data, flag))
        })
    }

    fn is_boundary(&self, side: Direction, site: SiteId) -> bool {
        match side {
            Incoming => site == SiteId::ENTRY,
            Outgoing => self.query.scenario.flow().ends(site),
        }
    }

    /// A release or acquire pattern (8.8) that one of these copies is part of, with data beyond it.
    pub fn required_path(
        &self,
        copies: &[SiteId],
        half: Half,
        level: Scope,
        is_data: SiteTest,
        is_flag: SiteTest,
    ) -> Option<RequiredOrdering> {
        let Query {
            scenario, is_fence, ..
        } = self.query;
        scenario.has_flag_for(half, level).then_some(())?;
        let to_data = half.to_flag().opposite();
        let (mut flag_side, mut data_side) =
            (scenario.search(half.to_flag()), scenario.search(to_data));
        let subsumes_here = self.requires(SubsumerSide, to_data == half.to_flag());
        let ends_path = |site| {
            self.subsumes_whole_path(site, half, level)
                || (subsumes_here && self.subsumes(site, half, level))
        };
        copies.iter().find_map(|&copy| {
            // An access orders only its own flag.
            let flag = match is_fence {
                true => self.unsubsumed_flag(&mut flag_side, copy, half, level, is_flag),
                false => is_flag(copy).then(|| Trail::at(copy)),
            }?;
            // With general flags, an atomic's read is data for its write, and a write for a later one.
            let writes = access(scenario.code.site(copy)).is_some_and(|it| it.kind.writes());
            let data = match self.flags.is_general && writes && is_data(copy) {
                true => Trail::at(copy),
                false => self.reach(&mut data_side, copy, level, is_data, &ends_path)?,
            };
            Some(RequiredOrdering::of_half(half, level, copy, data, flag))
        })
    }

    /// The nearest flag write after a fence, or flag read before it, that no other operation orders.
    /// A pattern lies within one thread (8.8), so a synchronizing edge undoes what was subsumed.
    fn unsubsumed_flag(
        &self,
        search: &mut Search<Subsumed>,
        fence: SiteId,
        half: Half,
        level: Scope,
        is_flag: SiteTest,
    ) -> Option<Trail> {
        let scenario = self.query.scenario;
        let cross = |edge, state| match edge {
            Edge::ProgramOrder | Edge::Member => Some(state),
            _ if !scenario.is_sync_edge(edge, level) => None,
            _ if state == Subsumed::InOwnThread || self.counts(SubsumerSameThread, true) => {
                Some(Subsumed::No)
            }
            _ => Some(state),
        };
        let start = match self.only_other_threads {
            true => Subsumed::InOwnThread,
            false => Subsumed::No,
        };
        search.from(fence, start, cross, |site, state| {
            let op = &scenario.code.site(site).op;
            let subsumes = state != Subsumed::Never && self.subsumes(site, half, level);
            let is_access = matches!(op, Op::Access(_));
            let is_open = matches!(state, Subsumed::No | Subsumed::Never)
                || (state == Subsumed::ForTheFlag && !is_access);
            if is_flag(site) && is_open && !subsumes {
                Visit::Found
            } else if self.subsumes_whole_path(site, half, level) {
                Visit::Stop
            } else if state == Subsumed::No
                && self.must_stay_sc()
                && self.is_wider_fence(site, level)
            {
                Visit::Pass(Subsumed::Never)
            } else if !subsumes || state == Subsumed::ForAnyFlag {
                Visit::Pass(state)
            } else if self.requires(SubsumerSameFlag, matches!(op, Op::Fence(_))) {
                Visit::Pass(Subsumed::ForAnyFlag)
            } else if state == Subsumed::No && is_access && self.flags.has_one_flag && is_flag(site)
            {
                // Only with a single flag are two sites known to have one address.
                Visit::Pass(Subsumed::ForTheFlag)
            } else {
                Visit::Pass(state)
            }
        })
    }

    /// Whether the operation at this site can do this one's job. Its scope must hold both threads,
    /// or the two patterns are not morally strong (8.7).
    pub fn subsumes(&self, site: SiteId, half: Half, level: Scope) -> bool {
        self.after_advice(site).is_some_and(|other| {
            self.requires(SubsumerOrder, half.is_in(other.order))
                && self.requires(SubsumerScope, other.scope >= level)
                && self.requires(
                    OnlyScSubsumesSc,
                    other.order == Order::Sc || !self.must_stay_sc(),
                )
        })
    }

    /// Such a fence, if it is not `sc`, synchronizes with threads that an `sc` fence at this level does not. So it
    /// gives the `sc` fences on its two sides different places in the Fence-SC order (8.9.3).
    fn is_wider_fence(&self, site: SiteId, level: Scope) -> bool {
        let Op::Fence(written) = self.query.scenario.code.site(site).op else {
            return false;
        };
        let is_sc = self.after_advice(site).unwrap_or(written).order == Order::Sc;
        self.counts(ScAcrossWiderFence, !is_sc && written.scope > level)
    }

    fn subsumes_as_sc(&self, site: SiteId, level: Scope) -> bool {
        self.after_advice(site)
            .is_some_and(|it| it.order == Order::Sc)
            && self.subsumes(site, Half::Release, level)
    }

    /// What earlier advice left of the operation at this site. `None` if editing this line could
    /// weaken it too: it is on the same line, or its line is not known.
    fn after_advice(&self, site: SiteId) -> Option<Semantics> {
        let code = self.query.scenario.code.site(site);
        let in_source = written(code)?;
        let Some(candidate) = self
            .query
            .candidate
            .filter(|_| code.op.semantics().is_some())
        else {
            return Some(in_source);
        };
        let other = self.query.operation_at(site)?;
        let is_elsewhere = !candidate
            .operations
            .share_a_line(candidate.operation, other);
        let left = match self.counts(SubsumerAfterAdvice, true) {
            true => candidate.edited[other].semantics(),
            false => Some(in_source),
        };
        left.filter(|_| self.requires(SubsumerOtherLine, is_elsewhere))
    }

    fn subsumes_whole_path(&self, site: SiteId, half: Half, level: Scope) -> bool {
        let partner_may_exit = match half {
            Half::Release => self.flags.exits.after_acquiring,
            Half::Acquire => self.flags.exits.after_a_flag_write || self.flags.acquires_from_copy,
        };
        self.barrier_subsumes(site, level, partner_may_exit)
            || (self.subsumes_anywhere)(site, half, level)
    }

    /// A whole-block barrier synchronizes the block's threads (8.9.4), but for those that exited.
    fn barrier_subsumes(&self, site: SiteId, level: Scope, partner_may_exit: bool) -> bool {
        level == Scope::Block
            && self.query.scenario.flow().is_whole_block_barrier(site)
            && self.requires(BarrierNoExit, !partner_may_exit)
    }

    /// With general flags, threads can tell in which order two strong accesses took effect (8.9.3).
    fn fence_sc_order(&self, level: Scope) -> Option<RequiredOrdering> {
        let Query {
            scenario,
            copies,
            own,
            is_fence,
            ..
        } = self.query;
        if !is_fence || !own.order.includes(Order::AcqRel) || !self.flags.is_general {
            return None;
        }
        let exits = self.flags.exits;
        let is_any: SiteTest = &|site| scenario.level_of(site).is_some();
        let is_strong: SiteTest = &|site| self.counts(NeedsFenceScOrder, scenario.is_strong(site));
        // What an exit or a relay reveals can guard a plain access.
        let ends: &[_] = match (exits.reveals_a_read, self.flags.has_bare_relay) {
            (true, _) => &[[is_any, is_any]],
            (_, true) => &[[is_strong, is_any], [is_any, is_strong]],
            _ => &[[is_strong, is_strong]],
        };
        let ends_path = |site| {
            self.subsumes_as_sc(site, level)
                || self.barrier_subsumes(site, level, exits.after_a_strong_access)
        };
        ends.iter().find_map(|&[is_first, is_last]| {
            let mut sides = [Incoming, Outgoing].map(|to| scenario.search(to));
            copies.iter().find_map(|&site| {
                let before = self.reach(&mut sides[0], site, level, is_first, &ends_path)?;
                let after = self.reach(&mut sides[1], site, level, is_last, &ends_path)?;
                Some(RequiredOrdering::new(
                    Duty::TotalOrder,
                    level,
                    site,
                    [before, after],
                ))
            })
        })
    }

    /// An access keeps the scope at which its own words are shared, to stay morally strong (8.7).
    fn atomicity(&self) -> Option<RequiredOrdering> {
        let Query {
            scenario,
            copies,
            own,
            ..
        } = self.query;
        let level = |copy| {
            scenario
                .level_of(copy)
                .max(scenario.memory.atomic_at.get(&copy).copied())
        };
        let levels = copies.iter().filter_map(|&it| Some((level(it)?, it)));
        let (level, site) = levels.max_by_key(|&(level, _)| level)?;
        let (level, here) = (level.min(own.scope), [site; 2].map(Trail::at));
        (self.counts(Atomicity, true))
            .then(|| RequiredOrdering::new(Duty::Atomicity, level, site, here))
    }

    /// A fence that needs only block scope can go if, on every path and with no access between, it
    /// adjoins a fence that does what is left, or a whole-block barrier while nothing is left.
    fn is_redundant(&self, need: &Need) -> bool {
        let scenario = self.query.scenario;
        let does_the_job = |site| match scenario.code.site(site).op {
            Op::Fence(_) => {
                (self.after_advice(site)).is_some_and(|it| it.order.includes(need.order))
            }
            _ => scenario.flow().is_whole_block_barrier(site) && need.required.is_empty(),
        };
        let is_in_the_way =
            |site| need.order == Order::Sc && self.is_wider_fence(site, Scope::Block);
        self.requires(
            RemovedHasNeighbour,
            self.query.adjoins(&does_the_job, &is_in_the_way),
        )
    }

    fn reach(
        &self,
        search: &mut Search<()>,
        from: SiteId,
        level: Scope,
        is_wanted: SiteTest,
        ends_path: SiteTest,
    ) -> Option<Trail> {
        let visit = |site, ()| match is_wanted(site) {
            false if ends_path(site) => Visit::Stop,
            is_found => Visit::found_if(is_found),
        };
        search.from(from, (), self.query.scenario.with_sync_edges(level), visit)
    }

    fn requires(&self, name: Condition, holds: bool) -> bool {
        self.query.scenario.requires(name, holds)
    }

    fn counts(&self, name: Condition, applies: bool) -> bool {
        self.query.scenario.counts(name, applies)
    }
}

/// For which flags an operation since the fence, or since the last synchronizing edge, does its job.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Subsumed {
    No,
    /// An ordered access to the kernel's one flag.
    ForTheFlag,
    ForAnyFlag,
    /// Only other threads' flags are sought, and the path has not left the fence's thread.
    InOwnThread,
    /// The path has passed a wider fence that is not `sc`.
    Never,
}

impl State for Subsumed {
    const COUNT: usize = 5;
    fn index(self) -> usize {
        self as usize
    }
}

/// How the threads of a scenario can communicate. No advice changes it.
#[derive(Clone, Copy)]
pub struct FlagUse {
    /// They may do more than hand shared data over through one flag.
    pub is_general: bool,
    has_one_flag: bool,
    has_bare_relay: bool,
    /// A fence may have to acquire what a copy wrote, and no copy arrives at a block's barrier.
    acquires_from_copy: bool,
    exits: Exits,
}

impl FlagUse {
    pub fn of(scenario: &Scenario) -> FlagUse {
        let (has_one_flag, exits) = (has_one_flag(scenario), Exits::of(scenario));
        let mut flags = FlagUse {
            is_general: !has_one_flag || exits.reveals_a_read,
            has_one_flag,
            has_bare_relay: scenario.counts(
                RelayIsVisible,
                !scenario.code.is_format_1 && has_bare_relay(scenario),
            ),
            acquires_from_copy: scenario.counts(CopyIsNoThread, awaits_a_copy_relaxed(scenario)),
            exits,
        };
        flags.is_general |=
            has_one_flag && scenario.counts(ScWhenCumulative, flags.relies_on_sc(scenario));
        flags
    }

    /// `None` where a single flag leaves protocols nothing to add.
    pub fn conflicts(self, scenario: &Scenario) -> Option<Conflicts> {
        self.is_general
            .then(|| Conflicts::of(scenario, self.exits.reveals_a_read))?
    }

    /// Whether an `sc` fence orders a flag that another thread accesses. Only the Fence-SC order does
    /// that, and any other `sc` fence may be a link in it. Advice never adds such a path, as a
    /// subsuming fence keeps the orderings that it took over.
    fn relies_on_sc(self, scenario: &Scenario) -> bool {
        Scope::ALL.into_iter().any(|scope| {
            let order = Order::Sc;
            let own = Semantics { scope, order };
            let fences = (scenario.code.iter()).filter(|(_, site)| site.op == Op::Fence(own));
            let fences = Vec::from_iter(fences.map(|(id, _)| id));
            let mut rules = Rules::new(Query::of_fences(scenario, &fences, own), self);
            rules.only_other_threads = true;
            !rules.need().required.is_empty()
        })
    }
}

fn awaits_a_copy_relaxed(scenario: &Scenario) -> bool {
    let ops = || scenario.code.sites.iter().map(|it| &it.op);
    let is_relaxed_wait = |op: &Op| matches!(op, Op::Barrier(Barrier::Mbarrier { waits: true, semantics, .. }) if semantics.order == Order::Relaxed);
    ops().any(is_relaxed_wait) && ops().any(|op| op.access().is_some_and(|it| it.asynchronous))
}

/// Whether a thread can read a flag that an `sc` fence precedes, and write another with no acquire
/// between. No order passes that way, but as values do not come out of thin air (8.10), the next reader
/// knows that the first writer has got that far.
fn has_bare_relay(scenario: &Scenario) -> bool {
    let code = scenario.code;
    // Nothing is known of an outsider's code.
    if scenario.memory.hears_outsiders {
        return true;
    }
    let (mut reads, mut search) = (Vec::new(), scenario.search(Outgoing));
    for (fence, _) in code
        .iter()
        .filter(|(_, it)| matches!(it.op, Op::Fence(own) if own.order == Order::Sc))
    {
        search.from(
            fence,
            (),
            |_, ()| Some(()),
            |site, ()| {
                let is_used = access(code.site(site)).is_some_and(|it| it.value_used);
                reads.extend(
                    (is_used && scenario.is_flag_for(Half::Acquire, site, Scope::Block))
                        .then_some(site),
                );
                Visit::Pass(())
            },
        );
    }
    reads.into_iter().any(|read| {
        let level = scenario.level_of(read).unwrap_or(Scope::Block);
        let acquires = |site| scenario.orders(site, Half::Acquire, level);
        let visit = |site, ()| match code.site(site).op {
            Op::Fence(_) if acquires(site) => Visit::Stop,
            _ => Visit::found_if(
                scenario.is_flag_for(Half::Release, site, Scope::Block)
                    && class_of(code, site) != class_of(code, read),
            ),
        };
        !acquires(read)
            && scenario
                .search(Outgoing)
                .from(read, (), scenario.with_sync_edges(Scope::Block), visit)
                .is_some()
    })
}

/// If only read-modify-writes change the one flag, each read observes all earlier writes (8.9.2). So
/// nothing is handed on through a third party, and no two flags can be seen in different orders.
fn has_one_flag(scenario: &Scenario) -> bool {
    let (code, memory) = (scenario.code, &scenario.memory);
    if scenario.has_flag_in_other_kernel {
        return false;
    }
    let mut flags = (memory.words.iter()).filter(|it| it.is_flag && !scenario.is_plain_barrier(it));
    let Some(flag) = flags.next() else {
        return true;
    };
    let (Home::Recorded(group), true) = (flag.home, memory.is_exact) else {
        return false;
    };
    let sites = || memory.sites(flag).map(|site| code.site(site));
    let accesses = || sites().filter_map(access);
    let is_whole = accesses().all(|it| it.width.map(u64::from) == Some(group.words * 4));
    let has_store = accesses().any(|access| access.kind == AccessKind::Store);
    let all_strong = sites().all(|site| is_strong_at(site, flag.level));
    let mut ordered = code.sites.iter().filter_map(|site| site.op.semantics());
    let has_narrower = ordered.any(|own| own.order != Order::Relaxed && own.scope < flag.level);
    scenario.requires(SingleFlagAlone, flags.next().is_none() && group.words <= 4)
        && scenario.requires(SingleFlagOneWidth, is_whole && !sites().any(has_elements))
        && scenario.requires(SingleFlagOnlyAtomics, !has_store && all_strong)
        && scenario.requires(SingleFlagNothingNarrower, !has_narrower)
}

/// Each element of a vector, or of a packed pair such as `.f16x2`, is a location of its own (8.2).
fn has_elements(site: &Site) -> bool {
    access(site).is_some_and(|it| it.shape == Shape::Elements)
}

/// What a thread can do between its last whole-block barrier and its exit. An exit lets the next such
/// barrier complete without the thread, and orders none of its accesses.
#[derive(Clone, Copy)]
struct Exits {
    after_a_strong_access: bool,
    after_a_flag_write: bool,
    /// It can read a flag, and then make another access or pass on what it learned.
    after_acquiring: bool,
    /// A flag read decides whether it exits, so a barrier that completes tells the others the value.
    reveals_a_read: bool,
}

impl Exits {
    fn of(scenario: &Scenario) -> Exits {
        let is_barrier = |site| scenario.flow().is_whole_block_barrier(site);
        let last_before = |ends: &[SiteId]| passed(scenario, ends, Incoming, is_barrier);
        let is_flag = |half, site| scenario.is_flag_for(half, site, Scope::Block);
        let is_flag_read = |&site: &SiteId| is_flag(Half::Acquire, site);
        let exits = scenario.code.iter().filter(|(_, site)| site.op == Op::Exit);
        let mut last = last_before(&Vec::from_iter(exits.map(|(id, _)| id)));
        last.retain(|&site| {
            scenario.level_of(site).is_some()
                || matches!(scenario.code.site(site).op, Op::Barrier(_))
        });
        let barriers = scenario.code.iter().map(|(id, _)| id);
        let barriers: Vec<_> = barriers.filter(|&site| is_barrier(site)).collect();
        let may_skip_a_barrier = |flag_read| {
            let avoids = |barrier| {
                let earlier = passed(scenario, &[flag_read], Incoming, |site| site == barrier);
                earlier.contains(&SiteId::ENTRY)
            };
            let later = || passed(scenario, &[flag_read], Outgoing, |_| false);
            !barriers.is_empty()
                && access(scenario.code.site(flag_read)).is_none_or(|read| !read.steers.is_empty())
                && (later().into_iter().any(is_barrier) || barriers.iter().copied().any(avoids))
        };
        // An exit also lets a named barrier, or a warp's, complete without the thread.
        let is_partial = |site: SiteId| {
            let op = &scenario.code.site(site).op;
            (matches!(op, Op::Barrier(Barrier::Block { .. })) || *op == Op::WARP_BARRIER)
                && !is_barrier(site)
        };
        let may_skip_a_partial_one = |flag_read| {
            !scenario.code.is_format_1
                && access(scenario.code.site(flag_read)).is_some_and(|read| {
                    let decided = scenario.flow().dependents(read.steers.iter().copied());
                    decided.ones().any(|it| is_partial(SiteId(it as u32)))
                })
        };
        Exits {
            after_a_strong_access: last.iter().any(|&site| scenario.is_strong(site)),
            after_a_flag_write: last.iter().any(|&site| is_flag(Half::Release, site)),
            after_acquiring: last_before(&last).iter().any(is_flag_read),
            reveals_a_read: scenario.counts(
                ExitIsVisible,
                last.iter()
                    .copied()
                    .filter(is_flag_read)
                    .any(|it| may_skip_a_barrier(it) || may_skip_a_partial_one(it)),
            ),
        }
    }
}

/// The sites that one thread can pass from these, short of any at which it stops.
fn passed(
    scenario: &Scenario,
    starts: &[SiteId],
    side: Direction,
    stops: impl Fn(SiteId) -> bool,
) -> Vec<SiteId> {
    let (mut search, mut passed) = (scenario.search(side), Vec::new());
    for &start in starts {
        search.from(start, (), in_program_order, |site, ()| {
            if stops(site) {
                return Visit::Stop;
            }
            passed.push(site);
            Visit::Pass(())
        });
    }
    passed
}

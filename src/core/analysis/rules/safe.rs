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
//! F is judged a second time with the flags' [protocols](super::protocols), and the result that needs less
//! counts. A lock, a counter or a status then needs a release and an acquire only where it hands data
//! over, and the Fence-SC order is required only next to a conflict that no protocol orders.
//!
//! The operations of [Hopper](super::hopper) are judged by the conflicting accesses on a path through them.
//! An mbarrier or the cluster barrier keeps its order unless another barrier orders those (8.9.4), and a
//! proxy fence keeps the state spaces in which the first is generic and the second async (8.9.5).
//!
//! `requires(Name, x)` and `counts(Name, x)` are just `x`, and `heeds(Name)` is true. The name lets a
//! test leave that [`Condition`] out.

use super::need::{Need, Query, RequiredOrdering};
use super::protocols::Conflicts;
use crate::analysis::Condition::{self, *};
use crate::analysis::graph::flow::Edge;
use crate::analysis::graph::scenario::{Half, Scenario};
use crate::analysis::graph::search::{Along, Paths, SIDES, Search, State, Trail, Visit};
use crate::analysis::graph::sharing::{Home, class_of};
use crate::model::{AccessKind, Barrier, Duty, Op, Order, Scope, Semantics, Shape, SiteId};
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
        let Query { scenario, own, .. } = self.query;
        if !self.query.is_fence || own.order != Order::Sc {
            return None;
        }
        let widest_first = self.conflicts?.unordered.iter().rev();
        let mut sides = widest_first.flat_map(|it| SIDES.map(|side| (it, side)));
        sides.find_map(|((&reach, unordered), side)| {
            let is_conflict = |it: SiteId| self.counts(ScNextToConflict, unordered[it.index()]);
            let ends_path =
                |it| self.subsumes_as_sc(it, reach.level()) || reach.ends_at(scenario, it);
            let is_end = |site| {
                scenario.level_of(site).is_some()
                    || (scenario.memory.outsiders.is_some()
                        && self.is_boundary(side.opposite(), site))
            };
            let mut near = scenario.paths(side, reach.along()).until(ends_path);
            let mut far = self.paths(side.opposite(), Scope::Block);
            let level = reach.level().min(own.scope);
            self.query.copies.iter().find_map(|&copy| {
                let mut trails = [near.find([copy], is_conflict)?, far.find([copy], is_end)?];
                if side == Outgoing {
                    trails.reverse();
                }
                Some(RequiredOrdering::new(Duty::TotalOrder, level, copy, trails))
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
        if !self.has_outsiders(level) {
            return None;
        }
        let is_flag = |site| self.is_flag_for(half, site, level);
        let is_data = |site| self.is_boundary(half.to_data(), site);
        self.required_path(self.query.copies, half, level, &is_data, &is_flag)
    }

    fn for_flags_of_other_kernels(&self, half: Half, level: Scope) -> Option<RequiredOrdering> {
        self.across_boundary(half, level, &|site| {
            self.query.scenario.level_of(site).is_some() || self.is_boundary(half.to_data(), site)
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
        let boundary = self.query.scenario.memory.boundary;
        if !self.query.is_fence || !self.has_outsiders(level) || level < boundary {
            return None;
        }
        let is_flag = |site| self.is_boundary(half.to_flag(), site);
        let ends_path = |site| self.subsumes_as_sc(site, level);
        let mut flag_side = self.paths(half.to_flag(), level).until(ends_path);
        let mut data_side = self.paths(half.to_data(), level).until(ends_path);
        self.query.copies.iter().find_map(|&copy| {
            let flag = flag_side.find([copy], is_flag)?;
            let data = data_side.find([copy], is_data)?;
            Some(RequiredOrdering::of_half(half, level, copy, data, flag))
        })
    }

    /// Whether the other party at this level may be outside the launch.
    fn has_outsiders(&self, level: Scope) -> bool {
        level >= Scope::Gpu && Some(level) <= self.query.scenario.memory.outsiders
    }

    fn is_boundary(&self, side: Direction, site: SiteId) -> bool {
        match side {
            Incoming => site == SiteId::ENTRY,
            Outgoing => self.query.scenario.code.site(site).next.is_empty(),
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
        let scenario = self.query.scenario;
        if !scenario.has_flag_for(half, level) {
            return None;
        }
        // An operation on the data's side is in no pattern with the flag.
        let ends_path = |site| {
            self.subsumes_whole_path(site, half, level)
                || (!scenario.heeds(SubsumerSide) && self.subsumes(site, half, level))
        };
        let mut flag_side = scenario.search(half.to_flag());
        let mut data_side = self.paths(half.to_data(), level).until(ends_path);
        copies.iter().find_map(|&copy| {
            // An access orders only its own flag.
            let flag = match self.query.is_fence {
                true => self.unsubsumed_flag(&mut flag_side, copy, half, level, is_flag),
                false => is_flag(copy).then(|| Trail::at(copy)),
            }?;
            // With general flags, an atomic's read is data for its write, and a write for a later one.
            let writes = matches!(scenario.code.op(copy), Op::Access(it) if it.kind.writes());
            let data = match self.flags.is_general && writes && is_data(copy) {
                true => Trail::at(copy),
                false => data_side.find([copy], is_data)?,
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
            _ if state == Subsumed::InOwnThread || scenario.heeds(SubsumerSameThread) => {
                Some(Subsumed::No)
            }
            _ => Some(state),
        };
        let start = match self.only_other_threads {
            true => Subsumed::InOwnThread,
            false => Subsumed::No,
        };
        search.from(fence, start, cross, |site, state| {
            let op = scenario.code.op(site);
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
            } else if self.requires(SubsumerSameFlag, op.is_fence()) {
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
            let keeps_sc = other.order == Order::Sc || !self.must_stay_sc();
            self.requires(SubsumerOrder, half.is_in(other.order))
                && self.requires(SubsumerScope, other.scope >= level)
                && self.requires(OnlyScSubsumesSc, keeps_sc)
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
        let scenario = self.query.scenario;
        let op = scenario.code.op(site);
        let in_source = op.ordering()?;
        let Some(candidate) = self.query.candidate.filter(|_| op.semantics().is_some()) else {
            return Some(in_source);
        };
        let other = self.query.operation_at(site)?;
        let is_elsewhere = !candidate
            .operations
            .share_a_line(candidate.operation, other);
        let left = match scenario.heeds(SubsumerAfterAdvice) {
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
        let Query { scenario, own, .. } = self.query;
        if !self.query.is_fence || !own.order.includes(Order::AcqRel) || !self.flags.is_general {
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
            let [mut before, mut after] = SIDES.map(|to| self.paths(to, level).until(ends_path));
            self.query.copies.iter().find_map(|&copy| {
                let trails = [before.find([copy], is_first)?, after.find([copy], is_last)?];
                Some(RequiredOrdering::new(Duty::TotalOrder, level, copy, trails))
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
        if !scenario.heeds(Atomicity) {
            return None;
        }
        let level = |it| {
            scenario
                .level_of(it)
                .max(scenario.memory.atomic_at.get(&it).copied())
        };
        let levels = copies.iter().filter_map(|&it| Some((level(it)?, it)));
        let (level, site) = levels.max_by_key(|&(level, _)| level)?;
        let level = level.min(own.scope);
        let here = [site; 2].map(Trail::at);
        Some(RequiredOrdering::new(Duty::Atomicity, level, site, here))
    }

    /// A fence that needs only block scope can go if, on every path and with no access between, it
    /// adjoins a fence that does what is left, or a whole-block barrier while nothing is left.
    fn is_redundant(&self, need: &Need) -> bool {
        let scenario = self.query.scenario;
        let does_the_job = |site| match *scenario.code.op(site) {
            Op::Fence(_) => {
                (self.after_advice(site)).is_some_and(|it| it.order.includes(need.order))
            }
            _ => scenario.flow().is_whole_block_barrier(site) && need.required.is_empty(),
        };
        let is_in_the_way =
            |site| need.order == Order::Sc && self.is_wider_fence(site, Scope::Block);
        let has_neighbour = self.query.adjoins(&does_the_job, &is_in_the_way);
        self.requires(RemovedHasNeighbour, has_neighbour)
    }

    fn paths(&self, side: Direction, level: Scope) -> Paths<'t> {
        self.query.scenario.paths(side, Along::SyncEdges(level))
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
            has_bare_relay: scenario.counts(RelayIsVisible, has_bare_relay(scenario)),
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
            let fences = Vec::from_iter(scenario.code.those(|op| *op == Op::Fence(own)));
            let mut rules = Rules::new(Query::of_fences(scenario, &fences, own), self);
            rules.only_other_threads = true;
            !rules.need().required.is_empty()
        })
    }
}

fn awaits_a_copy_relaxed(scenario: &Scenario) -> bool {
    let code = scenario.code;
    let is_relaxed_wait = |op: &Op| matches!(op, Op::Barrier(Barrier::Mbarrier { waits: true, semantics, .. }) if semantics.order == Order::Relaxed);
    code.ops().any(is_relaxed_wait) && code.accesses().any(|it| it.asynchronous)
}

/// Whether a thread can read a flag that an `sc` fence precedes, and write another with no acquire
/// between. No order passes that way, but as values do not come out of thin air (8.10), the next reader
/// knows that the first writer has got that far.
fn has_bare_relay(scenario: &Scenario) -> bool {
    let code = scenario.code;
    if code.is_format_1 {
        return false;
    }
    // Nothing is known of an outsider's code.
    if scenario.memory.hears_outsiders {
        return true;
    }
    let is_flag = |half, site| scenario.is_flag_for(half, site, Scope::Block);
    let mut reads = scenario
        .paths(Outgoing, Along::AnyEdge)
        .sites(code.those(Op::is_sc_fence));
    reads.retain(|&it| {
        code.access(it).is_some_and(|it| it.value_used) && is_flag(Half::Acquire, it)
    });
    reads.into_iter().any(|read| {
        let level = scenario.level_of(read).unwrap_or(Scope::Block);
        let acquires = |site| scenario.orders(site, Half::Acquire, level);
        let relays = |it| is_flag(Half::Release, it) && class_of(code, it) != class_of(code, read);
        let paths = scenario.paths(Outgoing, Along::SyncEdges(Scope::Block));
        let mut paths = paths.short_of(|site| code.op(site).is_fence() && acquires(site));
        !acquires(read) && paths.find([read], relays).is_some()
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
    let accesses = || memory.sites(flag).filter_map(|site| code.access(site));
    // Each element of a vector, or of a packed pair such as `.f16x2`, is a location of its own (8.2).
    let has_elements = accesses().any(|it| it.shape == Shape::Elements);
    let is_whole = accesses().all(|it| it.width.map(u64::from) == Some(group.words * 4));
    let has_store = accesses().any(|access| access.kind == AccessKind::Store);
    let all_strong = memory
        .sites(flag)
        .all(|site| code.op(site).is_strong_at(flag.level));
    let mut ordered = code.ops().filter_map(Op::semantics);
    let has_narrower = ordered.any(|own| own.order != Order::Relaxed && own.scope < flag.level);
    scenario.requires(SingleFlagAlone, flags.next().is_none() && group.words <= 4)
        && scenario.requires(SingleFlagOneWidth, is_whole && !has_elements)
        && scenario.requires(SingleFlagOnlyAtomics, !has_store && all_strong)
        && scenario.requires(SingleFlagNothingNarrower, !has_narrower)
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
        let code = scenario.code;
        let is_barrier = |site| scenario.flow().is_whole_block_barrier(site);
        let in_thread = |side| scenario.paths(side, Along::ProgramOrder);
        let last_before = |ends: &[SiteId]| in_thread(Incoming).short_of(is_barrier).sites(ends);
        let is_flag = |half, site| scenario.is_flag_for(half, site, Scope::Block);
        let is_flag_read = |&site: &SiteId| is_flag(Half::Acquire, site);
        let mut last = last_before(&Vec::from_iter(code.those(|op| *op == Op::Exit)));
        last.retain(|&it| scenario.level_of(it).is_some() || code.op(it).is_barrier());
        let barriers = Vec::from_iter(code.ids().filter(|&site| is_barrier(site)));
        let may_skip_a_barrier = |flag_read| {
            let avoids = |barrier| {
                let mut paths = in_thread(Incoming).short_of(|site| site == barrier);
                paths.sites([flag_read]).contains(&SiteId::ENTRY)
            };
            let later = || in_thread(Outgoing).sites([flag_read]);
            let read = code.access(flag_read);
            !barriers.is_empty()
                && read.is_none_or(|read| !read.steers.is_empty())
                && (later().into_iter().any(is_barrier) || barriers.iter().copied().any(avoids))
        };
        // An exit also lets a named barrier, or a warp's, complete without the thread.
        let is_partial = |site: SiteId| {
            let op = code.op(site);
            (matches!(op, Op::Barrier(Barrier::Block { .. })) || *op == Op::WARP_BARRIER)
                && !is_barrier(site)
        };
        let may_skip_a_partial_one = |flag_read| {
            let branches = code.steers(flag_read).iter().copied();
            let decided = || scenario.flow().dependents(branches);
            !code.is_format_1 && decided().ones().any(|it| is_partial(SiteId(it as u32)))
        };
        let is_revealed = |it: &SiteId| {
            is_flag_read(it) && (may_skip_a_barrier(*it) || may_skip_a_partial_one(*it))
        };
        Exits {
            after_a_strong_access: last.iter().any(|&site| scenario.is_strong(site)),
            after_a_flag_write: last.iter().any(|&site| is_flag(Half::Release, site)),
            after_acquiring: last_before(&last).iter().any(is_flag_read),
            reveals_a_read: scenario.counts(ExitIsVisible, last.iter().any(is_revealed)),
        }
    }
}

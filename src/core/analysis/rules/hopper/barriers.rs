//! What an mbarrier's arrival or wait, or an arrival at the cluster barrier, must keep.
//!
//! Its order gives the edges from arrivals to waits (8.9.4). They are needed if an access before an
//! arrival conflicts with one after a wait, and no other barrier orders the two. The scope in the answer
//! for the cluster barrier is that of those accesses.

use super::sides::{Hopper, Side, other_edit, required};
use crate::analysis::Condition::*;
use crate::analysis::graph::causality::{Link, remote_one};
use crate::analysis::graph::footprint::{Footprint, Role};
use crate::analysis::graph::scenario::Scenario;
use crate::analysis::rules::need::{Need, Query};
use crate::model::{Duty, Op, Proxy, ProxyKind, Scope, SiteGraph, SiteId};
use fixedbitset::FixedBitSet;
use petgraph::Direction::{self, Incoming, Outgoing};

/// The path has passed a whole-block barrier in the block that it is now in.
const PAST_BLOCK_BARRIER: u8 = 1;
const LEFT_BLOCK: u8 = 2;
/// It has gone to another block by a flag, an mbarrier or an `sc` fence. Going back, and for review, those
/// within the cluster do not count.
const LEFT_BY_FLAG: u8 = 4;
/// Going back, it has passed a wait for the cluster barrier and is on its way to the arrival.
const PAST_CLUSTER_WAIT: u8 = 8;
/// It has passed a proxy fence, which must itself be ordered: no barrier beyond that subsumes this one.
const PAST_PROXY_FENCE: u8 = 16;
/// Of the site at a path's end: its thread may exit before the next whole-block barrier.
const MAY_EXIT: u8 = 128;
/// Likewise: a block fence before the cluster barrier might not order it within its block.
const ESCAPES_BLOCK_FENCE: u8 = 64;
/// Likewise: it is an `mbarrier.init` that the first cluster barrier publishes, or it comes after that barrier.
const AROUND_FIRST_BARRIER: u8 = 32;

/// `for_review` makes the assumptions of advice to review.
pub fn need(hopper: &Hopper, query: Query, for_review: bool) -> Need {
    let (scenario, code) = (query.scenario, query.scenario.code);
    let mut need = Need::nothing(false);
    let mut done = Vec::new();
    for &copy in query.copies {
        let peers = hopper.causality.peers(code, copy);
        if done.contains(&peers) {
            continue;
        }
        let is_wait = |site: &SiteId| code.op(*site).reads();
        let is_own = |site: &SiteId| query.copies.contains(site);
        let (mut waits, mut arrivals): (Vec<_>, Vec<_>) = peers.iter().copied().partition(is_wait);
        let (duty, own, others) = match is_wait(&copy) {
            true => (Duty::Acquire, &mut waits, &arrivals),
            false => (Duty::Release, &mut arrivals, &waits),
        };
        own.retain(is_own);
        let partner = others.first().copied();
        let remote = remote_one(code, &peers).filter(|_| scenario.heeds(MbarrierScope));
        let edges = Edges {
            hopper,
            query,
            for_review,
            peers: &peers,
            arrivals,
            waits,
        };
        if let Some((level, ends)) = edges.widest_conflict() {
            let reach = match code.op(copy).is_mbarrier() {
                true => remote.map_or(Scope::Block, |_| query.own.scope),
                false => level,
            };
            let ordering = required(duty, reach, copy, partner, ends);
            need.add(Some(ordering), query.own.order);
        }
        let shared = remote
            .map(|other| required(Duty::Atomicity, query.own.scope, copy, None, [copy, other]));
        need.add(shared, query.own.order);
        done.push(peers);
    }
    need
}

/// The edges that one operation's order gives, on one barrier.
struct Edges<'t> {
    hopper: &'t Hopper,
    query: Query<'t>,
    for_review: bool,
    peers: &'t [SiteId],
    arrivals: Vec<SiteId>,
    waits: Vec<SiteId>,
}

impl<'t> Edges<'t> {
    fn widest_conflict(&self) -> Option<(Scope, [SiteId; 2])> {
        let (scenario, causality) = (self.query.scenario, &self.hopper.causality);
        let is_mbarrier = |&site: &SiteId| self.code().op(site).is_mbarrier();
        let mut own = self.arrivals.iter().chain(&self.waits);
        let mut meets_pending = own.any(|it| causality.is_pending(*it) && is_mbarrier(it));
        self.walk(Outgoing, false, false, |site, _| {
            meets_pending |= causality.is_pending(site) && self.code().site(site).op != Op::Flow;
        });
        let has_subsumers = scenario.requires(PendingIsUnordered, !meets_pending);
        let stops_ahead =
            has_subsumers && scenario.requires(LaterBarrierReleases, self.releases_again());
        let marks = Marks::new(self);
        // A thread that tests an mbarrier and exits may never have been at the barrier before the arrival.
        let tests_and_exits = |it: &SiteId| is_mbarrier(it) && marks.may_exit[it.index()];
        let may_skip_barrier = !self.for_review
            && !scenario.requires(WaiterPassedBarrier, !self.waits.iter().any(tests_and_exits));
        let side = |(direction, stops), by_proxy_fences| {
            let mut side = Side::default();
            self.walk(direction, stops, by_proxy_fences, |site, how| {
                let barrier = match direction {
                    Incoming if may_skip_barrier => 0,
                    _ => PAST_BLOCK_BARRIER,
                };
                let how = how & (barrier | LEFT_BLOCK | LEFT_BY_FLAG | PAST_PROXY_FENCE);
                side.add(self.hopper, site, how | marks.of(site, direction));
            });
            side
        };
        // A thread that waits on an mbarrier need not have been at an earlier cluster barrier.
        let is_trusted = self.for_review || !self.waits.iter().any(is_mbarrier);
        let stops_behind = has_subsumers && scenario.requires(WaiterPassedBarrier, is_trusted);
        let ways = [(Incoming, stops_behind), (Outgoing, stops_ahead)];
        let direct = ways.map(|it| side(it, false));
        let has_proxy_fence = self
            .code()
            .ops()
            .any(|op| op.is_proxy_fence(ProxyKind::Async));
        let fenced = scenario
            .counts(SubsumerBeforeProxyFence, has_proxy_fence)
            .then(|| ways.map(|it| side(it, true)));
        let changes_proxy = |&[(first, before), (second, after)]: &[(SiteId, u8); 2]| {
            let (x, y) = (self.footprint(first), self.footprint(second));
            (before | after) & PAST_PROXY_FENCE != 0
                && (x.proxy == Proxy::Either || (y.proxy != Proxy::Generic && !y.is_awaited))
        };
        let fenced = fenced
            .iter()
            .flat_map(|[before, after]| before.pairs(after, scenario));
        let pairs = direct[0]
            .pairs(&direct[1], scenario)
            .chain(fenced.filter(changes_proxy));
        let conflicts = pairs.filter_map(|pair| Some((self.level(pair)?, pair.map(|it| it.0))));
        // Plain data makes the clearest example.
        let is_data = |ends: &[SiteId; 2]| ends.map(|it| self.footprint(it).role == Role::Access);
        conflicts.max_by_key(|(level, ends)| (*level, is_data(ends)))
    }

    /// The scope at which this operation must order the two, if it must.
    fn level(&self, [(first, before), (second, after)]: [(SiteId, u8); 2]) -> Option<Scope> {
        let scenario = self.query.scenario;
        let (x, y) = (self.footprint(first), self.footprint(second));
        let is_set_up = x.role == Role::NewMbarrier
            && y.is_of_mbarrier()
            && before & after & AROUND_FIRST_BARRIER != 0;
        let is_assumed = self.for_review
            && self.peers.contains(&first)
            && self.code().op(first).is_mbarrier()
            && (self.peers.contains(&second) || y.role == Role::Exit);
        if is_set_up || is_assumed {
            return None;
        }
        let is_remote = x.shared.is_some_and(|it| !it.is_own);
        if scenario.counts(ExitWritesShared, is_remote && y.role == Role::Exit)
            || scenario.counts(BarrierToOutsiders, reaches_outsiders(x, y))
        {
            return Some(Scope::Cluster);
        }
        let is_round_trip = self.for_review && self.code().op(self.peers[0]).is_mbarrier();
        let global = x
            .meets_in_global(y, self.for_review)
            .filter(|&it| it > Scope::Block || !is_round_trip);
        let level = x
            .meets_in_shared(y)
            .max(global)
            .filter(|_| x.writes || y.writes)?;
        if level > Scope::Block {
            return scenario
                .heeds(BarrierBetweenBlocks)
                .then_some(Scope::Cluster);
        }
        let is_fenced_elsewhere = [PAST_PROXY_FENCE, LEFT_BLOCK]
            .iter()
            .all(|it| (before | after) & it != 0);
        if scenario.counts(ProxyFenceElsewhere, is_fenced_elsewhere && !self.for_review) {
            return Some(Scope::Cluster);
        }
        // A thread that hears of the barrier through another block may have passed none in its own.
        if scenario.counts(ReturnsByFlag, after & LEFT_BY_FLAG != 0 && !self.for_review) {
            return Some(Scope::Cluster);
        }
        // The marks are the access's, and the proxy fence may be in another thread.
        let may_exit = before & (MAY_EXIT | PAST_PROXY_FENCE) != 0;
        let reaches_barrier = scenario.requires(BlockBarrierNoExit, !may_exit);
        let is_ordered = !x.is_asynchronous || x.is_awaited;
        if is_ordered
            && (before & PAST_BLOCK_BARRIER != 0
                || (after & PAST_BLOCK_BARRIER != 0 && reaches_barrier))
        {
            return None;
        }
        let is_direct = (before | after) & LEFT_BLOCK == 0;
        let level = match is_direct || (is_ordered && (before | after) & ESCAPES_BLOCK_FENCE == 0) {
            true => Scope::Block,
            false => Scope::Cluster,
        };
        scenario.heeds(BarrierWithinBlock).then_some(level)
    }

    /// With `stops`, a path ends at another cluster barrier that orders its two ends.
    fn walk(
        &self,
        direction: Direction,
        stops: bool,
        by_proxy_fences: bool,
        mut found: impl FnMut(SiteId, u8),
    ) {
        let (scenario, code) = (self.query.scenario, self.code());
        let cross = |link: Link, _, how: u8| {
            let how = match link {
                Link::ProgramOrder | Link::ClusterBarrier => how,
                _ => how & !PAST_CLUSTER_WAIT,
            };
            Some(match link.level() {
                Scope::Block => how,
                Scope::Cluster
                    if link == Link::ClusterBarrier || direction == Incoming || self.for_review =>
                {
                    how & !PAST_BLOCK_BARRIER | LEFT_BLOCK
                }
                _ => how & !PAST_BLOCK_BARRIER | LEFT_BLOCK | LEFT_BY_FLAG,
            })
        };
        let visit = |site, mut how: u8| {
            let op = code.op(site);
            let subsumes = how & PAST_PROXY_FENCE == 0;
            let stops = stops
                && subsumes
                && scenario.requires(SubsumerSameCluster, how & LEFT_BY_FLAG == 0);
            if op.is_cluster_wait() {
                match direction {
                    Incoming => how |= PAST_CLUSTER_WAIT,
                    Outgoing if stops => return None,
                    Outgoing => {}
                }
            } else if op.is_cluster_arrival() {
                if stops && how & PAST_CLUSTER_WAIT != 0 && self.releases(site) {
                    return None;
                }
                how &= !PAST_CLUSTER_WAIT;
            } else if subsumes && scenario.flow().is_whole_block_barrier(site) {
                how |= PAST_BLOCK_BARRIER;
            } else if by_proxy_fences && op.is_proxy_fence(ProxyKind::Async) {
                how |= PAST_PROXY_FENCE;
            }
            found(site, how);
            Some(how)
        };
        let starts = match direction {
            Incoming => &self.arrivals,
            Outgoing => &self.waits,
        };
        self.hopper
            .causality
            .walk(scenario, starts, direction, cross, visit);
    }

    /// Whether each thread that arrives is sure to release at its next cluster barrier. A copy's arrival is no thread's.
    fn releases_again(&self) -> bool {
        let may_fail = self.may_miss(|it| self.releases(it));
        (self.arrivals.iter())
            .all(|&it| !may_fail[it.index()] && !self.footprint(it).is_asynchronous)
    }

    /// The sites after which a thread may exit, or next arrive at a cluster barrier that is not one of these.
    fn may_miss(&self, is_wanted: impl Fn(SiteId) -> bool) -> FixedBitSet {
        let (scenario, code) = (self.query.scenario, self.code());
        let fails = |&it: &SiteId| {
            code.site(it).op == Op::Exit || (code.op(it).is_cluster_arrival() && !is_wanted(it))
        };
        let failures = code.ids().filter(fails);
        let mut found = self
            .hopper
            .causality
            .in_thread(scenario, failures, Incoming, &is_wanted);
        let before = |it| {
            code.site(it)
                .next
                .iter()
                .any(|next| found[next.index()] || fails(next))
        };
        let arrivals = Vec::from_iter(code.ids().filter(|&it| is_wanted(it) && before(it)));
        found.extend(arrivals.into_iter().map(SiteId::index));
        found
    }

    /// Whether the site is another line's arrival at the cluster barrier, which advice has left its release.
    fn releases(&self, site: SiteId) -> bool {
        let left = || other_edit(&self.query, site)?.semantics();
        self.code().op(site).is_cluster_arrival() && left().is_some_and(|it| it.order.releases())
    }

    fn code(&self) -> &'t SiteGraph {
        self.query.scenario.code
    }

    fn footprint(&self, site: SiteId) -> &Footprint {
        self.hopper.footprints.of(site)
    }
}

/// An outsider can get data through another block, or give it. So can the grid before.
fn reaches_outsiders(first: &Footprint, second: &Footprint) -> bool {
    let counts = |it: &Footprint| it.is_outward || it.role == Role::Access;
    (first.is_outward && counts(second))
        || (second.is_outward && (counts(first) || first.role == Role::WaitForGrid))
        || (first.role == Role::WaitForGrid && second.global.is_some())
}

/// What holds of the sites at the ends of paths.
struct Marks {
    may_exit: FixedBitSet,
    pending: FixedBitSet,
    misses_barrier: FixedBitSet,
    published: FixedBitSet,
    before_first_wait: FixedBitSet,
}

impl Marks {
    fn new(edges: &Edges) -> Marks {
        let (scenario, causality, code) =
            (edges.query.scenario, &edges.hopper.causality, edges.code());
        let is_pending =
            |&it: &SiteId| scenario.counts(PendingIsUnordered, causality.is_pending(it));
        let is_fenced = |it| {
            edges.releases(it) || (code.op(it).is_cluster_arrival() && edges.query.is_copy(it))
        };
        let misses_barrier = edges.may_miss(is_fenced);
        Marks {
            may_exit: causality
                .exits_before(scenario, |it| scenario.flow().is_whole_block_barrier(it)),
            pending: scenario.set_of(code.ids().filter(is_pending)),
            misses_barrier,
            published: published(edges.hopper, scenario),
            before_first_wait: causality.in_thread(scenario, [SiteId::ENTRY], Outgoing, |it| {
                code.op(it).is_cluster_wait()
            }),
        }
    }

    fn of(&self, site: SiteId, side: Direction) -> u8 {
        let (at, is_first) = (site.index(), side == Incoming);
        let escapes = self.pending[at] || (is_first && self.misses_barrier[at]);
        let is_around = match side {
            Incoming => self.published[at],
            Outgoing => !self.before_first_wait[at],
        };
        let marks = [
            (MAY_EXIT, is_first && self.may_exit[at]),
            (ESCAPES_BLOCK_FENCE, escapes),
            (AROUND_FIRST_BARRIER, is_around),
        ];
        marks.iter().filter(|it| it.1).map(|it| it.0).sum()
    }
}

/// The sites that `fence.mbarrier_init` and then the thread's first cluster barrier always follow.
fn published(hopper: &Hopper, scenario: &Scenario) -> FixedBitSet {
    let (code, causality) = (scenario.code, &hopper.causality);
    let is_arrival = |site| code.op(site).is_cluster_arrival();
    let is_fence = |site| code.op(site).is_proxy_fence(ProxyKind::MbarrierInit);
    let arrivals = code.ids().filter(|&it| is_arrival(it));
    let mut others = causality.exits_before(scenario, is_arrival);
    others.union_with(&causality.in_thread(scenario, arrivals.clone(), Incoming, is_fence));
    others.union_with(&causality.in_thread(scenario, arrivals, Outgoing, |_| false));
    others.toggle_range(..);
    others
}

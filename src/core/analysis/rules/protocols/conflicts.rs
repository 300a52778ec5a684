//! What is left to order in a launch once its protocols are known: the accesses
//! that need a release or an acquire, and those that may conflict with nothing ordering them.

use super::fenced::Fenced;
use super::recognizer::{Protocol, Recognizer};
use crate::analysis::Condition::*;
use crate::analysis::graph::flags::{Flag, Flags};
use crate::analysis::graph::flow::Edge;
use crate::analysis::graph::scenario::{Half, Scenario, can_serve, written};
use crate::analysis::graph::search::{Visit, in_program_order};
use crate::analysis::graph::sharing::access;
use crate::model::{Barrier, Invariant, Op, Order, Scope, SiteId};
use fixedbitset::FixedBitSet;
use petgraph::Direction::{self, Incoming, Outgoing};
use std::collections::{BTreeMap, BTreeSet};

const SIDES: [Direction; 2] = [Incoming, Outgoing];

pub struct Conflicts {
    /// For each half: the accesses to flags that do without it.
    exempt: [FixedBitSet; 2],
    /// The accesses that only the Fence-SC order puts in one order with the rest.
    pub unordered: BTreeMap<Reach, FixedBitSet>,
    pub relies_on: BTreeSet<(Invariant, SiteId)>,
}

/// How far apart the `sc` fences on the two sides of a conflict may be.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// In one block, with no whole-block barrier between them and the conflict.
    BetweenBarriers,
    Block,
    Anywhere(Scope),
}

impl Reach {
    pub fn level(self) -> Scope {
        match self {
            Reach::Anywhere(level) => level,
            _ => Scope::Block,
        }
    }

    /// The scope that holds all threads which could run those fences.
    fn widest(self, scenario: &Scenario) -> Scope {
        match self {
            Reach::Anywhere(_) => scenario.widest_flag.unwrap_or(Scope::Block).min(Scope::Gpu),
            _ => Scope::Block,
        }
    }

    pub fn crosses(self, edge: Edge) -> bool {
        matches!(self, Reach::Anywhere(_))
            || !matches!(edge, Edge::Communication(level) if level > Scope::Block)
    }

    pub fn ends_at(self, scenario: &Scenario, site: SiteId) -> bool {
        self == Reach::BetweenBarriers && scenario.flow().is_whole_block_barrier(site)
    }
}

impl Conflicts {
    /// `None` unless the launch's own facts show all that touches its flags.
    pub fn of(scenario: &Scenario, exit_reveals_a_read: bool) -> Option<Conflicts> {
        let is_closed = !scenario.memory.hears_outsiders && !scenario.has_flag_in_other_kernel;
        (is_closed && !scenario.code.is_format_1).then_some(())?;
        let flags = &Flags::of(scenario)?;
        let protocols = Recognizer {
            scenario,
            flags,
            exit_reveals_a_read,
        }
        .protocols();
        let mut conflicts = Conflicts {
            exempt: [scenario.no_sites(), scenario.no_sites()],
            unordered: BTreeMap::new(),
            relies_on: BTreeSet::new(),
        };
        let mut needed = conflicts.exempt.clone();
        for (flag, protocol) in flags.list.iter().zip(protocols) {
            let is_plain_barrier = Fenced { scenario, flags }.is_plain_barrier(flag);
            let has_partner = Half::BOTH.map(|half| has_partner(scenario, flag, half));
            for site in flag.sites.iter().chain(&flag.plain).copied() {
                for half in Half::BOTH {
                    let is_needed =
                        has_partner[half as usize] && needs(scenario, flag, protocol, site, half);
                    needed[half as usize].extend(is_needed.then_some(site.index()));
                    conflicts.exempt[half as usize].insert(site.index());
                }
            }
            let is_flag = flag.words.iter().any(|it| it.is_flag);
            let is_unordered = protocol.is_none() && is_flag && !is_plain_barrier;
            if let Some(reach) = is_unordered.then(|| reach(scenario, flag)).flatten() {
                let is_narrow = |site| {
                    is_sc(scenario, site)
                        && !scenario.orders(site, Half::Release, reach.widest(scenario))
                };
                let has_narrow = SIDES
                    .iter()
                    .any(|&side| is_nearest(scenario, flag, reach, side, &is_narrow));
                // Such a fence is ordered against one that is further off, so none stands for the rest.
                scenario
                    .requires(NearestScWideEnough, !has_narrow)
                    .then_some(())?;
                let sites = conflicts
                    .unordered
                    .entry(reach)
                    .or_insert_with(|| scenario.no_sites());
                sites.extend(flag.sites.iter().chain(&flag.plain).map(|it| it.index()));
            }
            let reads = |site: &&SiteId| can_serve(Half::Acquire, scenario.code.site(**site));
            let read = flag
                .sites
                .iter()
                .filter(reads)
                .min_by_key(|&&it| can_serve(Half::Release, scenario.code.site(it)));
            (conflicts.relies_on).extend(invariant(scenario, flag, protocol).zip(read.copied()));
        }
        // A word with a possible race counts as a flag, though no access to it is strong.
        let is_strong = |site| flags.number_of(site).is_some();
        let mut racy = scenario.memory.words.iter().filter(|it| it.is_flag);
        racy.all(|it| scenario.memory.sites(it).any(is_strong))
            .then_some(())?;
        for (exempt, needed) in conflicts.exempt.iter_mut().zip(&needed) {
            exempt.difference_with(needed);
        }
        Some(conflicts)
    }

    pub fn is_exempt(&self, site: SiteId, half: Half) -> bool {
        self.exempt[half as usize][site.index()]
    }
}

/// Whether this protocol hands anything over by this half of the access.
fn needs(
    scenario: &Scenario,
    flag: &Flag,
    protocol: Option<Protocol>,
    site: SiteId,
    half: Half,
) -> bool {
    let (Some(protocol), Some(own)) = (protocol, access(scenario.code.site(site))) else {
        return true;
    };
    // One update whose result is used tells the order of them all.
    let tells_order = || {
        let mut others = flag
            .sites
            .iter()
            .filter_map(|&it| access(scenario.code.site(it)));
        others.any(|it| it.value_used && it.wait().is_none())
    };
    match (protocol, half) {
        (Protocol::Data | Protocol::Tickets, _) => false,
        (Protocol::Updates, _) => own.is_strong(),
        (_, Half::Release) => own.wait().is_none(),
        (_, Half::Acquire) => own.wait().map_or_else(tells_order, |it| !it.is_peek),
    }
}

/// A release orders nothing unless some reader of the flag acquires, nor an acquire without a release (8.9.4).
fn has_partner(scenario: &Scenario, flag: &Flag, half: Half) -> bool {
    let other = half.other();
    let orders = |site| written(scenario.code.site(site)).is_some_and(|it| other.is_in(it.order));
    // A copy's arrival releases what the copy wrote.
    let completes = |site| {
        matches!(
            scenario.code.site(site).op,
            Op::Barrier(Barrier::Mbarrier {
                is_implicit: true,
                ..
            })
        )
    };
    let mut search = scenario.search(other.to_flag().opposite());
    let mut sites = flag.sites.iter().chain(&flag.plain).copied();
    let is_partner = |site| {
        can_serve(other, scenario.code.site(site))
            && (orders(site)
                || completes(site)
                || search
                    .from(site, (), in_program_order, |it, ()| {
                        Visit::found_if(orders(it))
                    })
                    .is_some())
    };
    flag.is_outside() || scenario.counts(PartnerOrders, sites.any(is_partner))
}

/// `None` if on one side of the flag there is no `sc` fence, so that its conflicts order no two.
fn reach(scenario: &Scenario, flag: &Flag) -> Option<Reach> {
    let code = scenario.code;
    let sites = || flag.sites.iter().chain(&flag.plain).copied();
    // A thread that exits lets the next barrier complete without it.
    let mut search = scenario.search(Outgoing);
    let before_a_barrier = |site, ()| match scenario.flow().is_whole_block_barrier(site) {
        true => Visit::Stop,
        false => Visit::found_if(code.site(site).op == Op::Exit),
    };
    let may_exit = sites().any(|it| {
        search
            .from(it, (), in_program_order, before_a_barrier)
            .is_some()
    });
    let mut reach = match scenario.requires(ConflictNoExit, !may_exit) {
        true => Reach::BetweenBarriers,
        false => Reach::Block,
    };
    // A release or acquire that is not `sc` can lead to an `sc` fence in another block.
    let leaves = |half: Half| {
        let is_wide = |site| !is_sc(scenario, site) && scenario.orders(site, half, Scope::Cluster);
        sites().any(is_wide) || is_nearest(scenario, flag, reach, half.to_flag(), &is_wide)
    };
    let is_wide = sites().any(|it| scenario.level_of(it) > Some(Scope::Block));
    if is_wide || scenario.counts(ConflictLeavesBlock, Half::BOTH.into_iter().any(leaves)) {
        let fences = code.sites.iter().filter(|it| matches!(it.op, Op::Fence(_)));
        let widest = fences
            .filter_map(|it| it.op.semantics())
            .map(|it| it.scope)
            .max();
        reach = Reach::Anywhere(widest.min(scenario.widest_flag)?);
    }
    let has_fence =
        |&side: &Direction| is_nearest(scenario, flag, reach, side, &|it| is_sc(scenario, it));
    (flag.is_outside() || SIDES.iter().all(has_fence)).then_some(reach)
}

fn is_sc(scenario: &Scenario, site: SiteId) -> bool {
    matches!(scenario.code.site(site).op, Op::Fence(own) if own.order == Order::Sc)
}

/// Whether a path from the flag comes to a wanted site no later than to its first `sc` fence.
fn is_nearest(
    scenario: &Scenario,
    flag: &Flag,
    reach: Reach,
    side: Direction,
    is_wanted: &dyn Fn(SiteId) -> bool,
) -> bool {
    let mut search = scenario.search(side);
    let cross = |edge, ()| reach.crosses(edge).then_some(());
    let visit = |site, ()| match is_wanted(site) {
        false if is_sc(scenario, site) || reach.ends_at(scenario, site) => Visit::Stop,
        is_found => Visit::found_if(is_found),
    };
    (flag.sites.iter().chain(&flag.plain)).any(|&it| search.from(it, (), cross, visit).is_some())
}

fn invariant(scenario: &Scenario, flag: &Flag, protocol: Option<Protocol>) -> Option<Invariant> {
    let accesses = || {
        flag.sites
            .iter()
            .filter_map(|&it| access(scenario.code.site(it)))
    };
    let values = BTreeSet::from_iter(
        accesses()
            .filter(|it| !it.only_reads())
            .map(|it| it.operands.value),
    );
    let is_counter = accesses().any(|it| {
        !it.only_reads()
            && it
                .idiom
                .as_ref()
                .is_some_and(|own| own.is_successor || !it.only_stores())
    });
    let is_unlocked = accesses().all(|it| it.idiom.as_ref().is_none_or(|it| it.holds.is_empty()));
    match protocol? {
        Protocol::Growing if is_counter => Some(Invariant::NoWaitIsOvertaken),
        Protocol::Growing if values.len() > 1 => Some(Invariant::StatusStartsAtZero),
        Protocol::Data if is_unlocked => Some(Invariant::StatusStartsAtZero),
        Protocol::Status => Some(Invariant::StatusStartsAtZero),
        _ => None,
    }
}

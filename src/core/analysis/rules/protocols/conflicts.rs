//! What is left to order in a launch once its protocols are known: the accesses
//! that need a release or an acquire, and those that may conflict with nothing ordering them.

use super::recognizer::{Protocol, Recognizer};
use crate::analysis::Condition::*;
use crate::analysis::graph::flags::{Flag, Flags};
use crate::analysis::graph::scenario::{Half, Scenario};
use crate::analysis::graph::search::{Along, SIDES};
use crate::model::{Barrier, Invariant, Op, Scope, SiteId};
use fixedbitset::FixedBitSet;
use petgraph::Direction::{self, Outgoing};
use std::collections::{BTreeMap, BTreeSet};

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

    pub fn along(self) -> Along {
        match self {
            Reach::Anywhere(_) => Along::AnyEdge,
            _ => Along::BlockFlags,
        }
    }

    pub fn ends_at(self, scenario: &Scenario, site: SiteId) -> bool {
        self == Reach::BetweenBarriers && scenario.flow().is_whole_block_barrier(site)
    }
}

impl Conflicts {
    /// `None` unless the launch's own facts show all that touches its flags.
    pub fn of(scenario: &Scenario, exit_reveals_a_read: bool) -> Option<Conflicts> {
        let code = scenario.code;
        let is_closed = !scenario.memory.hears_outsiders && !scenario.has_flag_in_other_kernel;
        if !is_closed || code.is_format_1 {
            return None;
        }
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
            let has_partner = Half::BOTH.map(|half| has_partner(scenario, flag, half));
            for site in flag.all_sites() {
                for half in Half::BOTH {
                    let is_needed =
                        has_partner[half as usize] && needs(scenario, flag, protocol, site, half);
                    needed[half as usize].extend(is_needed.then_some(site.index()));
                    conflicts.exempt[half as usize].insert(site.index());
                }
            }
            let is_flag = flag.words.iter().any(|it| it.is_flag);
            let is_unordered = protocol.is_none() && is_flag && !flag.is_plain_barrier(scenario);
            if let Some(reach) = is_unordered.then(|| reach(scenario, flag)).flatten() {
                let widest = reach.widest(scenario);
                let is_narrow = |it| code.op(it).is_sc_fence() && !scenario.is_sc(it, widest);
                let has_narrow = |side| is_nearest(scenario, flag, reach, side, &is_narrow);
                // Such a fence is ordered against one that is further off, so none stands for the rest.
                if !scenario.requires(NearestScWideEnough, !SIDES.into_iter().any(has_narrow)) {
                    return None;
                }
                let sites = conflicts
                    .unordered
                    .entry(reach)
                    .or_insert_with(|| scenario.no_sites());
                sites.extend(flag.all_sites().map(SiteId::index));
            }
            let reads = flag.sites.iter().copied().filter(|&it| code.op(it).reads());
            let read = reads.min_by_key(|&it| code.op(it).writes());
            conflicts
                .relies_on
                .extend(invariant(scenario, flag, protocol).zip(read));
        }
        // A word with a possible race counts as a flag, though no access to it is strong.
        let is_strong = |site| flags.number_of(site).is_some();
        let mut racy = scenario.memory.words.iter().filter(|it| it.is_flag);
        if !racy.all(|it| scenario.memory.sites(it).any(is_strong)) {
            return None;
        }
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
    let (Some(protocol), Some(own)) = (protocol, scenario.code.access(site)) else {
        return true;
    };
    // One update whose result is used tells the order of them all.
    let tells_order = || {
        let mut others = flag.sites.iter().filter_map(|&it| scenario.code.access(it));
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
    let orders = |site| scenario.orders(site, other, Scope::Block);
    let mut paths = scenario.paths(other.to_data(), Along::ProgramOrder);
    let is_partner = |site| {
        let op = scenario.code.op(site);
        // A copy's arrival releases what the copy wrote.
        let completes = matches!(
            op,
            Op::Barrier(Barrier::Mbarrier {
                is_implicit: true,
                ..
            })
        );
        other.can_use(op) && (orders(site) || completes || paths.find([site], orders).is_some())
    };
    flag.is_outside() || scenario.counts(PartnerOrders, flag.all_sites().any(is_partner))
}

/// `None` if on one side of the flag there is no `sc` fence, so that its conflicts order no two.
fn reach(scenario: &Scenario, flag: &Flag) -> Option<Reach> {
    let code = scenario.code;
    let sites = || flag.all_sites();
    let is_sc = |site| code.op(site).is_sc_fence();
    // A thread that exits lets the next barrier complete without it.
    let paths = scenario.paths(Outgoing, Along::ProgramOrder);
    let mut paths = paths.short_of(|site| scenario.flow().is_whole_block_barrier(site));
    let exit = paths.find(sites(), |site| *code.op(site) == Op::Exit);
    let mut reach = match scenario.requires(ConflictNoExit, exit.is_none()) {
        true => Reach::BetweenBarriers,
        false => Reach::Block,
    };
    // A release or acquire that is not `sc` can lead to an `sc` fence in another block.
    let leaves = |half: Half| {
        let is_wide = |site| !is_sc(site) && scenario.orders(site, half, Scope::Cluster);
        sites().any(is_wide) || is_nearest(scenario, flag, reach, half.to_flag(), &is_wide)
    };
    let is_wide = sites().any(|it| scenario.level_of(it) > Some(Scope::Block));
    if is_wide || scenario.counts(ConflictLeavesBlock, Half::BOTH.into_iter().any(leaves)) {
        let fences = code.those(Op::is_fence);
        let widest = fences.filter_map(|it| Some(code.op(it).semantics()?.scope));
        reach = Reach::Anywhere(widest.max().min(scenario.widest_flag)?);
    }
    let has_fence = |side| is_nearest(scenario, flag, reach, side, &is_sc);
    (flag.is_outside() || SIDES.into_iter().all(has_fence)).then_some(reach)
}

/// Whether a path from the flag comes to a wanted site no later than to its first `sc` fence.
fn is_nearest(
    scenario: &Scenario,
    flag: &Flag,
    reach: Reach,
    side: Direction,
    is_wanted: &dyn Fn(SiteId) -> bool,
) -> bool {
    let is_last = |site| scenario.code.op(site).is_sc_fence() || reach.ends_at(scenario, site);
    let mut paths = scenario.paths(side, reach.along()).until(is_last);
    paths.find(flag.all_sites(), is_wanted).is_some()
}

fn invariant(scenario: &Scenario, flag: &Flag, protocol: Option<Protocol>) -> Option<Invariant> {
    let accesses = || flag.sites.iter().filter_map(|&it| scenario.code.access(it));
    let writes = || accesses().filter(|it| !it.only_reads());
    let values = BTreeSet::from_iter(writes().map(|it| it.operands.value));
    let is_counter =
        writes().any(|it| it.idiom.is_some() && (it.idiom().is_successor || !it.only_stores()));
    let is_unlocked = accesses().all(|it| it.idiom().holds.is_empty());
    match protocol? {
        Protocol::Growing if is_counter => Some(Invariant::NoWaitIsOvertaken),
        Protocol::Growing if values.len() > 1 => Some(Invariant::StatusStartsAtZero),
        Protocol::Data if is_unlocked => Some(Invariant::StatusStartsAtZero),
        Protocol::Status => Some(Invariant::StatusStartsAtZero),
        _ => None,
    }
}

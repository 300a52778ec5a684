//! Sorts the strong accesses of a recorded launch into flags: sets of sites that may touch the same
//! words, in this run or in another. An array of locks is one flag.

use super::scenario::Scenario;
use super::sharing::{Home, Words, is_outside};
use crate::model::{Access, AccessKind, Address, AtomicOp, SiteId};
use fixedbitset::FixedBitSet;
use petgraph::unionfind::UnionFind;
use std::collections::{BTreeMap, BTreeSet};

/// Sites are compared in pairs.
const MOST_SITES: usize = 1000;

#[derive(Default)]
pub struct Flag<'s> {
    /// The strong accesses, or the operations of a barrier. Sorted.
    pub sites: Vec<SiteId>,
    /// Plain accesses to the same global words.
    pub plain: BTreeSet<SiteId>,
    pub words: Vec<&'s Words<'s>>,
}

impl Flag<'_> {
    /// The strong accesses and the plain ones.
    pub fn all_sites(&self) -> impl Iterator<Item = SiteId> {
        self.sites.iter().chain(&self.plain).copied()
    }

    /// Whether all its words are recorded ones in this device's own memory.
    pub fn is_recorded(&self) -> bool {
        !self.is_outside() && self.words.iter().all(|it| it.is_recorded())
    }

    pub fn is_plain_barrier(&self, scenario: &Scenario) -> bool {
        self.words.iter().all(|it| scenario.is_plain_barrier(it))
    }

    pub fn is_outside(&self) -> bool {
        let is_out = |words: &&Words| matches!(words.home, Home::Recorded(it) if is_outside(it.memory, true));
        self.words.iter().any(is_out)
    }
}

pub struct Flags<'s> {
    pub list: Vec<Flag<'s>>,
    by_site: BTreeMap<SiteId, usize>,
    /// Sites that touch the same words in every run: indices, arguments and tickets alone decide
    /// where they go, and whether they run.
    pub steady: FixedBitSet,
}

impl<'s> Flags<'s> {
    /// `None` if there are too many strong accesses.
    pub fn of(scenario: &'s Scenario<'s>) -> Option<Flags<'s>> {
        let (code, memory) = (scenario.code, &scenario.memory);
        let is_member = |&site: &SiteId| code.op(site).is_strong() || code.op(site).is_barrier();
        let mut sets = UnionFind::new(code.sites.len());
        let mut allocations = BTreeMap::<SiteId, BTreeSet<Option<Address>>>::new();
        let mut in_shared_memory = Vec::new();
        for words in &memory.words {
            let sites = Vec::from_iter(memory.sites(words).filter(is_member));
            for &site in &sites {
                let own = allocations.entry(site).or_default();
                if words.home == Home::SharedMemory {
                    in_shared_memory.push(site);
                } else {
                    own.insert(words.allocation().map(|it| it.base));
                    sets.union(site.index(), sites[0].index());
                }
            }
        }
        if allocations.len() > MOST_SITES {
            return None;
        }
        let steady = steady(scenario);
        let accesses = allocations
            .iter()
            .filter_map(|(&site, at)| Some((site, code.access(site)?, at)));
        let accesses = Vec::from_iter(accesses);
        let may_be_shared = |site| in_shared_memory.binary_search(&site).is_ok();
        for (index, &(site, own, at)) in accesses.iter().enumerate() {
            for &(other, theirs, there) in &accesses[..index] {
                let is_shared = may_be_shared(site) && may_be_shared(other);
                let is_global = !at.is_empty() && !there.is_empty();
                let may_move = !steady[site.index()] || !steady[other.index()];
                if (is_shared && may_meet_in_shared_memory(own, theirs))
                    || (is_global && may_move && may_meet(own, at, theirs, there))
                {
                    sets.union(site.index(), other.index());
                }
            }
        }
        let mut flags = Flags {
            list: Vec::new(),
            by_site: BTreeMap::new(),
            steady,
        };
        let mut numbers = BTreeMap::new();
        for &site in allocations.keys() {
            let number = *numbers
                .entry(sets.find(site.index()))
                .or_insert(flags.list.len());
            flags.list.resize_with(numbers.len(), Flag::default);
            flags.list[number].sites.push(site);
            flags.by_site.insert(site, number);
        }
        for words in &memory.words {
            for number in
                BTreeSet::from_iter(memory.sites(words).filter_map(|it| flags.number_of(it)))
            {
                flags.list[number].words.push(words);
                (flags.list[number].plain).extend(memory.sites(words).filter(|it| !is_member(it)));
            }
        }
        Some(flags)
    }

    pub fn number_of(&self, site: SiteId) -> Option<usize> {
        self.by_site.get(&site).copied()
    }
}

fn fields_meet(a: &Access, b: &Access) -> Option<Option<bool>> {
    let (own, other) = (a.idiom().field?, b.idiom().field?);
    Some(own.meets(other, a.width?.max(b.width?)))
}

/// Two origins are two variables.
fn may_meet_in_shared_memory(a: &Access, b: &Access) -> bool {
    fields_meet(a, b).is_none_or(|meet| meet == Some(true))
}

/// Two arguments that point into one allocation are taken for two arrays, unless data gives an index.
fn may_meet(
    a: &Access,
    at: &BTreeSet<Option<Address>>,
    b: &Access,
    there: &BTreeSet<Option<Address>>,
) -> bool {
    let (from, theirs) = (&a.address_from, &b.address_from);
    let is_untraced = from.bases == 0 || theirs.bases == 0;
    let is_anywhere = at.contains(&None) || there.contains(&None);
    let is_near = from.bases & theirs.bases != 0
        || (is_untraced && is_anywhere)
        || ((is_untraced || from.data || theirs.data) && !at.is_disjoint(there));
    // Strong accesses of different sizes to one word would race.
    a.width == b.width && fields_meet(a, b).flatten().unwrap_or(is_near)
}

fn steady(scenario: &Scenario) -> FixedBitSet {
    let (code, memory) = (scenario.code, &scenario.memory);
    let is_draw = |site: SiteId| {
        code.access(site).is_some_and(|it| {
            (it.kind, it.operation) == (AccessKind::Atomic, Some(AtomicOp::Add))
                && it.operands.value > Some(0)
        })
    };
    let recorded = || memory.words.iter().filter(|it| it.is_recorded());
    let mut tickets = scenario.sites_of(recorded());
    // Two counters could give one number twice, if they started otherwise.
    let is_one_counter = |words: &Words| {
        let is_alone = |site| scenario.words_of(site).count() == 1;
        let bytes = |site| code.access(site)?.width.map(u64::from);
        let is_whole =
            |site| matches!(words.home, Home::Recorded(it) if Some(it.words * 4) == bytes(site));
        memory
            .sites(words)
            .all(|it| is_draw(it) && is_whole(it) && is_alone(it))
    };
    tickets.difference_with(&scenario.sites_of(recorded().filter(|it| !is_one_counter(it))));
    let deciding = code.ids().filter_map(|id| {
        let is_followed = |it: &&Access| it.class.is_some() || it.is_strong();
        let read = code.access(id).filter(is_followed)?;
        let only_waits = read.wait().is_some_and(|it| !it.is_value_used);
        (!tickets[id.index()] && !only_waits).then_some(&read.steers)
    });
    let mut steady = scenario.sites_of(recorded());
    steady.difference_with(&scenario.flow().dependents(deciding.flatten().copied()));
    let never_touched = memory
        .words
        .iter()
        .filter(|it| it.home == Home::NeverTouched);
    steady.difference_with(&scenario.sites_of(never_touched));
    for (id, site) in code.iter() {
        if let Some(from) = site.op.access().map(|it| &it.address_from)
            && (from.data
                || from.unseen_condition
                || !from.flags.iter().all(|it| tickets[it.index()]))
        {
            steady.remove(id.index());
        }
    }
    steady
}

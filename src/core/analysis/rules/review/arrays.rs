//! The words with strong accesses, joined where one site touches several: in the source, an array, a
//! field of its elements or a variable. Each is taken as a whole for a flag or for data.

use crate::analysis::graph::scenario::Scenario;
use crate::analysis::graph::search::{Visit, in_program_order};
use crate::analysis::graph::sharing::{Home, Words, access, is_strong};
use crate::analysis::rules::premise::{Premise, PremiseKind};
use crate::code::source;
use crate::model::{Access, Allocation, Location, Scope, SiteId, Strength};
use fixedbitset::FixedBitSet;
use petgraph::Direction::Outgoing;
use petgraph::unionfind::UnionFind;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct Array<'s> {
    scenario: &'s Scenario<'s>,
    pub words: Vec<&'s Words<'s>>,
    pub sites: FixedBitSet,
    /// The widest at which its words are shared.
    pub level: Scope,
    /// If it is used as a lock: the writes that free it.
    unlocks: OnceCell<Vec<SiteId>>,
}

/// The volatile accesses to shared memory are an array apart from its atomics, although they may
/// touch the same words.
pub fn all<'s>(scenario: &'s Scenario<'s>) -> Vec<Array<'s>> {
    let memory = &scenario.memory;
    let flags = Vec::from_iter(memory.words.iter().filter(|words| words.is_flag));
    let mut joined = UnionFind::new(flags.len());
    let mut first_of_class = vec![None; memory.classes.len()];
    let mut first_of_site = vec![None; scenario.code.sites.len()];
    for (index, words) in flags.iter().enumerate() {
        for &class in &words.classes {
            let is_new = first_of_class[class].is_none();
            joined.union(index, *first_of_class[class].get_or_insert(index));
            for site in memory.classes[class].iter().filter(|_| is_new) {
                joined.union(index, *first_of_site[site.index()].get_or_insert(index));
            }
        }
    }
    let mut sets: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (set, words) in joined.into_labeling().into_iter().zip(flags) {
        sets.entry(set).or_default().push(words);
    }
    let mut arrays = Vec::new();
    for words in sets.into_values() {
        let mut array = Array {
            scenario,
            sites: scenario.sites_of(words.iter().copied()),
            level: (words.iter().map(|it| it.level)).fold(Scope::Block, Scope::max),
            words,
            unlocks: OnceCell::new(),
        };
        arrays.extend(array.split_off_volatile());
        arrays.push(array);
    }
    arrays
}

impl<'s> Array<'s> {
    fn split_off_volatile(&mut self) -> Option<Array<'s>> {
        if !self.is_in_shared_memory() {
            return None;
        }
        let mut sites = self.scenario.no_sites();
        let volatile = self
            .accesses()
            .filter(|it| it.1.strength == Strength::Volatile);
        sites.extend(volatile.map(|(site, _)| site.index()));
        if sites.is_clear() || sites == self.sites {
            return None;
        }
        self.sites.difference_with(&sites);
        Some(Array {
            words: self.words.clone(),
            sites,
            unlocks: OnceCell::new(),
            ..*self
        })
    }

    pub fn has(&self, site: SiteId) -> bool {
        self.sites[site.index()]
    }

    pub fn ids(&self) -> impl Iterator<Item = SiteId> {
        self.sites.ones().map(|index| SiteId(index as u32))
    }

    pub fn accesses(&self) -> impl Iterator<Item = (SiteId, &'s Access)> {
        (self.ids()).filter_map(|site| Some((site, access(self.scenario.code.site(site))?)))
    }

    /// Those whose value is used.
    pub fn reads(&self) -> impl Iterator<Item = (SiteId, &'s Access)> {
        self.accesses().filter(|(_, access)| is_used_read(access))
    }

    pub fn writes(&self) -> impl Iterator<Item = (SiteId, &'s Access)> {
        self.accesses().filter(|(_, access)| access.kind.writes())
    }

    /// Whether a value read from it decides a branch, or is part of an address.
    pub fn steers(&self) -> bool {
        let accesses = self.scenario.code.sites.iter().filter_map(access);
        let mut inputs = accesses.flat_map(|it| &it.address_from.flags);
        self.reads().any(|(_, read)| !read.steers.is_empty()) || inputs.any(|&it| self.has(it))
    }

    /// The read-modify-writes whose result decides a branch, as those that take a lock do.
    pub fn claims(&self) -> impl Iterator<Item = SiteId> {
        let claims = self.writes().filter(|(_, write)| !write.steers.is_empty());
        claims.map(|(site, _)| site)
    }

    /// The other writes that follow a claim in its thread.
    pub fn unlocks(&self) -> &[SiteId] {
        self.unlocks.get_or_init(|| {
            let (mut unlocks, mut search) = (Vec::new(), self.scenario.search(Outgoing));
            for claim in self.claims() {
                search.from(claim, (), in_program_order, |site, ()| {
                    let own = access(self.scenario.code.site(site)).filter(|_| self.has(site));
                    let frees = own.is_some_and(|it| it.kind.writes() && it.steers.is_empty());
                    unlocks.extend(frees.then_some(site));
                    Visit::Pass(())
                });
            }
            unlocks
        })
    }

    pub fn is_taken_and_freed(&self) -> bool {
        !self.unlocks().is_empty()
    }

    /// Whether all its accesses were seen, and no party outside the launch can make one.
    pub fn is_recorded(&self) -> bool {
        self.level < Scope::Sys
            && self
                .words
                .iter()
                .all(|it| matches!(it.home, Home::Recorded(_)))
            && self
                .ids()
                .any(|site| is_strong(self.scenario.code.site(site)))
    }

    pub fn is_in_shared_memory(&self) -> bool {
        self.words.iter().all(|it| it.home == Home::SharedMemory)
    }

    pub fn premise(&self, kind: PremiseKind) -> Premise {
        Premise {
            kind,
            sites: self.ids().collect(),
            guard: Vec::new(),
            allocation: self.allocation(),
        }
    }

    fn allocation(&self) -> Option<Allocation> {
        self.words.iter().find_map(|words| match words.home {
            Home::Recorded(group) => group.allocation.clone(),
            _ => None,
        })
    }
}

pub fn is_used_read(access: &Access) -> bool {
    access.kind.reads() && access.value_used
}

/// One access in the source. Its unrolled copies have the same.
#[derive(Clone, PartialEq)]
pub struct Call {
    path: Vec<Location>,
    column: Option<u32>,
    instruction: Arc<str>,
    /// Without line information, each site is an access of its own.
    site: Option<SiteId>,
}

pub fn call(scenario: &Scenario, site: SiteId) -> Call {
    let origin = &scenario.code.site(site).origin;
    let path = source::call_path(&origin.frames);
    let site = path.is_empty().then_some(site);
    let instruction = origin.instruction.clone();
    let column = source::user_frame(&origin.frames).map(|it| it.column);
    Call {
        path,
        column,
        instruction,
        site,
    }
}

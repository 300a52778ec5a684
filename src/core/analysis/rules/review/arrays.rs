//! The words with strong accesses, joined where one site touches several: in the source, an array, a
//! field of its elements or a variable. Each is taken as a whole for a flag or for data.

use crate::analysis::graph::flow::members;
use crate::analysis::graph::scenario::Scenario;
use crate::analysis::graph::search::Along;
use crate::analysis::graph::sharing::{Home, Words};
use crate::analysis::rules::premise::{Premise, PremiseKind};
use crate::code::source;
use crate::model::{Access, Location, Scope, SiteId, Strength};
use fixedbitset::FixedBitSet;
use petgraph::Direction::Outgoing;
use petgraph::unionfind::UnionFind;
use std::cell::OnceCell;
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
    let mut arrays = Vec::new();
    for words in members(joined, &flags) {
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
        let volatile = self
            .accesses()
            .filter(|it| it.1.strength == Strength::Volatile);
        let sites = self.scenario.set_of(volatile.map(|(site, _)| site));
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
        self.ids()
            .filter_map(|site| Some((site, self.scenario.code.access(site)?)))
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
        let accesses = self.scenario.code.accesses();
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
            let mut paths = self.scenario.paths(Outgoing, Along::ProgramOrder);
            let mut unlocks = paths.sites(self.claims());
            unlocks.retain(|&site| self.has(site) && may_unlock(self.scenario, site));
            unlocks
        })
    }

    pub fn is_taken_and_freed(&self) -> bool {
        !self.unlocks().is_empty()
    }

    /// Whether all its accesses were seen, and no party outside the launch can make one.
    pub fn is_recorded(&self) -> bool {
        self.level < Scope::Sys
            && self.words.iter().all(|it| it.is_recorded())
            && self.accesses().any(|(_, access)| access.is_strong())
    }

    pub fn is_in_shared_memory(&self) -> bool {
        self.words.iter().all(|it| it.home == Home::SharedMemory)
    }

    pub fn premise(&self, kind: PremiseKind) -> Premise {
        Premise {
            kind,
            sites: self.ids().collect(),
            guard: Vec::new(),
            allocation: self.words.iter().find_map(|it| it.allocation()).cloned(),
        }
    }
}

/// A write whose result decides no branch.
pub fn may_unlock(scenario: &Scenario, site: SiteId) -> bool {
    scenario
        .code
        .access(site)
        .is_some_and(|it| it.kind.writes() && it.steers.is_empty())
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

//! The accesses to one group of words, by class.

use crate::analysis::graph::scenario::Scenario;
use crate::model::{Access, AccessKind, AtomicOp, Group, Op, SiteGraph, SiteId};

pub struct Users<'a> {
    pub code: &'a SiteGraph,
    /// An index into the scenario's words.
    pub index: usize,
    pub group: &'a Group,
    pub classes: Vec<Class>,
}

pub struct Class {
    /// Without those that are to other arrays. Any one of them may be the one that touched the words.
    pub sites: Vec<SiteId>,
    pub writes: bool,
    /// Plain, or atomic at too narrow a scope.
    pub is_weak: bool,
}

impl<'a> Users<'a> {
    pub fn new(scenario: &'a Scenario<'a>, index: usize, group: &'a Group) -> Self {
        let (code, words) = (scenario.code, &scenario.memory.words[index]);
        let members = || words.classes.iter().map(|&it| &scenario.memory.classes[it]);
        let arrays_of = |site: &SiteId| arrays(code, *site);
        let each = members().map(|sites| sites.iter().map(arrays_of).fold(0, |a, b| a | b));
        // With none in common, two arguments name one array.
        let common = each.reduce(|a, b| a & b).filter(|&it| it != 0);
        let class = |members: &Vec<SiteId>| {
            let mut sites = members.clone();
            sites.retain(|site| common.is_none_or(|it| arrays_of(site) & it != 0));
            let ops = || sites.iter().map(|&site| code.op(site));
            Class {
                writes: ops().filter_map(Op::access).any(|it| it.kind.writes()),
                is_weak: ops().all(|op| !op.is_strong_at(group.level)),
                sites,
            }
        };
        Users {
            code,
            index,
            group,
            classes: members().map(class).collect(),
        }
    }

    pub fn sites(&self, is_chosen: impl Fn(&Class) -> bool) -> Vec<SiteId> {
        let chosen = self.classes.iter().filter(|class| is_chosen(class));
        chosen.flat_map(|class| &class.sites).copied().collect()
    }

    pub fn accesses_of<'s>(&'s self, class: &'s Class) -> impl Iterator<Item = &'a Access> + 's {
        class
            .sites
            .iter()
            .filter_map(|&site| self.code.access(site))
    }

    pub fn accesses(&self) -> impl Iterator<Item = &'a Access> {
        self.classes.iter().flat_map(|it| self.accesses_of(it))
    }

    /// Whether all accesses are strong, and each write replaces the word. An update then takes two steps.
    pub fn is_strong_data(&self) -> bool {
        let only_reads =
            |it: &Access| it.operation == Some(AtomicOp::Add) && it.operands.value == Some(0);
        let replaces =
            |it: &Access| it.kind == AccessKind::Store || it.operation == Some(AtomicOp::Exch);
        self.classes.iter().all(|class| !class.is_weak)
            && self.accesses().any(replaces)
            && (self.accesses()).all(|it| !it.kind.writes() || replaces(it) || only_reads(it))
    }

    /// Whether a value read from the words decides a branch.
    pub fn steers(&self) -> bool {
        self.accesses().any(|it| !it.steers.is_empty())
    }
}

/// A bit for each array that the site may access.
pub fn arrays(code: &SiteGraph, site: SiteId) -> u64 {
    code.access(site)
        .map_or(u64::MAX, |it| it.address_from.arrays())
}

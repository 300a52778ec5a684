//! Which sites touch which words, and how widely those are shared: as recorded, or at worst.
//!
//! Words may look more shared than they were, and sites may seem to touch words that they did not.
//! Never the reverse.

use crate::model::{
    Allocation, Barrier, Facts, Group, MemoryKind, Op, Partner, Scope, SiteGraph, SiteId, Space,
    Strength, WordUse,
};
use std::collections::{BTreeMap, BTreeSet};

/// Words that the same sites touch.
#[derive(Clone)]
pub struct Words<'a> {
    /// The level at which they are shared; block if nothing writes them.
    pub level: Scope,
    /// Indices into [`Memory::classes`], sorted.
    pub classes: Vec<usize>,
    pub is_flag: bool,
    pub home: Home<'a>,
}

impl<'a> Words<'a> {
    pub fn group(&self) -> Option<&'a Group> {
        match self.home {
            Home::Recorded(group) => Some(group),
            _ => None,
        }
    }

    pub fn is_recorded(&self) -> bool {
        self.group().is_some()
    }

    pub fn allocation(&self) -> Option<&'a Allocation> {
        self.group()?.allocation.as_ref()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Home<'a> {
    Recorded(&'a Group),
    /// Global words of which nothing is known.
    Assumed,
    /// Words that a line would touch if it ran.
    NeverTouched,
    SharedMemory,
    /// The state of mbarriers or of the cluster barrier.
    Barrier,
}

#[derive(Clone)]
pub struct Memory<'a> {
    /// The sites of the recording's classes, and then of those made up here.
    pub classes: Vec<Vec<SiteId>>,
    pub words: Vec<Words<'a>>,
    /// Blocks may be in clusters of several.
    pub has_clusters: bool,
    /// The groups are all there is, and no wider than they look.
    pub is_exact: bool,
    /// Some words were recorded as one.
    pub is_coarse: bool,
    /// The level at which a flag's other party may be outside the launch.
    pub outsiders: Option<Scope>,
    /// Such a party may write what the launch reads, or use its device memory.
    pub hears_outsiders: bool,
    /// `None` for a worst case, and where the facts are coarse.
    pub facts: Option<&'a Facts>,
    /// From this level on, a fence's flag may be in the kernel before this one or after it. Below it,
    /// the end of a kernel orders all that a fence would.
    pub boundary: Scope,
    /// Atomics that must hold more widely than their words are handed over.
    pub atomic_at: BTreeMap<SiteId, Scope>,
    /// The other work that this allows for.
    pub partners: Vec<&'a Partner>,
}

/// What another run may share beyond a recorded launch.
#[derive(Default)]
pub struct Variation {
    /// Sites to count in, although no launch reached them by that call path, and the reads of what
    /// they would write.
    pub never_ran: Vec<SiteId>,
    /// Sites, each with a group that it could touch although it did not.
    pub borrowed: Vec<(SiteId, usize)>,
    /// Groups that other data or another schedule could share this widely.
    pub widened: BTreeMap<usize, Scope>,
    /// Other such groups, which no flag could hand over. Only their own atomics need the wider scope.
    pub reductions: BTreeMap<usize, Scope>,
    /// The sites that could bring that about.
    pub undecided: BTreeSet<SiteId>,
    /// What looks like one flag may then be several.
    pub flags_move: bool,
}

impl Variation {
    pub fn is_empty(&self) -> bool {
        self.never_ran.is_empty() && self.borrowed.is_empty() && self.undecided.is_empty()
    }
}

/// The worst that unseen launches may do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct WorstCase {
    pub level: Scope,
    /// `None` if it is not known.
    pub has_clusters: Option<bool>,
    /// Some other kernel may spin on a plain store of this one.
    pub plain_flag_writes: bool,
    /// Other work is known to run beside it.
    pub overlaps: bool,
}

pub fn class_of(code: &SiteGraph, site: SiteId) -> Option<usize> {
    Some(code.access(site)?.class?.0 as usize)
}

/// The classes that ran, or may have.
pub fn classes_seen(code: &SiteGraph, facts: &Facts) -> BTreeSet<usize> {
    let grouped = facts.groups.iter().flat_map(|group| &group.classes);
    let counted = facts
        .executions
        .keys()
        .filter_map(|&site| code.access(site)?.class);
    let classes = grouped.chain(&facts.quiet).copied().chain(counted);
    classes.map(|class| class.0 as usize).collect()
}

/// A recorded word outside this device's own memory through which the kernel may talk to a party that
/// no recording shows. In a kernel with a system fence, a plain access may be meant as such a flag.
pub fn outside_flag<'a>(code: &SiteGraph, facts: &'a Facts, cpu_away: bool) -> Option<&'a Group> {
    let mut outside = facts
        .groups
        .iter()
        .filter(|group| is_outside(group.memory, cpu_away));
    let first = outside.clone().next()?;
    let strong = code.accesses().filter(|it| it.is_strong());
    let strong: BTreeSet<_> = strong.filter_map(|it| it.class).collect();
    let is_strong = |group: &&Group| group.classes.iter().any(|class| strong.contains(class));
    outside
        .find(is_strong)
        .or(runs_a_system_fence(code, facts).then_some(first))
}

/// A kernel that runs a system fence and writes nothing is there for the kernels round it.
fn only_fences(code: &SiteGraph, facts: &Facts) -> bool {
    runs_a_system_fence(code, facts)
        && !code
            .accesses()
            .any(|it| it.class.is_some() && it.kind.writes())
}

pub fn runs_a_system_fence(code: &SiteGraph, facts: &Facts) -> bool {
    let mut ran = facts.executions.keys().map(|&site| code.op(site));
    ran.any(|op| matches!(op, Op::Fence(own) if own.scope == Scope::Sys))
}

/// Whether the launch had a strong access, other than to a reduction.
pub fn has_flag(code: &SiteGraph, facts: &Facts) -> bool {
    let classes = Memory::new(code, false).classes;
    let mut seen = classes_seen(code, facts).into_iter();
    seen.any(|class| WordUse::of(code, &classes[class]).is_flag())
}

pub fn is_outside(memory: MemoryKind, cpu_away: bool) -> bool {
    memory != MemoryKind::Device && !(cpu_away && memory == MemoryKind::Managed)
}

impl<'a> Memory<'a> {
    /// `copies` are the sites with one source line and kind, and `variation` is added to what was seen.
    /// With `cpu_away`, the CPU leaves managed memory alone.
    pub fn recorded(
        code: &SiteGraph,
        facts: &'a Facts,
        copies: &[Vec<SiteId>],
        variation: &Variation,
        cpu_away: bool,
    ) -> Self {
        let is_exposed = outside_flag(code, facts, cpu_away).is_some();
        let mut memory = Memory::new(code, facts.blocks_per_cluster > 1);
        memory.is_exact = !facts.coarse && !is_exposed && !variation.flags_move;
        memory.is_coarse = facts.coarse;
        memory.outsiders = (is_exposed || only_fences(code, facts)).then_some(Scope::Sys);
        let seen = classes_seen(code, facts);
        memory.lend_classes(code, &seen, copies);
        let mut borrowed = vec![Vec::new(); facts.groups.len()];
        (variation.borrowed.iter()).for_each(|&(site, group)| borrowed[group].push(site));
        let first_borrowed = memory.classes.len();
        memory.classes.extend(borrowed);
        let uses: Vec<_> = (memory.classes.iter().map(|sites| WordUse::of(code, sites))).collect();
        // An outsider that is only told things cannot use device memory, but by work that overlaps.
        let overlaps = !facts.partners.is_empty();
        let outside = facts
            .groups
            .iter()
            .filter(|it| is_outside(it.memory, cpu_away));
        let mut outside = outside
            .flat_map(|it| &it.classes)
            .flat_map(|it| &memory.classes[it.0 as usize]);
        let is_read = |&site: &SiteId| code.access(site).is_some_and(|it| it.value_used);
        memory.hears_outsiders = is_exposed
            && (overlaps
                || code.is_format_1
                || !variation.never_ran.is_empty()
                || outside.any(is_read));
        if is_exposed && overlaps {
            memory.boundary = Scope::Gpu;
        }
        memory.facts = Some(facts).filter(|it| !it.coarse);
        let mut grouped = BTreeSet::new();
        for (index, group) in facts.groups.iter().enumerate() {
            let classes = group.classes.iter().map(|class| class.0 as usize);
            let borrowed =
                Some(first_borrowed + index).filter(|&it| !memory.classes[it].is_empty());
            let classes = Vec::from_iter(classes.chain(borrowed));
            let used =
                (classes.iter()).fold(WordUse::default(), |all, &class| all.and(uses[class]));
            grouped.extend(classes.iter().copied());
            let is_outside = is_outside(group.memory, cpu_away);
            let (level, is_flag) = if memory.hears_outsiders || (is_exposed && is_outside) {
                (Scope::Sys, used.strongly || is_outside)
            } else if let Some(&level) = variation.widened.get(&index) {
                (level, used.is_flag())
            } else if used.to_write {
                (group.level, used.is_flag())
            } else {
                (Scope::Block, false)
            };
            memory.words.push(Words {
                level,
                classes,
                is_flag,
                home: Home::Recorded(group),
            });
        }
        for (&group, &level) in &variation.reductions {
            memory.keep_atomic(group, level);
        }
        for &class in seen.difference(&grouped) {
            memory.words.push(Words {
                level: Scope::Block,
                classes: vec![class],
                is_flag: false,
                home: Home::Assumed,
            });
        }
        let quiet = facts.quiet.iter().map(|class| class.0 as usize);
        let ungrouped = seen.difference(&grouped).copied();
        let strays = quiet
            .chain(ungrouped)
            .flat_map(|class| &memory.classes[class]);
        let strays: BTreeSet<_> = strays.copied().collect();
        memory.add_shared_memory(code, memory.has_clusters, |site| strays.contains(&site));
        memory.add_never_touched(code, &variation.never_ran);
        memory
    }

    /// Every global word is shared, and every strong access is to a flag.
    pub fn at_worst(code: &SiteGraph, worst: WorstCase) -> Self {
        let mut memory = Memory::new(code, worst.has_clusters.unwrap_or(true));
        memory.outsiders = Some(worst.level);
        if worst.overlaps {
            memory.boundary = Scope::Gpu;
        }
        let mut flags = code.plain_spins();
        let plain_flag_writes = worst.plain_flag_writes || !flags.is_empty();
        for class in 0..memory.classes.len() {
            let sites = &memory.classes[class];
            if plain_flag_writes {
                flags.extend(sites.iter().filter(|&&site| code.op(site).writes()));
            }
            memory.words.push(Words {
                level: worst.level,
                classes: vec![class],
                is_flag: WordUse::of(code, sites).strongly,
                home: Home::Assumed,
            });
        }
        memory.add(flags, worst.level, true, Home::Assumed);
        let spans_blocks = (worst.has_clusters).unwrap_or_else(|| may_reach_other_blocks(code));
        memory.add_shared_memory(code, spans_blocks, |_| true);
        memory
    }

    pub fn sites<'s>(&'s self, words: &'s Words) -> impl Iterator<Item = SiteId> + 's {
        let classes = words.classes.iter();
        classes.flat_map(|&class| &self.classes[class]).copied()
    }

    /// The atomics on these words must hold at this level.
    pub(super) fn keep_atomic(&mut self, words: usize, level: Scope) {
        for site in Vec::from_iter(self.sites(&self.words[words])) {
            let widest = self.atomic_at.entry(site).or_insert(level);
            *widest = level.max(*widest);
        }
    }

    fn new(code: &SiteGraph, has_clusters: bool) -> Self {
        let mut classes = vec![Vec::new(); code.class_count as usize];
        for site in code.ids() {
            if let Some(class) = class_of(code, site) {
                classes[class].push(site);
            }
        }
        Memory {
            classes,
            words: Vec::new(),
            has_clusters,
            is_exact: false,
            is_coarse: false,
            outsiders: None,
            hears_outsiders: true,
            facts: None,
            boundary: Scope::Sys,
            atomic_at: BTreeMap::new(),
            partners: Vec::new(),
        }
    }

    fn add(&mut self, sites: Vec<SiteId>, level: Scope, is_flag: bool, home: Home<'a>) {
        if !sites.is_empty() {
            self.words.push(Words {
                level,
                classes: vec![self.classes.len()],
                is_flag,
                home,
            });
            self.classes.push(sites);
        }
    }

    /// A copy that did not run, as in the remainder of an unrolled loop, would touch the words that
    /// the other copies of its line did.
    fn lend_classes(&mut self, code: &SiteGraph, seen: &BTreeSet<usize>, copies: &[Vec<SiteId>]) {
        for sites in copies {
            let seen_class =
                |site: SiteId| class_of(code, site).filter(|class| seen.contains(class));
            let lenders: BTreeSet<_> = sites.iter().copied().filter_map(seen_class).collect();
            for &idle in sites.iter().filter(|&&site| seen_class(site).is_none()) {
                for &lender in &lenders {
                    self.classes[lender].push(idle);
                }
            }
        }
    }

    fn add_never_touched(&mut self, code: &SiteGraph, sites: &[SiteId]) {
        let mut by_level: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &site in sites {
            let level = match code.access(site).map(|access| access.strength) {
                Some(Strength::Scoped(own)) => own.scope,
                Some(Strength::Volatile) => Scope::Sys,
                _ => Scope::Gpu,
            };
            let is_flag = WordUse::of(code, &[site]).is_flag();
            by_level.entry((level, is_flag)).or_default().push(site);
        }
        for ((level, is_flag), sites) in by_level {
            self.add(sites, level, is_flag, Home::NeverTouched);
        }
    }

    /// Shared memory is not recorded, so any two of its strong accesses may be to one word.
    fn add_shared_memory(
        &mut self,
        code: &SiteGraph,
        spans_blocks: bool,
        generic_may_be_shared: impl Fn(SiteId) -> bool,
    ) {
        let level = match spans_blocks {
            true => Scope::Cluster,
            false => Scope::Block,
        };
        let mut plain_and_strong = [Vec::new(), Vec::new()];
        let (mut mbarriers, mut cluster_barriers) = (Vec::new(), Vec::new());
        for (id, site) in code.iter() {
            match &site.op {
                Op::Access(access) => {
                    let is_shared = match access.space {
                        Space::Global => false,
                        Space::Shared | Space::ClusterShared => true,
                        Space::Generic => generic_may_be_shared(id),
                    };
                    if is_shared {
                        plain_and_strong[usize::from(site.op.is_strong())].push(id);
                    }
                }
                Op::Barrier(Barrier::Mbarrier { .. }) => mbarriers.push(id),
                Op::Barrier(Barrier::Cluster { .. }) => cluster_barriers.push(id),
                _ => {}
            }
        }
        for sites in plain_and_strong {
            let is_flag = WordUse::of(code, &sites).is_flag();
            self.add(sites, level, is_flag, Home::SharedMemory);
        }
        self.add(mbarriers, level, true, Home::Barrier);
        self.add(cluster_barriers, level, true, Home::Barrier);
    }
}

/// Whether the code could use another block's shared memory, if it were launched in clusters.
fn may_reach_other_blocks(code: &SiteGraph) -> bool {
    code.ops().any(|op| match op {
        Op::Access(access) => matches!(access.space, Space::ClusterShared | Space::Generic),
        Op::Barrier(Barrier::Mbarrier { semantics, .. }) => semantics.scope > Scope::Block,
        Op::Barrier(barrier) => matches!(barrier, Barrier::Cluster { .. }),
        _ => false,
    })
}

//! The flag operations between blocks, each with what it orders in its own round.

use super::cover::{Cover, Walker, seen_level};
use super::users::arrays;
use crate::analysis::graph::scenario::Half;
use crate::code::source;
use crate::model::{Scope, SiteId};
use fixedbitset::FixedBitSet;
use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

/// A kernel with more flag operations gets only the search for paths.
const MOST_ENDS: usize = 512;

/// One end of a hand-off: the copies of a flag write, or of a flag read whose value is used.
pub struct End {
    pub half: Half,
    pub sites: Vec<SiteId>,
    /// Indices into the scenario's words. All flags outside the device have one more in common.
    pub flags: BTreeSet<usize>,
    /// The operations of the rounds before or after.
    other_rounds: Vec<SiteId>,
    pub cover: Cover,
    /// With fences of any scope.
    narrow_cover: OnceCell<Cover>,
}

impl End {
    /// Whether what it reads decides a branch.
    pub fn is_wait(&self, walker: &Walker) -> bool {
        self.sites
            .iter()
            .any(|&site| !walker.scenario.code.steers(site).is_empty())
    }

    /// Whether what it reads directly decides if the other one runs.
    pub fn decides(&self, other: &End, walker: &Walker) -> bool {
        self.sites
            .iter()
            .any(|&site| decides(walker, site, &other.sites))
    }

    pub fn narrow_cover(&self, walker: &Walker) -> &Cover {
        let walk = || walker.cover(self.half, &self.sites, &self.other_rounds, Scope::Block);
        self.narrow_cover.get_or_init(walk)
    }
}

fn decides(walker: &Walker, read: SiteId, sites: &[SiteId]) -> bool {
    let branches = walker.scenario.code.steers(read).iter();
    let mut decided = branches.flat_map(|&it| walker.scenario.flow().decided_by(it));
    decided.any(|&it| {
        walker.spend(1);
        sites.contains(&SiteId(it as u32))
    })
}

/// `None` if there are too many.
pub fn find(walker: &Walker, outside: &FixedBitSet) -> Option<Vec<End>> {
    let (scenario, code) = (walker.scenario, walker.scenario.code);
    let mut flags_at: BTreeMap<SiteId, BTreeSet<usize>> = BTreeMap::new();
    for (index, words) in scenario.memory.words.iter().enumerate() {
        if words.is_flag && seen_level(words) >= walker.level {
            (scenario.memory.sites(words))
                .for_each(|it| _ = flags_at.entry(it).or_default().insert(index));
        }
    }
    for site in outside.ones().map(|site| SiteId(site as u32)) {
        flags_at.entry(site).or_default().insert(usize::MAX);
    }
    let mut ends = Vec::new();
    for half in Half::BOTH {
        let serves = |&site: &SiteId| {
            let is_ignored = code.access(site).is_some_and(|it| !it.value_used);
            half.can_use(code.op(site)) && !(half == Half::Acquire && is_ignored)
        };
        let all = Vec::from_iter(flags_at.keys().copied().filter(serves));
        let mut copies: BTreeMap<_, Vec<SiteId>> = BTreeMap::new();
        for &site in &all {
            let path = source::call_path(&code.site(site).origin.frames);
            let alone = path.is_empty().then_some(site);
            let key = (path, alone, &flags_at[&site]);
            copies.entry(key).or_default().push(site);
        }
        if ends.len() + copies.len() > MOST_ENDS {
            return None;
        }
        for ((.., flags), sites) in copies {
            walker.spend(all.len());
            let is_other_round = |other: &SiteId| {
                let is_same_flag = !flags.is_disjoint(&flags_at[other]);
                // A round of a wait starts with the read that decides whether to wait.
                let starts_round = || {
                    half == Half::Acquire
                        && walker.share_a_loop(sites[0], *other)
                        && decides(walker, *other, &sites)
                };
                (is_same_flag && repeats(walker, half, sites[0], *other)) || starts_round()
            };
            let other_rounds = Vec::from_iter(all.iter().copied().filter(is_other_round));
            ends.push(End {
                half,
                cover: walker.cover(half, &sites, &other_rounds, walker.level),
                narrow_cover: OnceCell::new(),
                flags: flags.clone(),
                other_rounds,
                sites,
            });
        }
    }
    Some(ends)
}

/// Whether another operation on the same flag does the same job for another round: it is on the same
/// line, or in the same loop.
fn repeats(walker: &Walker, half: Half, site: SiteId, other: SiteId) -> bool {
    let code = walker.scenario.code;
    let line = |it| source::user_frame(&code.site(it).origin.frames).map(|at| (&at.file, at.line));

    let is_near =
        (line(site).is_some() && line(site) == line(other)) || walker.share_a_loop(site, other);
    let update = |it| {
        code.access(it)
            .map(|own| (own.kind, own.operation, own.operands))
    };
    let is_alike = match half {
        Half::Release => update(site).is_some() && update(site) == update(other),
        Half::Acquire => !code.steers(other).is_empty(),
    };
    site == other || (is_near && is_alike && arrays(code, site) & arrays(code, other) != 0)
}

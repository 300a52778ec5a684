//! A hand-off covers an access only in its own round, and only if every thread that makes the access is
//! ordered before the flag write, or after the flag read.

use super::cover::{Cover, Walker, seen_level};
use super::links::Lack;
use super::suspect::{Fault, Suspect};
use super::users::{Class, Users, arrays};
use crate::analysis::graph::scenario::{Half, can_serve};
use crate::analysis::graph::sharing::{access, is_strong, is_strong_at};
use crate::code::source;
use crate::model::{AccessKind, Op, RaceKind, Scope, SiteId};
use fixedbitset::FixedBitSet;
use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

/// A kernel with more flag operations gets only the search for paths.
const MOST_ENDS: usize = 512;

/// One end of a hand-off: the copies of a flag write, or of a flag read whose value is used.
pub struct End {
    half: Half,
    pub sites: Vec<SiteId>,
    /// Indices into the scenario's words. All flags outside the device have one more in common.
    pub flags: BTreeSet<usize>,
    /// The operations of the rounds before or after.
    other_rounds: Vec<SiteId>,
    cover: Cover,
    /// With fences of any scope.
    narrow_cover: OnceCell<Cover>,
}

pub struct Handoffs<'a> {
    pub walker: &'a Walker<'a>,
    blocks: u64,
    ends: Vec<End>,
    /// For each flag write: the flag reads that may see it.
    seen_by: Vec<FixedBitSet>,
    /// The same, and those that third parties may pass it on to.
    passed_to: Vec<FixedBitSet>,
}

/// The ends that join two sets of accesses: the flag writes, and the flag reads.
type Joined<'a> = [Vec<&'a End>; 2];

/// Which ends may serve.
pub type Filter<'f> = &'f dyn Fn(&End) -> bool;

impl<'a> Handoffs<'a> {
    pub fn new(walker: &'a Walker<'a>, outside: &FixedBitSet, blocks: u64) -> Option<Self> {
        let ends = ends(walker, outside)?;
        let share_a_flag = |write: &End, read: &End| {
            (write.half, read.half) == (Half::Release, Half::Acquire)
                && !write.flags.is_disjoint(&read.flags)
        };
        let relays = |read: &End, write: &End| {
            (read.half, write.half) == (Half::Acquire, Half::Release)
                && (read.cover.ordered_sites())
                    .inspect(|_| walker.spend(1))
                    .any(|site| write.cover.orders(&[site]))
        };
        let table = |holds: &dyn Fn(&End, &End) -> bool| {
            let row = |from| {
                (0..ends.len())
                    .filter(|&to| holds(from, &ends[to]))
                    .collect()
            };
            let rows = ends.iter().take_while(|_| !walker.is_spent()).map(row);
            Vec::<FixedBitSet>::from_iter(rows)
        };
        let (seen_by, mut passed_to) = (
            table(&share_a_flag),
            table(&|a, b| share_a_flag(a, b) || relays(a, b)),
        );
        (!walker.is_spent()).then_some(())?;
        for third in 0..ends.len() {
            let onward = passed_to[third].clone();
            let rows = passed_to.iter_mut().filter(|row| row.contains(third));
            rows.for_each(|row| row.union_with(&onward));
        }
        Some(Handoffs {
            walker,
            blocks,
            ends,
            seen_by,
            passed_to,
        })
    }

    pub fn suspect(&self, users: &Users) -> Option<Suspect> {
        if users.is_strong_data() {
            return self.narrow_fence(users);
        }
        let writers = users.sites(|class| class.writes);
        let is_reader = |class: &Class| users.accesses_of(class).any(|it| it.value_used);
        // As in `paths`: a weak reader may be in the writer's own block.
        if users.classes.iter().all(|it| it.writes != it.is_weak) {
            let readers = users.sites(|class| class.is_weak);
            if let Some(suspect) = self.unordered(users, &writers, &readers, &readers) {
                return Some(suspect);
            }
        } else {
            let all = users.sites(|_| true);
            let mut weak = users.classes.iter().filter(|it| it.writes && it.is_weak);
            if let Some(suspect) =
                weak.find_map(|it| self.unordered(users, &it.sites, &all, &it.sites))
            {
                return Some(suspect);
            }
        }
        // An order the other way, as by a loop's second barrier, does not excuse readers that wait in vain.
        let readers = users.sites(is_reader);
        let [_, waits] = self.intended(&writers, &readers);
        let is_unserved = users.classes.iter().all(|it| it.is_weak || !is_reader(it))
            && waits.iter().any(|end| self.is_wait(end))
            && !self.orders(users, &writers, &readers, &|_| true);
        is_unserved.then(|| self.explain(users, &writers, &readers))
    }

    fn unordered(
        &self,
        users: &Users,
        writes: &[SiteId],
        rivals: &[SiteId],
        weak: &[SiteId],
    ) -> Option<Suspect> {
        let (code, level) = (users.code, self.walker.level);
        let is_narrow = weak.iter().any(|&site| is_strong(code.site(site)));
        // A narrow atomic cannot be what orders itself.
        let serves = |end: &End| {
            let is_weak = |site: &SiteId| {
                access(code.site(*site)).is_some() && !is_strong_at(code.site(*site), level)
            };
            !is_narrow || !end.sites.iter().any(is_weak)
        };
        // The last user of a flag may reset it.
        let resets = |end: &End| {
            end.half == Half::Acquire && end.flags.contains(&users.index) && end.cover.reaches(weak)
        };
        let is_ordered = writes.is_empty()
            || rivals.is_empty()
            || (!is_narrow && self.ends.iter().any(resets))
            || self.orders(users, writes, rivals, &serves)
            || self.orders(users, rivals, writes, &serves);
        (!is_ordered).then(|| match is_narrow {
            true => Suspect {
                fault: Fault::Lacks(Lack::Scope),
                related: Vec::new(),
                ..self.explain(users, writes, rivals)
            },
            false => self.explain(users, writes, rivals),
        })
    }

    /// Whether hand-offs order one of `first` before one of `second`, for all threads that make them.
    pub fn orders(
        &self,
        users: &Users,
        first: &[SiteId],
        second: &[SiteId],
        serves: Filter,
    ) -> bool {
        let joined = self.ordering(first, second, serves);
        (joined.iter().zip([first, second])).all(|(ends, sites)| self.covers(users, ends, sites))
    }

    fn covers(&self, users: &Users, ends: &[&End], sites: &[SiteId]) -> bool {
        let covers = Vec::from_iter(ends.iter().map(|end| &end.cover));
        sites
            .iter()
            .any(|&site| self.holds_for_all(users, &covers, site))
    }

    /// Whether the covers together hold for every thread that touches the words at this site.
    pub fn holds_for_all(&self, users: &Users, covers: &[&Cover], site: SiteId) -> bool {
        let (threads, selection) = (self.walker.threads, &users.code.selection);
        let covered = covers.iter().fold(0, |all, it| all | it.threads_at(site));
        let Some(access) = access(users.code.site(site)).filter(|_| covered != 0) else {
            return false;
        };
        let is_per_lane = selection.per_lane.binary_search(&site).is_ok();
        // So few words may all be those threads' own, as the edge of a tile is.
        let is_edge = |block| {
            let words = u64::from(access.width.unwrap_or(4).div_ceil(4));
            let most = self
                .blocks
                .saturating_mul(threads.count(covered & block) * words);
            matches!(access.kind, AccessKind::Load | AccessKind::Store)
                && (selection.per_block.binary_search(&site).is_ok() || threads.is_unclear(site))
                && users.group.words <= most
        };
        let is_whole =
            |&block: &u64| threads.running(site) & block & !covered == 0 || is_edge(block);
        access.asynchronous
            || (threads.is_unclear(site) && !is_per_lane)
            || threads.blocks.iter().any(is_whole)
    }

    fn join(&self, links: &[FixedBitSet], is_write: Filter, is_read: Filter) -> Joined<'_> {
        self.walker.spend(self.ends.len());
        let chosen = |half, is_chosen: Filter| -> FixedBitSet {
            let all = self.ends.iter().enumerate();
            (all.filter(|(_, end)| end.half == half && is_chosen(end))
                .map(|it| it.0))
            .collect()
        };
        let (writes, reads) = (
            chosen(Half::Release, is_write),
            chosen(Half::Acquire, is_read),
        );
        let writes = Vec::from_iter(writes.ones().filter(|&it| !links[it].is_disjoint(&reads)));
        let reads =
            (reads.ones()).filter(|&read| writes.iter().any(|&it| links[it].contains(read)));
        [
            writes.iter().map(|&it| &self.ends[it]).collect(),
            reads.map(|it| &self.ends[it]).collect(),
        ]
    }

    /// The hand-offs that order the two for some threads.
    fn ordering(&self, first: &[SiteId], second: &[SiteId], serves: Filter) -> Joined<'_> {
        let [_, mut bare] = self.intended(first, second);
        bare.retain(|wait| self.is_wait(wait) && !wait.cover.orders(second));
        // The last block to arrive may acquire, while the others go on to a wait that does not.
        let is_one_sided = |read: &End| {
            let accesses = read
                .sites
                .iter()
                .filter_map(|&it| access(self.walker.scenario.code.site(it)));
            let decided = || {
                self.walker
                    .scenario
                    .flow()
                    .dependents(accesses.clone().flat_map(|it| it.steers.clone()))
            };
            bare.iter().any(|wait| {
                read.cover.reaches(&wait.sites)
                    && !read.cover.orders(&wait.sites)
                    && decided()[wait.sites[0].index()]
            })
        };
        self.join(
            &self.passed_to,
            &|write| serves(write) && write.cover.orders(first),
            &|read| serves(read) && read.cover.orders(second) && !is_one_sided(read),
        )
    }

    /// The flags that lie between the two, with or without fences.
    fn intended(&self, first: &[SiteId], second: &[SiteId]) -> Joined<'_> {
        self.join(&self.seen_by, &|it| it.cover.reaches(first), &|it| {
            it.cover.reaches(second)
        })
    }

    fn is_wait(&self, end: &End) -> bool {
        end.sites.iter().any(|&site| steers(self.walker, site))
    }

    fn explain(&self, users: &Users, writes: &[SiteId], rivals: &[SiteId]) -> Suspect {
        let fault_of = |[first, second]: [&[SiteId]; 2]| {
            let ordering = self.ordering(first, second, &|_| true);
            if !ordering[0].is_empty() {
                let side = usize::from(self.covers(users, &ordering[0], first));
                return Some((
                    Fault::LeavesOutThreads(Half::BOTH[side]),
                    sites_of(&ordering[side]),
                ));
            }
            let [writes, mut reads] = self.intended(first, second);
            if reads.iter().any(|read| self.is_wait(read)) {
                reads.retain(|read| self.is_wait(read));
            }
            let releases = writes.iter().any(|write| write.cover.orders(first));
            let acquires = reads.iter().any(|read| read.cover.orders(second));
            (!writes.is_empty()).then(|| match (releases, acquires) {
                (true, _) => {
                    reads.retain(|read| !read.cover.orders(second));
                    (Fault::lacking(Half::Acquire), sites_of(&reads))
                }
                (false, true) => (Fault::lacking(Half::Release), sites_of(&writes)),
                (false, false) => (
                    Fault::Lacks(Lack::Both),
                    sites_of(&[writes, reads].concat()),
                ),
            })
        };
        let found = [[writes, rivals], [rivals, writes]]
            .into_iter()
            .find_map(fault_of);
        let (fault, related) = found.unwrap_or((Fault::Lacks(Lack::Flag), Vec::new()));
        Suspect {
            words: users.index,
            sites: [writes, rivals].concat(),
            kind: RaceKind::DataRace,
            fault,
            related,
        }
    }

    /// Volatile data with no fence at all is a matter of style. Too narrow a fence is a mistake.
    fn narrow_fence(&self, users: &Users) -> Option<Suspect> {
        let (walker, code) = (self.walker, users.code);
        let is_narrow = |op: &Op| matches!(op, Op::Fence(own) if own.scope < walker.level);
        (!users.steers()).then_some(())?;
        let sides = [users.sites(|it| it.writes), users.sites(|it| !it.writes)];
        let is_other = |end: &End| !end.flags.contains(&users.index);
        let joined = self.join(
            &self.seen_by,
            &|write| is_other(write) && write.cover.reaches(&sides[0]),
            &|read| is_other(read) && self.is_wait(read) && read.cover.reaches(&sides[1]),
        );
        let related = joined.iter().zip(&sides).find_map(|(ends, sites)| {
            let is_fenced = |end: &End| end.half == ends[0].half && end.cover.orders(sites);
            (!ends.is_empty() && !self.ends.iter().any(is_fenced)).then_some(())?;
            let end = ends
                .iter()
                .find(|end| end.narrow_cover(walker).orders(sites))?;
            let fences = end.narrow_cover(walker).ordered_sites();
            let between = |&fence: &SiteId| match end.half {
                Half::Release => sites.iter().any(|&it| walker.leads(it, fence, [it; 2])),
                Half::Acquire => sites.iter().any(|&it| walker.leads(fence, it, [fence; 2])),
            };
            Some(Vec::from_iter(
                fences
                    .filter(|&it| is_narrow(&code.site(it).op))
                    .filter(between),
            ))
        })?;
        Some(Suspect {
            words: users.index,
            sites: sides.concat(),
            kind: RaceKind::StaleRead,
            fault: Fault::Lacks(Lack::Scope),
            related,
        })
    }
}

impl End {
    fn narrow_cover(&self, walker: &Walker) -> &Cover {
        let walk = || walker.cover(self.half, &self.sites, &self.other_rounds, Scope::Block);
        self.narrow_cover.get_or_init(walk)
    }
}

fn sites_of(ends: &[&End]) -> Vec<SiteId> {
    ends.iter().flat_map(|end| &end.sites).copied().collect()
}

fn steers(walker: &Walker, site: SiteId) -> bool {
    access(walker.scenario.code.site(site)).is_some_and(|it| !it.steers.is_empty())
}

fn ends(walker: &Walker, outside: &FixedBitSet) -> Option<Vec<End>> {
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
            let is_ignored = access(code.site(site)).is_some_and(|it| !it.value_used);
            can_serve(half, code.site(site)) && !(half == Half::Acquire && is_ignored)
        };
        let all = Vec::from_iter(flags_at.keys().copied().filter(serves));
        let mut copies: BTreeMap<_, Vec<SiteId>> = BTreeMap::new();
        for &site in &all {
            let path = source::call_path(&code.site(site).origin.frames);
            let alone = path.is_empty().then_some(site);
            copies
                .entry((path, alone, &flags_at[&site]))
                .or_default()
                .push(site);
        }
        (ends.len() + copies.len() <= MOST_ENDS).then_some(())?;
        for ((.., flags), sites) in copies {
            walker.spend(all.len());
            let is_other_round = |other: &SiteId| {
                !flags.is_disjoint(&flags_at[other]) && repeats(walker, half, sites[0], *other)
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
    let own_loop = walker.loops[site.index()];
    let is_near = (line(site).is_some() && line(site) == line(other))
        || (own_loop.is_some() && own_loop == walker.loops[other.index()]);
    let update = |it| access(code.site(it)).map(|own| (own.kind, own.operation, own.operands));
    let is_alike = match half {
        Half::Release => update(site).is_some() && update(site) == update(other),
        Half::Acquire => steers(walker, other),
    };
    site == other || (is_near && is_alike && arrays(code, site) & arrays(code, other) != 0)
}

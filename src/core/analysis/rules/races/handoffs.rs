//! A hand-off covers an access only in its own round, and only if every thread that makes the access is
//! ordered before the flag write, or after the flag read.

use super::cover::{Cover, Walker};
use super::ends::{self, End};
use super::links::Lack;
use super::suspect::{Fault, Suspect};
use super::users::{Class, Users};
use crate::analysis::graph::scenario::Half;
use crate::model::{AccessKind, Op, RaceKind, SiteId};
use fixedbitset::FixedBitSet;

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
        let ends = ends::find(walker, outside)?;
        let share_a_flag = |write: &End, read: &End| {
            (write.half, read.half) == (Half::Release, Half::Acquire)
                && !write.flags.is_disjoint(&read.flags)
        };
        // Between `sc` fences, a third party needs only one half.
        let relays = |read: &End, write: &End| {
            (read.half, write.half) == (Half::Acquire, Half::Release)
                && (read.cover.orders(&write.sites) || write.cover.orders(&read.sites))
        };
        let table = |holds: &dyn Fn(&End, &End) -> bool| {
            let row = |from| {
                (0..ends.len())
                    .filter(|&to| holds(from, &ends[to]))
                    .collect()
            };
            Vec::<FixedBitSet>::from_iter(ends.iter().map(row))
        };
        let (seen_by, mut passed_to) = (
            table(&share_a_flag),
            table(&|a, b| share_a_flag(a, b) || relays(a, b)),
        );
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
        let unordered = if users.classes.iter().all(|it| it.writes != it.is_weak) {
            let readers = users.sites(|class| class.is_weak);
            self.unordered(users, &writers, &readers, &readers)
        } else {
            let all = users.sites(|_| true);
            let mut weak = users.classes.iter().filter(|it| it.writes && it.is_weak);
            weak.find_map(|it| self.unordered(users, &it.sites, &all, &it.sites))
        };
        if unordered.is_some() {
            return unordered;
        }
        // An order the other way, as by a loop's second barrier, does not excuse readers that wait in vain.
        let readers = users.sites(is_reader);
        let [_, waits] = self.intended(&writers, &readers);
        let is_unserved = users.classes.iter().all(|it| it.is_weak || !is_reader(it))
            && waits.iter().any(|end| end.is_wait(self.walker))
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
        let repeats = |site: SiteId| weak.len() > 1 || self.walker.share_a_loop(site, site);
        let is_narrow = weak
            .iter()
            .any(|&site| code.op(site).is_strong() && repeats(site));
        let is_weak = |&it: &SiteId| code.access(it).is_some() && !code.op(it).is_strong_at(level);
        // A narrow atomic cannot order its own rounds.
        let serves = |end: &End| !is_narrow || !end.sites.iter().any(is_weak);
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
        let Some(access) = users.code.access(site).filter(|_| covered != 0) else {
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
            let is_chosen = |&it: &usize| self.ends[it].half == half && is_chosen(&self.ends[it]);
            (0..self.ends.len()).filter(is_chosen).collect()
        };
        let writes = chosen(Half::Release, is_write);
        let reads = chosen(Half::Acquire, is_read);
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
        bare.retain(|wait| wait.is_wait(self.walker) && !wait.cover.orders(second));
        // The last block to arrive may acquire, while the others go on to a wait that does not.
        let is_one_sided = |read: &End| {
            bare.iter()
                .any(|wait| read.decides(wait, self.walker) && !read.cover.orders(&wait.sites))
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

    fn explain(&self, users: &Users, writes: &[SiteId], rivals: &[SiteId]) -> Suspect {
        let fault_of = |[first, second]: [&[SiteId]; 2]| {
            let ordering = self.ordering(first, second, &|_| true);
            if !ordering[0].is_empty() {
                let side = usize::from(self.covers(users, &ordering[0], first));
                let fault = Fault::LeavesOutThreads(Half::BOTH[side]);
                return Some((fault, sites_of(&ordering[side])));
            }
            let [writes, mut reads] = self.intended(first, second);
            if reads.iter().any(|read| read.is_wait(self.walker)) {
                reads.retain(|read| read.is_wait(self.walker));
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
        let found = fault_of([writes, rivals]).or_else(|| fault_of([rivals, writes]));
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
        if users.steers() {
            return None;
        }
        let sides = [users.sites(|it| it.writes), users.sites(|it| !it.writes)];
        let is_other = |end: &End| !end.flags.contains(&users.index);
        let joined = self.join(
            &self.seen_by,
            &|write| is_other(write) && write.cover.reaches(&sides[0]),
            &|read| is_other(read) && read.is_wait(self.walker) && read.cover.reaches(&sides[1]),
        );
        let related = joined.iter().zip(&sides).find_map(|(ends, sites)| {
            let is_fenced = |end: &End| end.half == ends[0].half && end.cover.orders(sites);
            if ends.is_empty() || self.ends.iter().any(is_fenced) {
                return None;
            }
            let end = ends
                .iter()
                .find(|end| end.narrow_cover(walker).orders(sites))?;
            let fences = end.narrow_cover(walker).ordered_sites();
            let between = |&fence: &SiteId| match end.half {
                Half::Release => sites.iter().any(|&it| walker.leads(it, fence, &[])),
                Half::Acquire => sites.iter().any(|&it| walker.leads(fence, it, &[])),
            };
            let narrow = fences.filter(|&it| is_narrow(code.op(it)));
            Some(Vec::from_iter(narrow.filter(between)))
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

fn sites_of(ends: &[&End]) -> Vec<SiteId> {
    ends.iter().flat_map(|end| &end.sites).copied().collect()
}

//! The words through which a launch or a copy could talk to other work while both run.
//!
//! Data can pass between them only after a word that one accesses strongly, and that the other accesses
//! strongly, copies, fills or waits for. A span may hold words that were not touched, and never lacks one.

use crate::model::{
    Access, AccessKind, ClassId, Group, Link, MemoryKind, Op, Order, SiteGraph, SiteId, Strength,
    WordUse,
};
use crate::reachability::reachable;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};

/// Of one class. Further ones are joined across the narrowest gaps.
const MOST_SPANS: usize = 32;
/// Past this many, classes that did not run are taken to reach every allocation.
const MOST_IDLE: usize = 256;
/// More words than this that only reductions touch are taken for sums, unless the kernel has a fence.
const MOST_SIGNAL_WORDS: u64 = 8;

#[derive(Clone, Copy, Default)]
struct ClassUse {
    used: WordUse,
    /// It reads in a loop, and the value decides a branch.
    spins: bool,
    /// The same of a plain load in a loop with a fence, as older code waits.
    spins_plainly: bool,
    /// Loaded data or a flag decides its address.
    moves: bool,
    /// It stands for a signal with no address, such as `launch_dependents`.
    is_signal: bool,
}

/// What a kernel's code says of its classes.
pub struct StrongCode {
    classes: Vec<ClassUse>,
    has_fence: bool,
    /// It has a fence, or an access that acquires or releases.
    orders: bool,
    /// The graph shows all that it does.
    pub is_understood: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Span {
    /// `None` for a copy.
    class: Option<ClassId>,
    /// By all classes that touch it.
    used: WordUse,
    bytes: Range<u64>,
    /// From the start of the first that it lies in to that of the last.
    allocations: RangeInclusive<u64>,
    moves: bool,
}

/// A strong class that did not run, though it may with other data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Idle {
    class: ClassId,
    used: WordUse,
    /// The start of one that it could reach. `None` for all.
    allocation: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StrongWords {
    spans: Vec<Span>,
    idle: BTreeSet<Idle>,
    /// Classes whose words the launch only writes or only reads, as if the other side were elsewhere.
    pub one_sided: BTreeSet<ClassId>,
    pub spins: BTreeSet<ClassId>,
    /// The spins that nothing in the launch can end.
    pub waits_for_others: BTreeSet<ClassId>,
    /// Some are in memory that the CPU or another device can reach.
    pub reaches_outside: bool,
    /// The launch may have accessed further words strongly.
    pub is_partial: bool,
}

fn with_class(op: &Op) -> Option<(&Access, usize)> {
    let access = op.access()?;
    Some((access, access.class?.0 as usize))
}

impl ClassUse {
    fn may_be_flag(&self) -> bool {
        self.used.strongly || self.spins_plainly
    }
}

impl StrongCode {
    pub fn of(graph: &SiteGraph) -> StrongCode {
        let mut classes = vec![ClassUse::default(); graph.class_count as usize];
        for (op, class) in graph.ops().filter_map(with_class) {
            let own = &mut classes[class];
            own.used = own.used.and(WordUse::by(op));
            own.is_signal |= op.strength == Strength::Volatile && op.width.is_none();
            own.moves |= op.address_from.is_looked_up();
        }
        let at = |site| with_class(graph.op(site));
        for (access, class) in graph.loops().flatten().filter_map(at) {
            classes[class].spins |=
                access.is_strong() && access.kind.reads() && !access.steers.is_empty();
        }
        for (_, class) in graph.plain_spins().into_iter().filter_map(at) {
            classes[class].spins_plainly = true;
        }
        StrongCode {
            classes,
            has_fence: graph.ops().any(Op::is_fence),
            orders: graph
                .ops()
                .filter_map(Op::semantics)
                .any(|it| it.order != Order::Relaxed),
            is_understood: graph.is_understood(),
        }
    }

    /// Whether it may wait for others.
    pub fn may_spin(&self) -> bool {
        self.classes.iter().any(|it| it.spins)
    }

    /// The classes that could be flags to other work.
    pub fn flag_classes(&self) -> BTreeSet<ClassId> {
        self.classes_where(|it| it.used.strongly).collect()
    }

    /// False if no launch of it can use a flag.
    pub fn may_use_flags(&self) -> bool {
        !self.is_understood || self.classes.iter().any(ClassUse::may_be_flag)
    }

    fn classes_where(&self, test: impl Fn(&ClassUse) -> bool) -> impl Iterator<Item = ClassId> {
        let classes = (0..).map(ClassId).zip(&self.classes);
        classes
            .filter(move |(_, it)| test(it))
            .map(|(class, _)| class)
    }

    fn class(&self, class: ClassId) -> ClassUse {
        self.classes[class.0 as usize]
    }

    /// Of one launch. Each group lies in one allocation, and comes with its end. `reachable` has the
    /// starts of the allocations that its strong accesses could reach, if those are known.
    pub fn words<'a>(
        &self,
        groups: impl IntoIterator<Item = (&'a Group, u64)>,
        unseen: &BTreeSet<ClassId>,
        blocks: u64,
        reachable: Option<&[u64]>,
    ) -> StrongWords {
        let mut words = StrongWords {
            is_partial: !self.is_understood
                || unseen.iter().any(|&it| self.class(it).used.strongly),
            ..StrongWords::default()
        };
        // For each class that ran: how its words are used, how other classes use them, and their number.
        let mut ran = BTreeMap::<ClassId, (WordUse, bool, u64)>::new();
        for (group, end) in groups {
            let uses = || group.classes.iter().map(|&it| (it, self.class(it)));
            let used = uses().fold(WordUse::default(), |all, (_, it)| all.and(it.used));
            for (class, own) in uses().filter(|(_, it)| it.may_be_flag()) {
                let (all, is_written_by_other, count) = ran.entry(class).or_default();
                (*all, *count) = (all.and(used), count.saturating_add(group.words));
                *is_written_by_other |=
                    uses().any(|(other, it)| other != class && it.used.to_write);
                if own.used.strongly {
                    words.reaches_outside |= group.memory != MemoryKind::Device;
                    let base = group.allocation.as_ref().map_or(0, |it| it.base.0);
                    words.spans.push(Span {
                        class: Some(class),
                        used,
                        bytes: group.address.0..end,
                        allocations: base..=base,
                        moves: own.moves,
                    });
                }
            }
        }
        let reachable = reachable.map_or(vec![None], |it| it.iter().copied().map(Some).collect());
        for class in self.classes_where(|it| it.used.strongly && !it.is_signal) {
            let allocations = reachable.iter().filter(|_| !ran.contains_key(&class));
            words.idle.extend(allocations.map(|&allocation| Idle {
                class,
                used: self.class(class).used,
                allocation,
            }));
        }
        for (class, (used, is_written_by_other, count)) in ran {
            let own = self.class(class);
            let may_signal = used.is_flag() || self.has_fence || count <= MOST_SIGNAL_WORDS;
            let is_one_sided = own.used.strongly && used.to_write != used.to_read && may_signal;
            // Without a fence, a loop round a lone atomic is a retry.
            let is_wait = (own.spins && (!own.used.to_write || self.orders))
                || (own.spins_plainly && count <= blocks);
            words.one_sided.extend(is_one_sided.then_some(class));
            words.spins.extend(own.spins.then_some(class));
            (words.waits_for_others).extend((is_wait && !is_written_by_other).then_some(class));
        }
        words.compacted(MOST_SPANS)
    }
}

/// The classes of each `launch_dependents` that follows a fence of gpu scope or wider. That fence releases to
/// the start of a dependent launch, which then need not wait.
pub fn fenced_triggers(graph: &SiteGraph) -> BTreeSet<ClassId> {
    let fences = graph.those(Op::is_gpu_fence).map(SiteId::index);
    let after = reachable(&graph.successors(), fences, |_, _| true);
    let is_trigger = |it: &&Access| {
        (it.kind, it.strength, it.width) == (AccessKind::Store, Strength::Volatile, None)
    };
    let accesses = after.ones().filter_map(|it| graph.sites[it].op.access());
    accesses
        .filter(is_trigger)
        .filter_map(|it| it.class)
        .collect()
}

impl Span {
    fn is_only_read(&self) -> bool {
        self.used.to_read && !self.used.to_write
    }

    /// Whether another run could lead these two launches' accesses to one word.
    fn may_meet(&self, other: &Span) -> bool {
        self.class.and(other.class).is_some()
            && self.allocations.start() <= other.allocations.end()
            && other.allocations.start() <= self.allocations.end()
            && (self.moves || other.moves || self.is_only_read() || other.is_only_read())
    }

    fn may_be_met_by(&self, idle: &Idle) -> bool {
        self.class.is_some()
            && self.used.and(idle.used).to_write
            && (idle.allocation).is_none_or(|it| self.allocations.contains(&it))
    }
}

impl StrongWords {
    /// Of a copy, a fill or a stream memory operation: ranges of bytes, each with whether it is written.
    pub fn of_transfer(ranges: impl IntoIterator<Item = (Range<u64>, bool)>) -> StrongWords {
        let span = |(bytes, to_write)| Span {
            class: None,
            used: WordUse::by_transfer(to_write),
            bytes,
            allocations: 0..=0,
            moves: false,
        };
        let mut words = StrongWords::default();
        let ranges = ranges.into_iter().filter(|(bytes, _)| !bytes.is_empty());
        words.spans.extend(ranges.map(span));
        words.compacted(MOST_SPANS)
    }

    /// Of work that may have accessed any word strongly.
    pub fn unknown() -> StrongWords {
        StrongWords {
            is_partial: true,
            ..StrongWords::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty() && self.idle.is_empty()
    }

    /// Whether the other side of one of its flags seems to be elsewhere.
    pub fn looks_outwards(&self) -> bool {
        !self.one_sided.is_empty() || !self.waits_for_others.is_empty()
    }

    /// Of several launches of one kernel, or several copies.
    pub fn union<'a>(parts: impl IntoIterator<Item = &'a StrongWords>) -> StrongWords {
        let mut all = StrongWords::default();
        for part in parts {
            all.spans.extend_from_slice(&part.spans);
            all.idle.extend(&part.idle);
            all.one_sided.extend(&part.one_sided);
            all.spins.extend(&part.spins);
            all.waits_for_others.extend(&part.waits_for_others);
            all.reaches_outside |= part.reaches_outside;
            all.is_partial |= part.is_partial;
        }
        all.compacted(MOST_SPANS)
    }

    /// With one span for each use of each class. Recorders differ in where they leave gaps.
    pub fn outline(&self) -> StrongWords {
        self.clone().compacted(1)
    }

    fn compacted(mut self, most_spans: usize) -> StrongWords {
        if self.idle.len() > MOST_IDLE {
            let anywhere = |it: &Idle| Idle {
                allocation: None,
                ..*it
            };
            self.idle = self.idle.iter().map(anywhere).collect();
        }
        let mut spans = std::mem::take(&mut self.spans);
        spans.sort_by_key(|it| (it.class, it.used, it.bytes.start));
        for alike in spans.chunk_by(|a, b| (a.class, a.used) == (b.class, b.used)) {
            let gap = |pair: &[Span]| pair[1].bytes.start.saturating_sub(pair[0].bytes.end);
            let mut gaps = Vec::from_iter(alike.windows(2).map(gap));
            gaps.sort_unstable_by(|a, b| b.cmp(a));
            let widest_closed = gaps.get(most_spans - 1).copied().unwrap_or(0);
            let first = self.spans.len();
            for span in alike {
                match self.spans[first..].last_mut() {
                    Some(last)
                        if span.bytes.start.saturating_sub(last.bytes.end) <= widest_closed =>
                    {
                        last.bytes.end = last.bytes.end.max(span.bytes.end);
                        let [own, next] = [&last.allocations, &span.allocations];
                        last.allocations =
                            *own.start().min(next.start())..=*own.end().max(next.end());
                    }
                    _ => self.spans.push(span.clone()),
                }
            }
        }
        self
    }

    /// This launch's classes that are linked to the other work, each with how.
    pub fn links_to(&self, other: &StrongWords) -> BTreeSet<(Link, Option<ClassId>)> {
        let mut links = BTreeSet::new();
        for own in &self.spans {
            for theirs in &other.spans {
                let both = own.used.and(theirs.used);
                let link = match own.bytes.start < theirs.bytes.end
                    && theirs.bytes.start < own.bytes.end
                {
                    _ if !both.to_write => continue,
                    true if both.is_flag() => Link::Flags,
                    true => Link::Reductions,
                    false if own.may_meet(theirs) => Link::OtherData,
                    false => continue,
                };
                links.insert((link, own.class));
            }
        }
        for span in &self.spans {
            if other.idle.iter().any(|idle| span.may_be_met_by(idle)) {
                links.insert((Link::OtherData, span.class));
            }
        }
        for idle in &self.idle {
            if other.spans.iter().any(|span| span.may_be_met_by(idle)) {
                links.insert((Link::OtherData, Some(idle.class)));
            }
        }
        links
    }
}

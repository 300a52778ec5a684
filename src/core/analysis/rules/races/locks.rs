//! Spin locks, and what goes wrong with them. Blocks take a lock in any order, so each critical section
//! needs its own acquire and its own release, even for volatile data.

use super::cover::{Cover, Walker};
use super::ends::End;
use super::handoffs::Handoffs;
use super::suspect::{Fault, Suspect};
use super::users::{Class, Users};
use crate::analysis::graph::scenario::Half;
use crate::analysis::graph::sharing::Home;
use crate::model::{Access, AccessKind, AtomicOp, RaceKind, SiteId};
use std::collections::BTreeMap;

struct Lock {
    /// Indices into the scenario's words.
    words: Vec<usize>,
    /// The sites that free it, and those that take it.
    operations: [Vec<SiteId>; 2],
    /// From each of those, into the critical section.
    covers: [Cover; 2],
    /// The same without other threads, whose barriers may seem to lead anywhere.
    own_covers: [Cover; 2],
    /// A value read under the lock decides a branch, so a thread may learn who held it before.
    tells_order: bool,
}

impl Lock {
    fn holds(&self, class: &Class) -> bool {
        (class.sites.iter()).all(|&site| self.own_covers.iter().all(|it| it.reaches(&[site])))
    }

    fn may_hold(&self, class: &Class) -> bool {
        self.covers.iter().any(|it| it.reaches(&class.sites))
    }

    fn has(&self, end: &End) -> bool {
        self.words.iter().any(|it| end.flags.contains(it))
    }
}

pub struct Locks<'a> {
    handoffs: &'a Handoffs<'a>,
    all: Vec<Lock>,
}

impl<'a> Locks<'a> {
    pub fn new(handoffs: &'a Handoffs<'a>) -> Self {
        let (walker, scenario) = (handoffs.walker, handoffs.walker.scenario);
        let mut found: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (index, words) in scenario.memory.words.iter().enumerate() {
            if let Home::Recorded(group) = words.home
                && group.level >= walker.level
                && let Some(operations) = recognise(walker, &Users::new(scenario, index, group))
            {
                found.entry(operations).or_default().push(index);
            }
        }
        let lock = |(operations, words): ([Vec<SiteId>; 2], _)| {
            let both = operations.concat();
            let covers =
                [0, 1].map(|it| walker.cover(Half::BOTH[it], &operations[it], &both, walker.level));
            walker.spend(scenario.code.sites.len());
            let tells_order = scenario.code.ids().any(|it| {
                !scenario.code.steers(it).is_empty()
                    && covers[0].reaches(&[it])
                    && !both.contains(&it)
            });
            Lock {
                own_covers: [0, 1]
                    .map(|it| walker.own_cover(Half::BOTH[it], &operations[it], &both)),
                words,
                operations,
                covers,
                tells_order,
            }
        };
        let found = found.into_iter().take_while(|_| !walker.is_spent());
        let all = found.map(lock).collect();
        Locks { handoffs, all }
    }

    pub fn suspect(&self, users: &Users) -> Option<Suspect> {
        self.handoffs.walker.spend(self.all.len());
        if let Some(lock) = self.all.iter().find(|it| it.words.contains(&users.index)) {
            return self.weak_operation(lock, users);
        }
        let is_strong = users.is_strong_data();
        if !is_strong && !users.classes.iter().any(|class| class.is_weak) {
            return None;
        }
        let is_held = |class: &Class| self.holds(class);
        let held = Some(users.sites(is_held)).filter(|it| !it.is_empty())?;
        let unfenced = || users.classes.iter().find_map(|it| self.unfenced(users, it));
        let unfenced = self.guard(users, &held).then(unfenced).flatten();
        let (fault, related) = unfenced.or_else(|| self.write_outside(users, &held))?;
        Some(Suspect {
            words: users.index,
            sites: users.sites(|class| class.writes || is_held(class)),
            kind: match is_strong {
                true => RaceKind::LostUpdate,
                false => RaceKind::DataRace,
            },
            fault,
            related,
        })
    }

    fn holds(&self, class: &Class) -> bool {
        self.all.iter().any(|lock| lock.holds(class))
    }

    /// Whether it is the locks' job to order the accesses that they hold.
    fn guard(&self, users: &Users, held: &[SiteId]) -> bool {
        let walker = self.handoffs.walker;
        // The writer may be the words' only block, if accesses outside explain why they are shared.
        let is_own = |class: &Class| {
            users
                .accesses_of(class)
                .all(|it| it.address_from.follows_block)
                && !users.classes.iter().all(|it| self.holds(it))
        };
        // A block may hold a lock for long, and hand data over in other ways meanwhile.
        let is_other =
            |end: &End| !end.flags.contains(&users.index) && !self.all.iter().any(|it| it.has(end));
        let operations = Vec::from_iter(self.all.iter().flat_map(|it| it.operations.concat()));
        let is_awaited = |&site: &SiteId| {
            let mut branches = users.code.steers(site).iter();
            branches.any(|&branch| walker.leads(branch, site, &operations))
        };
        (users.classes.iter()).any(|it| it.writes && self.holds(it) && !is_own(it))
            && !(users.is_strong_data() && held.iter().any(is_awaited))
            && !self.handoffs.orders(users, held, held, &is_other)
    }

    /// Other blocks try the lock at any time, so that the lock cannot order its own accesses.
    fn weak_operation(&self, lock: &Lock, users: &Users) -> Option<Suspect> {
        let own = lock.operations.concat();
        let is_own = |class: &Class| class.sites.iter().any(|site| own.contains(site));
        let mut writers = users.classes.iter().filter(|class| class.writes);
        if !writers.all(is_own) {
            return None;
        }
        let is_other = |end: &End| !lock.has(end);
        let orders = |first, second| self.handoffs.orders(users, first, second, &is_other);
        let mut weak = users.classes.iter().filter(|it| it.is_weak && is_own(it));
        let races = weak.any(|it| !orders(&it.sites, &own) && !orders(&own, &it.sites));
        races.then(|| Suspect {
            words: users.index,
            sites: own.clone(),
            kind: RaceKind::DataRace,
            fault: Fault::WeakLock,
            related: Vec::new(),
        })
    }

    /// What a class lacks, if each lock that holds it lacks something.
    fn unfenced(&self, users: &Users, class: &Class) -> Option<(Fault, Vec<SiteId>)> {
        let fault = |lock: &Lock| {
            // A volatile load that the unlock overtakes loses no update of its own.
            let first = usize::from(!class.writes && !class.is_weak);
            (first..2).find_map(|side| {
                let (cover, half) = (&lock.covers[side], Half::BOTH[side]);
                let is_covered =
                    |&site: &SiteId| self.handoffs.holds_for_all(users, &[cover], site);
                let fault = match cover.orders(&class.sites) {
                    true => Fault::LeavesOutThreads(half),
                    false => Fault::lacking(half),
                };
                (!class.sites.iter().any(is_covered))
                    .then(|| (fault, lock.operations[side].clone()))
            })
        };
        let faults = self.all.iter().filter(|lock| lock.holds(class)).map(fault);
        faults.collect::<Option<Vec<_>>>()?.pop()
    }

    /// A lock hands over what is written outside it only if the next holder can tell whose turn it was.
    fn write_outside(&self, users: &Users, held: &[SiteId]) -> Option<(Fault, Vec<SiteId>)> {
        // A strong word that is tested may be a flag with a protocol of its own.
        if users.is_strong_data() && users.steers() {
            return None;
        }
        let is_looked_up = users.accesses().any(|it| it.address_from.is_looked_up());
        let serves = |end: &End| {
            let tells_order = || self.all.iter().all(|it| it.tells_order || !it.has(end));
            !end.flags.contains(&users.index) && (is_looked_up || tells_order())
        };
        let orders = |first, second| self.handoffs.orders(users, first, second, &serves);
        let mut writers = users.classes.iter().filter(|class| class.writes);
        let is_outside = writers.any(|class| {
            !self.all.iter().any(|lock| lock.may_hold(class))
                && (class.is_weak || users.is_strong_data())
                && !orders(&class.sites, held)
                && !orders(held, &class.sites)
        });
        is_outside.then_some((Fault::OutsideLock, Vec::new()))
    }
}

/// The sites that free a lock on these words, and those that take it.
fn recognise(walker: &Walker, users: &Users) -> Option<[Vec<SiteId>; 2]> {
    let sites = users.sites(|class| class.writes);
    let accesses = || {
        sites
            .iter()
            .filter_map(|&it| Some((it, users.code.access(it)?)))
    };
    let retries = |site, own: &Access| own.steers.iter().any(|&it| walker.share_a_loop(site, it));
    let (_, take) = accesses().find(|&(site, own)| retries(site, own) && can_take(own))?;
    // The compiler may put the first try ahead of the loop.
    let is_take = |own: &Access| {
        (own.operation, own.operands) == (take.operation, take.operands) && !own.steers.is_empty()
    };
    let takes = Vec::from_iter(accesses().filter(|it| is_take(it.1)).map(|it| it.0));
    let follows = |site| takes.iter().any(|&it| walker.leads(it, site, &[]));
    let frees_by = |frees: &dyn Fn(&Access) -> bool| {
        let found = accesses().filter(|&(site, own)| !is_take(own) && frees(own) && follows(site));
        Some(Vec::from_iter(found.map(|it| it.0))).filter(|it| !it.is_empty())
    };
    // The value of a plain store is not known.
    let frees =
        frees_by(&|own| restores(own, take)).or_else(|| frees_by(&|own| !own.is_strong()))?;
    Some([frees, takes])
}

fn can_take(access: &Access) -> bool {
    match access.operation {
        Some(AtomicOp::Cas) => access.operands.expected.is_some(),
        Some(AtomicOp::Exch) => access.operands.value.is_some(),
        _ => false,
    }
}

/// Whether the write leaves the constant with which `take` succeeds.
fn restores(write: &Access, take: &Access) -> bool {
    let value = write.operands.value;
    let sets = write.kind == AccessKind::Store
        || matches!(write.operation, Some(AtomicOp::Exch | AtomicOp::Cas))
        || (write.operation, value) == (Some(AtomicOp::And), Some(0));
    let is_free = match take.operands.expected {
        Some(_) => value == take.operands.expected,
        None => value.is_some() && value != take.operands.value,
    };
    sets && is_free
}

//! Which flags follow a protocol, under which release and acquire give all that `sc` would.
//! `docs/rules.md` says why, under "Protocols".
//!
//! All is asked of the program as it was written. Advice keeps the releases and acquires that it finds.

use super::fenced::Fenced;
use crate::analysis::Condition::{self, *};
use crate::analysis::graph::flags::{Flag, Flags};
use crate::analysis::graph::flow::Edge;
use crate::analysis::graph::scenario::{Half, Scenario};
use crate::analysis::graph::search::Visit;
use crate::analysis::graph::sharing::{Home, access, class_of, is_strong_at};
use crate::model::{
    Access, AccessKind, AtomicOp, ClassId, Earlier, Op, Overwrote, Relation, Scope, Shape, SiteId,
    Until,
};
use petgraph::Direction;
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// Taken by a spin, freed by its holder, and touched by nothing else.
    Lock,
    /// Awaited by spins, which any later write would end too.
    Growing,
    /// Starts at zero, and one thread writes it. What a spin reads may matter, but is on no cycle.
    Status,
    /// Only atomics, each of which releases and acquires. Each one observes all before it.
    Updates,
    /// Only gives the numbers that a ticket lock's holders wait for.
    Tickets,
    /// No flag: a lock or a status orders all its accesses.
    Data,
}

pub struct Recognizer<'s> {
    pub scenario: &'s Scenario<'s>,
    pub flags: &'s Flags<'s>,
    /// See `Exits` in the safe rules.
    pub exit_reveals_a_read: bool,
}

type Accesses<'s> = Vec<(SiteId, &'s Access)>;

impl<'s> Recognizer<'s> {
    /// For each flag. `None` for one that follows no protocol.
    pub fn protocols(&self) -> Vec<Option<Protocol>> {
        let flags = &self.flags.list;
        let has_one_writer =
            Vec::from_iter(flags.iter().map(|it| self.has_one_writer(it).is_some()));
        let found = flags
            .iter()
            .zip(&has_one_writer)
            .map(|(flag, &has_one_writer)| {
                let accesses = self.accesses(flag)?;
                // A plain access may be a race that went unseen.
                let is_alone = flag.plain.is_empty();
                if is_alone && self.is_lock(&accesses) {
                    Some(Protocol::Lock)
                } else if is_alone && self.is_growing(&accesses, has_one_writer) {
                    Some(Protocol::Growing)
                } else if has_one_writer {
                    Some(Protocol::Status)
                } else {
                    self.are_updates(flag, &accesses)
                        .then_some(Protocol::Updates)
                }
            });
        let mut found = Vec::from_iter(found);
        for (number, flag) in flags.iter().enumerate() {
            let accesses = self
                .accesses(flag)
                .filter(|_| flag.is_recorded() && flag.plain.is_empty());
            let Some(accesses) = accesses else { continue };
            if self.is_under_a_lock(&accesses, &found)
                || self.is_published(flag, &accesses, &has_one_writer)
            {
                found[number] = Some(Protocol::Data);
            } else if self.are_tickets(&accesses, &found) {
                found[number] = Some(Protocol::Tickets);
            }
        }
        let has_cycle = self.counts(StatusOnNoCycle, self.status_is_on_a_cycle(&found));
        let kept = [Protocol::Status, Protocol::Growing].map(|protocol| {
            let is_out = protocol == Protocol::Status && has_cycle;
            (
                protocol,
                !is_out
                    && self.requires(
                        WaitThenFenced,
                        self.only_fenced_steps_follow(protocol, &found),
                    ),
            )
        });
        if kept.iter().any(|it| !it.1) {
            // What is left would have to be judged again, beside the flags that have dropped out.
            let waits = |it: &mut Protocol| kept.iter().any(|(protocol, _)| protocol == it);
            found.iter_mut().for_each(|it| _ = it.take_if(waits));
        }
        found
    }

    /// `None` unless all are whole accesses of one size that are morally strong (8.7).
    fn accesses(&self, flag: &Flag) -> Option<Accesses<'s>> {
        let code = self.scenario.code;
        let width = access(code.site(flag.sites[0]))?.width?;
        let each = flag.sites.iter().map(|&id| {
            let own =
                access(code.site(id)).filter(|it| it.shape == Shape::Scalar && !it.asynchronous)?;
            let is_strong = is_strong_at(code.site(id), self.scenario.level_of(id)?);
            (own.width == Some(width) && is_strong && !flag.is_outside()).then_some((id, own))
        });
        each.collect()
    }

    fn fenced(&self) -> Fenced<'s> {
        Fenced {
            scenario: self.scenario,
            flags: self.flags,
        }
    }

    fn is_fenced(&self, site: SiteId, half: Half) -> bool {
        self.requires(ProtocolFenced, self.fenced().at_once(site, half, true))
    }

    /// What a status's reader learns may be all that orders a plain access, so none may come between.
    fn is_fenced_tightly(&self, site: SiteId, half: Half) -> bool {
        self.requires(ProtocolFenced, self.fenced().at_once(site, half, false))
    }

    fn is_lock(&self, accesses: &Accesses) -> bool {
        let mut takes = accesses.iter().filter_map(|(_, it)| it.lock_values());
        let Some((_, taken)) = takes.next() else {
            return false;
        };
        let (mut free_values, mut frees) = (BTreeSet::new(), 0);
        let all_fit = accesses.iter().all(|&(site, own)| {
            if let Some((free, own_taken)) = own.lock_values() {
                free_values.extend(free);
                return own_taken == taken && self.is_fenced(site, Half::Acquire);
            }
            if own.kind == AccessKind::Load {
                return self.requires(LockNoOtherRead, own.wait().is_some_and(|it| it.is_peek));
            }
            let swaps_back = own.operands.expected == Some(taken) && !own.value_used;
            let is_held = holds(own).iter().any(|it| it.relation == Relation::Same);
            free_values.insert(own.operands.value.unwrap_or(taken));
            frees += 1;
            (own.only_stores() || swaps_back)
                && self.requires(LockFreedByHolder, is_held)
                && self.is_fenced(site, Half::Release)
        });
        all_fit && frees > 0 && free_values.len() == 1 && !free_values.contains(&taken)
    }

    /// A spin that reads a stale value could as well have read a newer one.
    fn is_growing(&self, accesses: &Accesses, has_one_writer: bool) -> bool {
        let (reads, writes): (Accesses, Accesses) =
            accesses.iter().partition(|(_, it)| it.only_reads());
        let untils = reads.iter().map(|&(site, own)| {
            let wait = own
                .wait()
                .filter(|it| self.requires(WaitValueUnused, !it.is_value_used))?;
            (wait.is_peek || self.is_fenced(site, Half::Acquire)).then_some(wait.until)
        });
        let Some(untils) = untils.collect::<Option<Vec<_>>>() else {
            return false;
        };
        let passes = |value| {
            self.requires(
                WaitStaysPassed,
                untils.iter().all(|it| it.passes(value) == Some(true)),
            )
        };
        let all = |test: &dyn Fn(&Access) -> bool| writes.iter().all(|(_, own)| test(own));
        let value = writes.first().and_then(|(_, own)| own.operands.value);
        let is_one_value =
            all(&|it| it.only_stores() && self.requires(ReadyOneValue, it.operands.value == value));
        if is_one_value && untils.is_empty() {
            return value.is_some();
        }
        let grows = || match direction(&writes) {
            Some(Step::Up) => untils.iter().all(|&it| match it {
                Until::Equals(wanted) => self.requires(WaitStaysPassed, wanted != Some(0)),
                Until::Differs(unwanted) => unwanted == 0,
                Until::AtLeast(_) => true,
            }),
            Some(Step::Down) => untils.iter().all(|it| matches!(it, Until::Equals(_))),
            None => false,
        };
        let later_writes_pass =
            || all(&|it| is_first_write(it) || written(it).into_iter().all(passes));
        // An update whose result is used tells their order, so each must then acquire too.
        let acquire = |&(site, own): &(SiteId, &Access)| {
            own.kind.reads() && self.is_fenced(site, Half::Acquire)
        };
        !untils.is_empty()
            && ((is_one_value && (value.is_some_and(passes) || is_one_epoch(accesses)))
                || grows()
                || (has_one_writer && later_writes_pass()))
            && writes
                .iter()
                .all(|&(site, _)| self.is_fenced(site, Half::Release))
            && self.requires(
                CounterResultUnused,
                all(&|it| !it.value_used) || writes.iter().all(acquire),
            )
    }

    /// Each word starts at zero, which ends no spin, and one thread stores constants to it.
    fn has_one_writer(&self, flag: &Flag) -> Option<()> {
        let accesses = self
            .accesses(flag)
            .filter(|_| flag.is_recorded() && flag.plain.is_empty())?;
        let quiet = &self.scenario.memory.facts?.quiet;
        let fits = |&(site, own): &(SiteId, &Access)| match own
            .wait()
            .filter(|_| own.kind == AccessKind::Load)
        {
            Some(wait) => {
                wait.until.passes(0) == Some(false)
                    && !own.class.is_some_and(|it| quiet.contains(&it))
                    && self.is_fenced_tightly(site, Half::Acquire)
            }
            None => !written(own).is_empty() && self.is_fenced_tightly(site, Half::Release),
        };
        let has_wait = accesses.iter().any(|(_, it)| it.wait().is_some());
        let is_first = |own: &Access| own.kind.writes() && is_first_write(own);
        let starts_at_zero = self.has_one_store_each(flag, &is_first, Overwrote::Zero);
        let is_ours = |earlier: &Earlier| earlier.sites.iter().all(|it| flag.sites.contains(it));
        let mut later = accesses.iter().flat_map(|(_, it)| same_word_stores(it));
        (has_wait && accesses.iter().all(fits) && later.all(is_ours) && starts_at_zero)
            .then_some(())
    }

    /// Whether each word gets just one of the chosen stores, in any run.
    fn has_one_store_each(
        &self,
        flag: &Flag,
        is_chosen: &dyn Fn(&Access) -> bool,
        over: Overwrote,
    ) -> bool {
        let (code, memory) = (self.scenario.code, &self.scenario.memory);
        let chosen = flag
            .sites
            .iter()
            .filter(|&&it| access(code.site(it)).is_some_and(is_chosen));
        let chosen = Vec::from_iter(chosen.copied());
        let overwrote = |class: usize| {
            memory
                .facts?
                .single_stores
                .get(&ClassId(class as u32))
                .copied()
        };
        let classes = BTreeSet::from_iter(chosen.iter().filter_map(|&it| class_of(code, it)));
        let is_single = |&class: &usize| match overwrote(class) {
            Some(found) => self.requires(StatusStartsAtZero, found <= over),
            None => self.requires(OneStoreEach, false),
        };
        let has_one = flag.words.iter().all(|words| {
            let count = words
                .classes
                .iter()
                .filter(|it| classes.contains(it))
                .count();
            self.requires(OneStoreEach, count == 1) && matches!(words.home, Home::Recorded(_))
        });
        // A class that is counted must hold nothing else.
        let is_whole = |&class: &usize| memory.classes[class].iter().all(|it| chosen.contains(it));
        has_one
            && classes.iter().all(|it| is_single(it) && is_whole(it))
            && chosen.iter().all(|it| self.flags.steady[it.index()])
    }

    /// A plain store is free of races, as when the last block resets its counter.
    fn are_updates(&self, flag: &Flag, accesses: &Accesses) -> bool {
        let only_stores = |&site: &SiteId| {
            access(self.scenario.code.site(site)).is_some_and(|it| it.kind == AccessKind::Store)
        };
        let is_fenced = |site| {
            Half::BOTH
                .iter()
                .all(|&half| self.fenced().in_own_thread(site, half))
        };
        flag.plain.iter().all(only_stores)
            && accesses.iter().all(|&(site, own)| {
                self.requires(UpdatesOnlyAtomics, own.kind == AccessKind::Atomic)
                    && self.requires(UpdatesFenced, is_fenced(site))
            })
    }

    fn follows(&self, earlier: &Earlier, protocol: Protocol, found: &[Option<Protocol>]) -> bool {
        earlier.sites.iter().all(|&site| {
            (self.flags.number_of(site))
                .is_some_and(|it| found[it] == Some(protocol) && self.flags.list[it].is_recorded())
        })
    }

    fn is_under_a_lock(&self, accesses: &Accesses, found: &[Option<Protocol>]) -> bool {
        let is_held = |own: &Access, relation| {
            holds(own).iter().any(|it| {
                self.requires(DataHasOneLock, it.relation == relation)
                    && self.follows(it, Protocol::Lock, found)
            })
        };
        let mut relations = holds(accesses[0].1).iter().map(|it| it.relation);
        relations.any(|it| it != Relation::Same && accesses.iter().all(|(_, own)| is_held(own, it)))
    }

    /// Each word is stored once, and read only after a wait that saw a status which that store precedes.
    fn is_published(&self, flag: &Flag, accesses: &Accesses, has_one_writer: &[bool]) -> bool {
        let code = self.scenario.code;
        let is_covered = |read: SiteId, passed: &Earlier| {
            let number = passed
                .sites
                .first()
                .and_then(|&it| self.flags.number_of(it));
            let Some(status) = number.filter(|&it| has_one_writer[it]) else {
                return false;
            };
            let waits = || {
                passed
                    .sites
                    .iter()
                    .filter_map(|&it| access(code.site(it))?.wait())
            };
            let idioms = self.flags.list[status]
                .sites
                .iter()
                .filter_map(|&it| access(code.site(it))?.idiom.as_ref());
            idioms.flat_map(|it| &it.writes).all(|write| {
                let leads_here = waits().any(|wait| {
                    let mut cases = wait.after.iter();
                    wait.until.passes(write.value) != Some(false)
                        && cases
                            .all(|(value, sites)| *value != write.value || sites.contains(&read))
                });
                let is_ours = |it: &Earlier| {
                    it.relation == passed.relation
                        && it.sites.iter().all(|it| flag.sites.contains(it))
                };
                !leads_here
                    || self.requires(DataBeforeStatus, write.after_stores.iter().any(is_ours))
            })
        };
        let fits = |&(site, own): &(SiteId, &Access)| {
            let mut passed = own.idiom.iter().flat_map(|it| &it.after_waits);
            own.only_stores()
                || passed.any(|it| it.relation != Relation::Same && is_covered(site, it))
        };
        accesses.iter().all(fits)
            && self.has_one_store_each(flag, &Access::only_stores, Overwrote::Anything)
    }

    fn are_tickets(&self, accesses: &Accesses, found: &[Option<Protocol>]) -> bool {
        let wait = |own: &'s Access| own.idiom.as_ref()?.ticket_for.as_ref();
        let code = self.scenario.code;
        let first = access(code.site(accesses[0].0))
            .and_then(wait)
            .map(|it| it.relation);
        accesses.iter().all(|&(site, _)| {
            (access(code.site(site)).and_then(wait)).is_some_and(|it| {
                Some(it.relation) == first && self.follows(it, Protocol::Growing, found)
            })
        })
    }

    fn sites_of(&self, protocol: Protocol, found: &[Option<Protocol>]) -> Accesses<'s> {
        let flags = self
            .flags
            .list
            .iter()
            .zip(found)
            .filter(|it| *it.1 == Some(protocol));
        flags
            .filter_map(|it| self.accesses(it.0))
            .flatten()
            .collect()
    }

    /// A spin can miss only a status's later writes. So on a cycle, one of those leads to another spin.
    fn status_is_on_a_cycle(&self, found: &[Option<Protocol>]) -> bool {
        let (scenario, code) = (self.scenario, self.scenario.code);
        let later = self.sites_of(Protocol::Status, found).into_iter();
        let mut starts = Vec::from_iter(
            later
                .filter(|(_, it)| it.kind.writes() && !is_first_write(it))
                .map(|it| it.0),
        );
        let (mut reached, mut seen) = (starts.clone(), scenario.no_sites());
        let mut search = scenario.search(Direction::Outgoing);
        loop {
            let along = |edge, ()| matches!(edge, Edge::ProgramOrder | Edge::Barrier).then_some(());
            while let Some(start) = starts.pop() {
                search.from(start, (), along, |site, ()| {
                    reached.push(site);
                    Visit::Pass(())
                });
            }
            let Some(site) = reached.pop() else {
                return false;
            };
            let Some(number) = self
                .flags
                .number_of(site)
                .filter(|_| !seen.put(site.index()))
            else {
                continue;
            };
            let others = &self.flags.list[number].sites;
            match (found[number], access(code.site(site))) {
                (Some(Protocol::Data), _) => {}
                (Some(Protocol::Status), Some(own)) if own.wait().is_some() => return true,
                (Some(Protocol::Status), Some(own)) => {
                    let waits = others
                        .iter()
                        .filter_map(|&it| Some((it, access(code.site(it))?.wait()?)));
                    for (reader, wait) in waits {
                        for value in written(own) {
                            let Some((_, after)) = wait.after.iter().find(|it| it.0 == value)
                            else {
                                starts.push(reader);
                                continue;
                            };
                            starts.extend(
                                after
                                    .iter()
                                    .filter(|&&it| matches!(code.site(it).op, Op::Barrier(_))),
                            );
                            reached.extend(after);
                        }
                    }
                }
                _ => {
                    starts.extend(others);
                    reached.extend(others);
                }
            }
        }
    }

    /// No thread may learn that a spin has ended, but by a release and an acquire. Else it could make a
    /// write that the spin must have missed, and rely on the Fence-SC order that follows from that.
    fn only_fenced_steps_follow(&self, protocol: Protocol, found: &[Option<Protocol>]) -> bool {
        let (scenario, code) = (self.scenario, self.scenario.code);
        let mut waits = self.sites_of(protocol, found);
        waits.retain(|(_, own)| own.wait().is_some());
        if waits.is_empty() {
            return true;
        }
        let mut loose = scenario.no_sites();
        for (flag, own) in self.flags.list.iter().zip(found) {
            let tells = |&site: &SiteId| {
                scenario.is_flag_for(Half::Acquire, site, Scope::Block)
                    && access(code.site(site)).is_none_or(|it| it.value_used)
            };
            let is_tight = |&site: &SiteId| {
                protocol == Protocol::Growing && self.fenced().before_any_signal(site)
            };
            let is_loose = match own {
                None => !self.fenced().is_plain_barrier(flag),
                Some(Protocol::Updates) => !flag.sites.iter().all(is_tight),
                Some(_) => false,
            };
            if is_loose && flag.sites.iter().any(tells) {
                loose.extend(
                    flag.sites
                        .iter()
                        .filter(|&&it| scenario.is_flag_for(Half::Release, it, Scope::Block))
                        .map(|it| it.index()),
                );
            }
        }
        let is_wide = |site| scenario.touches_flag(site, Scope::Cluster);
        let (mut anywhere, mut entries) = (
            scenario.search(Direction::Outgoing),
            Vec::from_iter(waits.iter().map(|it| it.0)),
        );
        for &(wait, _) in &waits {
            let found = anywhere.from(
                wait,
                (),
                |_, ()| Some(()),
                |site, ()| {
                    entries.extend(
                        scenario
                            .is_flag_for(Half::Acquire, site, Scope::Cluster)
                            .then_some(site),
                    );
                    Visit::found_if(loose[site.index()] && is_wide(site))
                },
            );
            if found.is_some() {
                return false;
            }
        }
        // After a barrier, the whole block is ordered after the spin.
        let mut in_block = scenario.search(Direction::Outgoing);
        let visit = |site: SiteId, ()| match scenario.flow().is_whole_block_barrier(site) {
            true => Visit::Stop,
            false => Visit::found_if(loose[site.index()]),
        };
        !self.exit_reveals_a_read
            && entries.into_iter().all(|it| {
                in_block
                    .from(it, (), scenario.with_sync_edges(Scope::Cluster), visit)
                    .is_none()
            })
    }

    fn requires(&self, name: Condition, holds: bool) -> bool {
        self.scenario.requires(name, holds)
    }

    fn counts(&self, name: Condition, applies: bool) -> bool {
        self.scenario.counts(name, applies)
    }
}

/// All store one value that is no constant, or wait until it is there.
fn is_one_epoch(accesses: &Accesses) -> bool {
    let epoch = |own: &Access| own.idiom.as_ref()?.epoch.filter(|_| own.width >= Some(4));
    let first = epoch(accesses[0].1);
    first.is_some()
        && accesses.iter().all(|(_, own)| {
            epoch(own) == first
                && own
                    .wait()
                    .is_none_or(|it| matches!(it.until, Until::Equals(_)))
        })
}

fn holds(access: &Access) -> &[Earlier] {
    access.idiom.as_ref().map_or(&[], |it| &it.holds)
}

fn written(access: &Access) -> Vec<u64> {
    (access.idiom.iter().flat_map(|it| &it.writes))
        .map(|it| it.value)
        .collect()
}

fn same_word_stores(access: &Access) -> impl Iterator<Item = &Earlier> {
    let stores = access
        .idiom
        .iter()
        .flat_map(|it| &it.writes)
        .flat_map(|it| &it.after_stores);
    stores.filter(|it| it.relation == Relation::Same)
}

/// False only if the thread is sure to have stored to the word before.
fn is_first_write(access: &Access) -> bool {
    let writes = written(access).len();
    writes == 0 || same_word_stores(access).count() < writes
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Up,
    Down,
}

/// The way in which all these writes move a counter. Updates commute, and successors take turns.
fn direction(writes: &Accesses) -> Option<Step> {
    let is_successor = |own: &Access| own.idiom.as_ref().is_some_and(|it| it.is_successor);
    let step = |own: &Access| {
        let sign_bit = 1u64.checked_shl(own.width? * 8 - 1)?;
        match (own.operation?, own.operands.value) {
            (AtomicOp::Add, Some(value)) if value & sign_bit != 0 => {
                Some((AtomicOp::Add, Step::Down))
            }
            (AtomicOp::Add, Some(_)) | (AtomicOp::Inc, Some(0xffff_ffff)) => {
                Some((AtomicOp::Add, Step::Up))
            }
            (AtomicOp::Max, _) => Some((AtomicOp::Max, Step::Up)),
            _ => None,
        }
    };
    if writes.iter().all(|(_, own)| is_successor(own)) {
        return Some(Step::Up);
    }
    let first = step(writes[0].1)?;
    writes
        .iter()
        .all(|(_, own)| step(own) == Some(first))
        .then_some(first.1)
}

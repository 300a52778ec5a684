//! Tells which protocol each flag follows. The conditions of each are in the files beside this one.

use crate::analysis::Condition::{self, *};
use crate::analysis::graph::flags::{Flag, Flags};
use crate::analysis::graph::scenario::Scenario;
use crate::model::{Access, Shape, SiteId};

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

pub type Accesses<'s> = Vec<(SiteId, &'s Access)>;

impl<'s> Recognizer<'s> {
    /// For each flag. `None` for one that follows no protocol.
    pub fn protocols(&self) -> Vec<Option<Protocol>> {
        let flags = &self.flags.list;
        let has_one_writer = Vec::from_iter(flags.iter().map(|it| self.has_one_writer(it)));
        let protocol = |(flag, &has_one_writer): (&Flag, &bool)| {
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
        };
        let mut found = Vec::from_iter(flags.iter().zip(&has_one_writer).map(protocol));
        for (number, flag) in flags.iter().enumerate() {
            let Some(accesses) = self.only_accesses(flag) else {
                continue;
            };
            if self.is_under_a_lock(&accesses, &found)
                || self.is_published(flag, &accesses, &has_one_writer)
            {
                found[number] = Some(Protocol::Data);
            } else if self.are_tickets(&accesses, &found) {
                found[number] = Some(Protocol::Tickets);
            }
        }
        let has_cycle = self
            .scenario
            .counts(StatusOnNoCycle, self.status_is_on_a_cycle(&found));
        let holds = |it| self.requires(WaitThenFenced, self.only_fenced_steps_follow(it, &found));
        let statuses_hold = !has_cycle && holds(Protocol::Status);
        let growing_flags_hold = holds(Protocol::Growing);
        if !statuses_hold || !growing_flags_hold {
            // What is left would have to be judged again, beside the flags that have dropped out.
            let waits = |it: &mut Protocol| matches!(it, Protocol::Status | Protocol::Growing);
            found.iter_mut().for_each(|it| _ = it.take_if(waits));
        }
        found
    }

    /// `None` unless all are whole accesses of one size that are morally strong (8.7).
    pub(super) fn accesses(&self, flag: &Flag) -> Option<Accesses<'s>> {
        let code = self.scenario.code;
        let width = code.access(flag.sites[0])?.width?;
        let each = flag.sites.iter().map(|&id| {
            let own = code
                .access(id)
                .filter(|it| it.shape == Shape::Scalar && !it.asynchronous)?;
            let is_strong = code.op(id).is_strong_at(self.scenario.level_of(id)?);
            (own.width == Some(width) && is_strong && !flag.is_outside()).then_some((id, own))
        });
        each.collect()
    }

    /// The same, if the flag is recorded and has no plain access.
    pub(super) fn only_accesses(&self, flag: &Flag) -> Option<Accesses<'s>> {
        self.accesses(flag)
            .filter(|_| flag.is_recorded() && flag.plain.is_empty())
    }

    pub(super) fn requires(&self, name: Condition, holds: bool) -> bool {
        self.scenario.requires(name, holds)
    }
}

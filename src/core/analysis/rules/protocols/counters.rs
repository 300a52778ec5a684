//! Counters and ready flags.

use super::recognizer::{Accesses, Recognizer};
use super::statuses::{is_first_write, written};
use crate::analysis::Condition::*;
use crate::analysis::graph::flags::Flag;
use crate::analysis::graph::scenario::Half;
use crate::model::{Access, AccessKind, AtomicOp, SiteId, Until};

impl Recognizer<'_> {
    /// A spin that reads a stale value could as well have read a newer one.
    pub(super) fn is_growing(&self, accesses: &Accesses, has_one_writer: bool) -> bool {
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
            let ends_all = untils.iter().all(|it| it.passes(value) == Some(true));
            self.requires(WaitStaysPassed, ends_all)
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
            && all(&|it| it.wait().is_none())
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

    /// A plain store is free of races, as when the last block resets its counter.
    pub(super) fn are_updates(&self, flag: &Flag, accesses: &Accesses) -> bool {
        let code = self.scenario.code;
        let only_stores = |&it: &SiteId| {
            code.access(it)
                .is_some_and(|it| it.kind == AccessKind::Store)
        };
        let is_fenced = |site| {
            Half::BOTH
                .iter()
                .all(|&half| self.is_fenced_in_own_thread(site, half))
        };
        flag.plain.iter().all(only_stores)
            && accesses.iter().all(|&(site, own)| {
                self.requires(UpdatesOnlyAtomics, own.kind == AccessKind::Atomic)
                    && self.requires(UpdatesFenced, is_fenced(site))
            })
    }
}

/// All store one value that is no constant, or wait until it is there.
fn is_one_epoch(accesses: &Accesses) -> bool {
    let epoch = |own: &Access| own.idiom().epoch.filter(|_| own.width >= Some(4));
    let first = epoch(accesses[0].1);
    first.is_some()
        && accesses.iter().all(|(_, own)| {
            epoch(own) == first
                && own
                    .wait()
                    .is_none_or(|it| matches!(it.until, Until::Equals(_)))
        })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Up,
    Down,
}

/// The way in which all these writes move a counter. Updates commute, and successors take turns.
fn direction(writes: &Accesses) -> Option<Step> {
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
    if writes.iter().all(|(_, own)| own.idiom().is_successor) {
        return Some(Step::Up);
    }
    let first = step(writes[0].1)?;
    let is_one_way = writes.iter().all(|(_, own)| step(own) == Some(first));
    is_one_way.then_some(first.1)
}

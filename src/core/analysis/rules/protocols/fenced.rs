//! Whether an access to a flag has its release or its acquire, in the program as it was written.

use super::recognizer::Recognizer;
use crate::analysis::Condition::{NarrowScInTheWay, ProtocolFenced};
use crate::analysis::graph::scenario::Half;
use crate::analysis::graph::search::Along;
use crate::model::{Op, Order, Relation, Scope, SiteId};

impl Recognizer<'_> {
    pub(super) fn is_fenced(&self, site: SiteId, half: Half) -> bool {
        self.requires(ProtocolFenced, self.is_fenced_at_once(site, half, true))
    }

    /// What a status's reader learns may be all that orders a plain access, so none may come between.
    pub(super) fn is_fenced_tightly(&self, site: SiteId, half: Half) -> bool {
        self.requires(ProtocolFenced, self.is_fenced_at_once(site, half, false))
    }

    /// With no other strong access between: only further spins after a read, and before a write the
    /// freeing of other locks, or more writes to the same flag.
    fn is_fenced_at_once(&self, site: SiteId, half: Half, passes_plain: bool) -> bool {
        let (scenario, level) = (self.scenario, self.level(site));
        self.meets_order_before(site, half, |other| {
            match scenario.code.op(other) {
                Op::Flow | Op::Exit | Op::ProxyFence(_) | Op::WaitForGrid => false,
                // Out of turn, the two halves would not pass on what the last holder wrote.
                // A narrower `sc` fence has a place in the Fence-SC order, and no release or acquire stands for it.
                Op::Fence(own) => {
                    own.scope >= level || scenario.counts(NarrowScInTheWay, own.order == Order::Sc)
                }
                Op::Access(own) if !own.is_strong() => !passes_plain,
                Op::Access(own) if half == Half::Acquire => own.wait().is_none(),
                Op::Access(own) => {
                    let mut held = own.idiom().holds.iter();
                    let is_ours = self.is_same_flag(site, other) && own.wait().is_none();
                    !own.kind.writes() || !(is_ours || held.any(|it| it.relation == Relation::Same))
                }
                _ => true,
            }
        })
    }

    /// With nothing between that could join another thread's fence to it.
    pub(super) fn is_fenced_in_own_thread(&self, site: SiteId, half: Half) -> bool {
        self.meets_order_before(site, half, |other| self.joins_threads(other, half))
    }

    /// A read acquires before its thread can tell any other what it read.
    pub(super) fn acquires_before_any_signal(&self, site: SiteId) -> bool {
        self.meets_order_before(site, Half::Acquire, |other| {
            let own = self.scenario.code.access(other);
            let signals = self
                .scenario
                .is_flag_for(Half::Release, other, Scope::Block)
                && own.is_none_or(|it| !it.only_reads());
            self.joins_threads(other, Half::Acquire) || (signals && other != site)
        })
    }

    fn joins_threads(&self, site: SiteId, half: Half) -> bool {
        self.scenario.code.op(site).is_barrier()
            || self.scenario.orders(site, half.other(), Scope::Block)
    }

    fn is_same_flag(&self, a: SiteId, b: SiteId) -> bool {
        self.flags.number_of(a) == self.flags.number_of(b)
    }

    fn level(&self, site: SiteId) -> Scope {
        self.scenario.level_of(site).unwrap_or(Scope::Block)
    }

    fn meets_order_before(
        &self,
        site: SiteId,
        half: Half,
        is_in_the_way: impl Fn(SiteId) -> bool,
    ) -> bool {
        let (scenario, level) = (self.scenario, self.level(site));
        let orders = |site| scenario.orders(site, half, level);
        let paths = scenario.paths(half.to_data(), Along::ProgramOrder);
        let mut paths = paths.short_of(|it| scenario.code.op(it).is_fence() && orders(it));
        orders(site) || paths.find([site], is_in_the_way).is_none()
    }
}

//! Whether an access to a flag has its release or its acquire, in the program as it was written.

use crate::analysis::Condition::NarrowScInTheWay;
use crate::analysis::graph::flags::{Flag, Flags};
use crate::analysis::graph::scenario::{Half, Scenario, written};
use crate::analysis::graph::search::{Visit, in_program_order};
use crate::analysis::graph::sharing::access;
use crate::model::{Op, Order, Relation, Scope, SiteId};

pub struct Fenced<'s> {
    pub scenario: &'s Scenario<'s>,
    pub flags: &'s Flags<'s>,
}

impl Fenced<'_> {
    /// With no other strong access between: only further spins after a read, and before a write the
    /// freeing of other locks, or more writes to the same flag.
    pub fn at_once(&self, site: SiteId, half: Half, passes_plain: bool) -> bool {
        let level = self.level(site);
        self.meets_order_before(site, half, |other| {
            match &self.scenario.code.site(other).op {
                Op::Flow | Op::Exit | Op::ProxyFence(_) | Op::WaitForGrid => false,
                // Out of turn, the two halves would not pass on what the last holder wrote.
                // A narrower `sc` fence has a place in the Fence-SC order, and no release or acquire stands for it.
                Op::Fence(own) => {
                    own.scope >= level
                        || self
                            .scenario
                            .counts(NarrowScInTheWay, own.order == Order::Sc)
                }
                Op::Access(own) if !own.is_strong() => !passes_plain,
                Op::Access(own) if half == Half::Acquire => own.wait().is_none(),
                Op::Access(own) => {
                    let mut held = own.idiom.iter().flat_map(|it| &it.holds);
                    let is_ours = self.is_same_flag(site, other) && own.wait().is_none();
                    !own.kind.writes() || !(is_ours || held.any(|it| it.relation == Relation::Same))
                }
                _ => true,
            }
        })
    }

    /// With nothing between that could join another thread's fence to it.
    pub fn in_own_thread(&self, site: SiteId, half: Half) -> bool {
        self.meets_order_before(site, half, |other| self.joins_threads(other, half))
    }

    /// A read acquires before its thread can tell any other what it read.
    pub fn before_any_signal(&self, site: SiteId) -> bool {
        self.meets_order_before(site, Half::Acquire, |other| {
            let own = access(self.scenario.code.site(other));
            let signals = self
                .scenario
                .is_flag_for(Half::Release, other, Scope::Block)
                && own.is_none_or(|it| !it.only_reads());
            self.joins_threads(other, Half::Acquire) || (signals && other != site)
        })
    }

    pub fn is_plain_barrier(&self, flag: &Flag) -> bool {
        flag.words
            .iter()
            .all(|it| self.scenario.is_plain_barrier(it))
    }

    fn joins_threads(&self, site: SiteId, half: Half) -> bool {
        let site = self.scenario.code.site(site);
        matches!(site.op, Op::Barrier(_))
            || written(site).is_some_and(|it| half.other().is_in(it.order))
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
        let visit = |other, ()| {
            let is_fence = matches!(scenario.code.site(other).op, Op::Fence(_));
            match is_fence && scenario.orders(other, half, level) {
                true => Visit::Stop,
                false => Visit::found_if(is_in_the_way(other)),
            }
        };
        let mut search = scenario.search(half.to_flag().opposite());
        scenario.orders(site, half, level)
            || search.from(site, (), in_program_order, visit).is_none()
    }
}

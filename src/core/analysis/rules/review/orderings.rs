//! The orderings that an operation must keep, once it is settled which words are flags.

use super::flags::Flags;
use super::roles::Level;
use crate::analysis::graph::scenario::{Half, Scenario};
use crate::analysis::rules::need::{Need, Query, RequiredOrdering};
use crate::analysis::rules::premise::Premise;
use crate::analysis::rules::safe::Rules;
use crate::code::source;
use crate::model::{Op, Order, Scope, SiteGraph, SiteId};
use std::collections::BTreeMap;

pub struct Orderings {
    flags: Flags,
    levels: BTreeMap<Scope, Level>,
}

impl Orderings {
    pub fn new<'p>(scenario: &Scenario, premises: impl Iterator<Item = &'p Premise>) -> Self {
        let flags = Flags::new(scenario, premises);
        let levels = scenario.levels(Scope::Sys);
        let levels = BTreeMap::from_iter(levels.map(|it| (it, Level::new(scenario, &flags, it))));
        Orderings { flags, levels }
    }

    pub fn need(&self, mut rules: Rules) -> Need {
        let scenario = rules.query.scenario;
        rules.flags.is_general = false;
        // A fence that is `sc` in the source subsumes from either side, and from another thread.
        let subsumes_anywhere = &|site, half, level| {
            scenario.code.op(site).is_sc_fence()
                && rules.subsumes(site, half, level)
                && !self.has_another_job(site, half, level)
        };
        let rules = Rules {
            subsumes_anywhere,
            ..rules
        };
        let mut need = rules.need_for(|half, level| {
            let found = (self.within_kernel(&rules, half, level))
                .or_else(|| rules.for_data_of_other_kernels(half, level));
            // Fences are taken to serve another kernel's flag only if none has a flag beside it.
            if found.is_some() || self.levels[&level].has_roles() {
                return found;
            }
            rules.across_boundary(half, level, &|site| scenario.level_of(site) >= Some(level))
        });
        need.is_redundant |= need.required.is_empty() && self.is_part_of_a_message(&rules.query);
        need
    }

    /// Whether the fence is evidently there for the other half, or for a flag of a narrower level.
    fn has_another_job(&self, fence: SiteId, half: Half, level: Scope) -> bool {
        !self.levels[&level].has_role(fence, half)
            && (self.levels.range(..=level)).any(|(_, it)| it.has_any_role(fence))
    }

    /// Whether the fence comes from a `seq_cst` access to a word that carries its whole message. A
    /// relaxed access in its place still keeps the compiler from hoisting it out of a loop.
    fn is_part_of_a_message(&self, query: &Query) -> bool {
        let access = |&fence: &SiteId| access_of_fence(query.scenario.code, fence);
        let is_message = |fence| access(fence).is_some_and(|it| self.flags.is_message(it));
        query.is_fence && query.copies.iter().all(is_message)
    }

    fn within_kernel(&self, rules: &Rules, half: Half, level: Scope) -> Option<RequiredOrdering> {
        let (query, scenario) = (rules.query, rules.query.scenario);
        let is_flag = |site| self.flags.is_live(scenario, half, site, level);
        let is_data = |site| self.flags.is_data(scenario, site, level);
        if !query.is_fence {
            let is_other_flag = |site| scenario.touches_flag(site, level) && !query.is_copy(site);
            let is_protected = |site| is_data(site) || is_other_flag(site);
            return rules.required_path(query.copies, half, level, &is_protected, &is_flag);
        }
        let known = &self.levels[&level];
        let (busy, others): (Vec<_>, Vec<_>) =
            (query.copies.iter()).partition(|&&copy| self.has_another_job(copy, half, level));
        let is_unserved = |site| is_data(site) && !known.is_served(site, half);
        let is_flag = |site| is_flag(site) && !orders_itself(&query, site, half, level);
        let is_no_retry = |site| {
            let is_retry =
                half == Half::Release && busy.iter().all(|&it| self.flags.polls(it, site));
            is_flag(site) && !is_retry
        };
        // A fence with another job leaves a block's flags to its barriers, whoever exits before them.
        let subsumes_anywhere = &|site, half, level| {
            let is_barrier = level == Scope::Block && scenario.flow().is_whole_block_barrier(site);
            (is_barrier && !scenario.code.is_format_1)
                || (rules.subsumes_anywhere)(site, half, level)
        };
        let with_barriers = Rules {
            subsumes_anywhere,
            ..*rules
        };
        let by_role = |&fence| known.required_by_role(rules, fence, half, level, &is_flag);
        let for_data = || {
            (rules.required_path(&others, half, level, &is_data, &is_flag)).or_else(|| {
                with_barriers.required_path(&busy, half, level, &is_unserved, &is_no_retry)
            })
        };
        (known.has_data.then(for_data).flatten()).or_else(|| others.iter().find_map(by_role))
    }
}

/// Whether earlier advice left the flag access its own order. Unlike a subsuming operation, it may be
/// on the fence's line, as all operations of a library's kernel are.
fn orders_itself(query: &Query, flag: SiteId, half: Half, level: Scope) -> bool {
    let left = || query.candidate?.edited[query.operation_at(flag)?].semantics();
    !query.scenario.code.is_format_1
        && left().is_some_and(|it| half.is_in(it.order) && it.scope >= level)
}

/// The access that follows a fence at once, if one call in the source made both.
fn access_of_fence(code: &SiteGraph, fence: SiteId) -> Option<SiteId> {
    let fence = code.site(fence);
    let (Op::Fence(own), &[next]) = (&fence.op, &fence.next[..]) else {
        return None;
    };
    let calls = [fence, code.site(next)].map(|it| source::user_frame(&it.origin.frames));
    (own.order == Order::Sc && calls[0].is_some() && calls[0] == calls[1]).then_some(next)
}

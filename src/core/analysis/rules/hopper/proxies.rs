//! The state spaces for which a `fence.proxy.async` is needed.
//!
//! Causality order goes from the generic proxy to the async proxy only through such a fence. The other way
//! needs none, as the completion of a bulk copy or of a `wgmma` carries one.

use super::sides::{Hopper, Side, other_edit, required};
use crate::analysis::Condition::*;
use crate::analysis::graph::causality::Link;
use crate::analysis::graph::footprint::{Footprint, Role};
use crate::analysis::graph::scenario::Scenario;
use crate::analysis::graph::search::SIDES;
use crate::analysis::rules::need::{Need, Query};
use crate::model::{Duty, Edit, Proxy, ProxyKind, ProxySpace, Rework, Scope, SiteId};

const LEFT_THREAD: u8 = 1;
const LEFT_BLOCK: u8 = 2;

/// `for_review` makes the assumptions of advice to review.
pub fn need(hopper: &Hopper, query: Query, for_review: bool) -> Need {
    let (scenario, code) = (query.scenario, query.scenario.code);
    let mut need = Need::nothing(false);
    // Such a fence is the wrong one for a tensor map that the kernel edits, but may be what makes it work.
    let edits_maps = code.ops().any(|op| op.is_proxy_fence(ProxyKind::TensorMap));
    for &copy in query.copies {
        let written = code.op(copy).proxy_space().unwrap_or(ProxySpace::All);
        let [before, after] = sides(hopper, &query, copy, written);
        for [(first, came), (second, went)] in before.pairs(&after, scenario) {
            let (x, y) = (hopper.footprints.of(first), hopper.footprints.of(second));
            let is_elsewhere = came & went & LEFT_BLOCK != 0 && !for_review;
            let is_map =
                edits_maps && x.role == Role::Access && x.writes && y.proxy == Proxy::Async;
            let shared = in_shared(scenario, x, y, is_elsewhere);
            let global = (is_map && x.global.is_some()) || in_global(scenario, x, y, for_review);
            let spaces = shared
                .into_iter()
                .chain(global.then_some(ProxySpace::Global));
            for space in spaces.filter_map(|it| within(it, written)) {
                let is_clearer = need.required.is_empty()
                    || (x.role, y.role, x.writes) == (Role::Access, Role::Access, true);
                if is_clearer {
                    let ends = [first, second];
                    need.required = vec![required(Duty::Proxy, Scope::Block, copy, None, ends)];
                }
                need.space = Some(need.space.map_or(space, |it| it.join(space)));
            }
        }
    }
    need.is_redundant = need.space.is_none();
    need
}

/// The part of `needed` that a fence for `written` gives.
fn within(needed: ProxySpace, written: ProxySpace) -> Option<ProxySpace> {
    match written.includes(needed) {
        true => Some(needed),
        false => needed.includes(written).then_some(written),
    }
}

/// A path ends at another line's proxy fence in the same thread, with no other synchronization between.
fn sides(hopper: &Hopper, query: &Query, fence: SiteId, space: ProxySpace) -> [Side; 2] {
    let scenario = query.scenario;
    let subsumes = |site| {
        let left = match other_edit(query, site) {
            Some(Edit::Set(_)) => scenario.code.op(site).proxy_space(),
            Some(Edit::Rework(_, Rework::Space(left))) => Some(left),
            _ => None,
        };
        left.is_some_and(|it| scenario.requires(ProxySubsumerSpace, it.includes(space)))
    };
    let cross = |link: Link, _, how: u8| {
        Some(match link {
            Link::ProgramOrder => how,
            Link::Sync(Scope::Block) => how | LEFT_THREAD,
            _ => how | LEFT_THREAD | LEFT_BLOCK,
        })
    };
    SIDES.map(|direction| {
        let mut side = Side::default();
        hopper
            .causality
            .walk(scenario, &[fence], direction, cross, |site, how| {
                side.add(hopper, site, how & LEFT_BLOCK);
                let synchronizes = scenario.code.op(site).is_fence() || scenario.is_strong(site);
                (how & LEFT_THREAD != 0 || !subsumes(site))
                    .then_some(how | (u8::from(synchronizes) * LEFT_THREAD))
            });
        side
    })
}

/// Whether causality order from the first to the second needs a fence, if both are on words of this level.
fn changes_proxy(scenario: &Scenario, first: &Footprint, second: &Footprint, level: Scope) -> bool {
    let starts_async = second.proxy != Proxy::Generic && !second.is_awaited;
    let changes = match first.proxy {
        Proxy::Generic => scenario.counts(NeedsProxyFence, starts_async),
        // Each block has an async proxy of its own (8.9.5). Before a block loads what it stored,
        // programs do not trust the fence that completion carries.
        Proxy::Async => {
            let loads_it_again = first.global.is_some() && !second.writes;
            let is_needed = starts_async && (level > Scope::Block || loads_it_again);
            scenario.counts(ProxyBetweenBlocks, is_needed) || second.proxy == Proxy::Either
        }
        Proxy::Either => true,
    };
    changes && (first.writes || second.writes)
}

/// `is_elsewhere` says that the fence may be in another block than both.
fn in_shared(
    scenario: &Scenario,
    first: &Footprint,
    second: &Footprint,
    is_elsewhere: bool,
) -> Option<ProxySpace> {
    let level = first
        .meets_in_shared(second)
        .filter(|_| !first.is_of_mbarrier())?;
    let is_needed = match second.role {
        // NVIDIA's guide has such a fence after `mbarrier.init`.
        Role::Completion => first.role == Role::NewMbarrier,
        _ => changes_proxy(scenario, first, second, level),
    };
    let is_remote = scenario.counts(ProxyOfCluster, level > Scope::Block || is_elsewhere);
    is_needed.then_some(match is_remote {
        true => ProxySpace::SharedCluster,
        false => ProxySpace::SharedCta,
    })
}

/// One of the two accesses may also be an outsider's.
fn in_global(
    scenario: &Scenario,
    first: &Footprint,
    second: &Footprint,
    as_recorded: bool,
) -> bool {
    let is_told = first.is_outward || first.role == Role::WaitForGrid;
    let level = first.meets_in_global(second, as_recorded);
    level.is_some_and(|level| changes_proxy(scenario, first, second, level))
        || (is_told
            && (second.is_outward || (second.global.is_some() && second.proxy != Proxy::Generic)))
        || (second.is_outward && first.global.is_some())
}

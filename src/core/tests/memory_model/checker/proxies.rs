//! Proxy-preserved base causality order (8.9.5), for the generic proxy and the async one.
//!
//! A copy's accesses follow its issue, but pass nothing on from it: completion orders only the copy's own
//! accesses (8.9.1.1). It carries a proxy fence, so base causality order out of a copy needs no other.

use super::Instruction;
use super::events::Events;
use super::relation::{Relation, Set, bit, members};
use scope_advice_core::model::{ProxySpace, Scope};

/// The copies' accesses that follow this event. `origin` is the access whose order is sought, which is
/// that event or one that it observed.
pub fn copies_after(events: &Events, base: &Relation, event: usize, origin: usize) -> Set {
    let seat = |event: usize| events.code.threads[events.list[event].position.thread].seat;
    let is_async = events.asynchronous.iter().any(|it| it.0 == origin);
    let follows = |&&(access, issue): &&(usize, usize)| {
        let owner = events.list[access]
            .location()
            .and_then(|it| events.code.owners.get(&it));
        let is_fence = |fence: usize| {
            let Instruction::ProxyFence(space) = events.list[fence].instruction else {
                return false;
            };
            let needed = match owner {
                None => ProxySpace::Global,
                Some(&owner) if owner == seat(fence) => ProxySpace::SharedCta,
                Some(owner) if owner.level_with(seat(fence)) == Scope::Cluster => {
                    ProxySpace::SharedCluster
                }
                Some(_) => return false,
            };
            space.includes(needed)
                && base.has(fence, issue)
                && (!events.code.strict_proxies || seat(fence) == seat(issue))
        };
        (is_async && seat(origin) == seat(access) && base.has(event, issue))
            || members(base.0[event]).any(is_fence)
    };
    events
        .asynchronous
        .iter()
        .filter(follows)
        .fold(0, |all, it| all | bit(it.0))
}

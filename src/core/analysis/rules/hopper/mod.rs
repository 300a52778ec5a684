//! The rules for mbarriers, the cluster barrier and proxy fences. Such an operation is needed where two
//! conflicting accesses lie on a path through it. No ordinary fence subsumes it, so this advice holds
//! whatever becomes of those.

mod barriers;
mod proxies;
mod sides;

pub use sides::Hopper;

use super::need::{Need, Query};
use crate::model::SiteKind;

/// `for_review` makes the assumptions of advice to review.
pub fn need(hopper: &Hopper, query: Query, kind: SiteKind, for_review: bool) -> Need {
    match kind {
        SiteKind::ProxyFence => proxies::need(hopper, query, for_review),
        _ => barriers::need(hopper, query, for_review),
    }
}

//! What an operation's scope and order cost one warp, in cycles, on an H100. `docs/results.md` has the
//! measurements, under "What an operation costs".

use crate::model::{Edit, Order, ProxySpace, Rework, Scope, Semantics, SiteKind};

const BLOCK_FENCE: u64 = 4;
const BLOCK_ORDERED_ATOMIC: u64 = 36;
/// The first load after an acquire misses L1.
const ACQUIRE: u64 = 261;
const RELEASE_GPU: u64 = 641;
const RELEASE_SYS: u64 = 1306;
/// A strong load of more than block scope bypasses L1.
const BYPASS_L1: u64 = 238;

/// Over a plain access, a relaxed atomic or barrier, or no fence. `sc` costs what `acq_rel` does, and
/// cluster scope what gpu scope does. `space` is a proxy fence's, as written.
pub fn cycles(kind: SiteKind, edit: Edit, space: Option<ProxySpace>) -> u64 {
    let Some(Semantics { scope, order }) = edit.semantics() else {
        return 0;
    };
    let space = match edit.rework() {
        Some(Rework::BlockFenceBefore) => return BLOCK_FENCE,
        Some(Rework::Space(space)) => Some(space),
        _ => space,
    };
    match space {
        Some(ProxySpace::SharedCta | ProxySpace::Global) => return BLOCK_FENCE,
        Some(_) => return RELEASE_GPU,
        None => {}
    }
    let release = match scope {
        Scope::Block if kind == SiteKind::Fence => return BLOCK_FENCE,
        Scope::Block if kind == SiteKind::Atomic && order != Order::Relaxed => {
            return BLOCK_ORDERED_ATOMIC;
        }
        Scope::Block => return 0,
        Scope::Cluster | Scope::Gpu => RELEASE_GPU,
        Scope::Sys => RELEASE_SYS,
    };
    u64::from(order.releases()) * release
        + u64::from(order.acquires()) * ACQUIRE
        + u64::from(kind == SiteKind::Load) * BYPASS_L1
}

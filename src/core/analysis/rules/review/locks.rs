//! Finds the flags that are plain locks. Taking one tells other threads nothing, and neither does the
//! value that freeing it returns.

use super::arrays::Array;
use super::polling;
use crate::analysis::graph::scenario::Scenario;
use crate::model::{AtomicOp, SiteId};

/// Whether one constant takes it and another frees it, and any other read only waits to try.
pub fn is_plain_lock(scenario: &Scenario, array: &Array) -> bool {
    let Some((_, first)) = array.writes().find(|(_, write)| !write.steers.is_empty()) else {
        return false;
    };
    let takes_or_frees = array
        .writes()
        .all(|(site, write)| match write.steers.is_empty() {
            true => array.unlocks().contains(&site) && write.operands.value != first.operands.value,
            false => {
                matches!(write.operation, Some(AtomicOp::Cas | AtomicOp::Exch))
                    && write.operands == first.operands
            }
        });
    let only_waits = |read: SiteId| {
        let mut next = polling::next_accesses(scenario, read).into_iter();
        next.all(|site| array.has(site))
    };
    let mut loads = array.reads().filter(|(_, read)| !read.kind.writes());
    (array.is_recorded() || array.is_in_shared_memory())
        && array.is_taken_and_freed()
        && takes_or_frees
        && array.writes().all(|it| it.1.operands.value.is_some())
        && loads.all(|(site, _)| only_waits(site))
}

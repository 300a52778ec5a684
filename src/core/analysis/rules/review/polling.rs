//! Loops that read a flag until its value suits them, and the fences inside those loops.

use super::arrays::Array;
use crate::analysis::graph::scenario::Scenario;
use crate::analysis::graph::search::Along;
use crate::analysis::graph::sharing::class_of;
use crate::model::SiteId;
use fixedbitset::FixedBitSet;
use petgraph::Direction::{Incoming, Outgoing};

/// Whether some thread waits for one of these words to change. A loop that only moves on to the next
/// word, as in a walk along a list, does not wait.
pub fn is_awaited(scenario: &Scenario, array: &Array) -> bool {
    array.reads().any(|(site, read)| {
        if read.address_from.flags.iter().any(|&it| array.has(it)) {
            return false;
        }
        let next = until_the_next_access(scenario, site, site);
        let mut tests = read.steers.iter().filter(|it| next.contains(it));
        tests.any(|&test| {
            let ways = &scenario.code.site(test).next;
            let retries = ways.iter().filter(|&&way| retries(scenario, site, way));
            (1..ways.len()).contains(&retries.count())
        })
    })
}

/// The fences between this read and a branch that can repeat it, with no other access in the loop.
pub fn fences_after(scenario: &Scenario, read: SiteId) -> Vec<SiteId> {
    let code = scenario.code;
    let mut fences = until_the_next_access(scenario, read, read);
    fences.retain(|&fence| code.op(fence).is_fence());
    if fences.is_empty() || !scenario.spend(code.sites.len()) {
        return Vec::new();
    }
    let ends = |site| ends_the_loop(scenario, read, site);
    let tries = code.ids().filter(|&it| is_try(scenario, read, it));
    let before_a_try = leading_to(scenario, tries, ends);
    let tests = code.steers(read).iter().copied();
    let before_a_test = leading_to(scenario, tests.filter(|it| before_a_try[it.index()]), ends);
    fences.retain(|fence| before_a_test[fence.index()]);
    fences
}

/// The sites from which a thread can get to one of the goals, with none that `ends` the way at its start or on it.
pub fn leading_to(
    scenario: &Scenario,
    goals: impl IntoIterator<Item = SiteId>,
    ends: impl Fn(SiteId) -> bool,
) -> FixedBitSet {
    let paths = scenario.paths(Incoming, Along::ProgramOrder);
    scenario.set_of(paths.short_of(ends).sites(goals))
}

/// The accesses that can come next after this read.
pub fn next_accesses(scenario: &Scenario, read: SiteId) -> Vec<SiteId> {
    let mut next = until_the_next_access(scenario, read, read);
    next.retain(|&site| ends_the_loop(scenario, read, site));
    next
}

/// Whether two sites are the same read, but for unrolling.
pub fn is_copy(scenario: &Scenario, read: SiteId, site: SiteId) -> bool {
    let class = class_of(scenario.code, site);
    site == read || (class.is_some() && class == class_of(scenario.code, read))
}

/// Such a copy whose value decides a branch.
fn is_try(scenario: &Scenario, read: SiteId, site: SiteId) -> bool {
    is_copy(scenario, read, site) && !scenario.code.steers(site).is_empty()
}

fn retries(scenario: &Scenario, read: SiteId, from: SiteId) -> bool {
    if ends_the_loop(scenario, read, from) {
        return is_try(scenario, read, from);
    }
    until_the_next_access(scenario, read, from)
        .iter()
        .any(|&it| is_try(scenario, read, it))
}

/// The sites after `from`, up to and with the next accesses.
fn until_the_next_access(scenario: &Scenario, read: SiteId, from: SiteId) -> Vec<SiteId> {
    let ends = |site| ends_the_loop(scenario, read, site);
    let paths = scenario.paths(Outgoing, Along::ProgramOrder);
    paths.until(ends).sites([from])
}

/// A loop that polls global memory may tell its block the result through shared memory.
fn ends_the_loop(scenario: &Scenario, read: SiteId, site: SiteId) -> bool {
    let is_global = |site| class_of(scenario.code, site).is_some();
    is_global(site) || (!is_global(read) && scenario.code.access(site).is_some())
}

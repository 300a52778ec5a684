//! Weak accesses that are neither a race to report nor a hand-off to protect.

use super::users::{Class, Users};
use crate::analysis::graph::scenario::{Half, Scenario};
use crate::analysis::graph::search::Along;
use crate::model::{Access, AccessKind, AtomicOp, SiteId, Strength};
use petgraph::Direction::Outgoing;

pub fn is_harmless(users: &Users) -> bool {
    are_separate_bytes(users) || are_first_guesses(users)
}

/// Blocks that write bytes of one word need not share any. Such a word matters only as a flag.
fn are_separate_bytes(users: &Users) -> bool {
    let is_narrow = |it: &Access| it.width.is_some_and(|bytes| bytes < 4);
    let mut writers = users.classes.iter().filter(|class| class.writes);
    let mut address_inputs = users.code.accesses().flat_map(|it| &it.address_from.flags);
    let readers = users.sites(|class| !class.writes);
    writers.all(|class| users.accesses_of(class).any(is_narrow))
        && !users.steers()
        && !address_inputs.any(|from| readers.contains(from))
}

/// Whether each weak access is the plain load that starts a compare-and-swap loop. A stale guess costs
/// one more round.
fn are_first_guesses(users: &Users) -> bool {
    let is_update =
        |it: &&Access| it.operation == Some(AtomicOp::Cas) && it.operands.expected.is_none();
    let swaps = Vec::from_iter(users.accesses().filter(is_update));
    // The loop's test compares the guess with what the swap found.
    let is_guess = |load: &Access| {
        let is_tested = |swap: &&Access| swap.steers.iter().any(|it| load.steers.contains(it));
        load.strength == Strength::Plain && swaps.iter().any(is_tested)
    };
    let is_excused = |class: &Class| !class.writes && users.accesses_of(class).any(is_guess);
    let mut weak = users.classes.iter().filter(|class| class.is_weak);
    !swaps.is_empty() && weak.all(is_excused)
}

/// Whether only the winner of an election touches the words, as in Dekker's entry protocol: each party
/// sets a flag, passes an `sc` fence, and stays away if it then sees another's. The winner never leaves.
pub fn is_for_one_winner(scenario: &Scenario, users: &Users) -> bool {
    let (code, level) = (users.code, users.group.level);
    let own = users.sites(|_| true);
    let after = |starts: &[SiteId], is_wanted: &dyn Fn(SiteId) -> bool| {
        let mut found = scenario
            .paths(Outgoing, Along::SyncEdges(level))
            .sites(starts);
        found.retain(|&site| is_wanted(site));
        found
    };
    let writes_flag =
        |site| scenario.is_flag_for(Half::Release, site, level) && !own.contains(&site);
    if !after(&own, &writes_flag).is_empty() {
        return false;
    }
    let claims = Vec::from_iter(code.ids().filter(|&it| writes_flag(it)));
    let is_sc = |site| scenario.is_sc(site, level);
    let tests = after(&after(&claims, &is_sc), &|site| {
        scenario.touches_flag(site, level)
    });
    let tests = tests.iter().filter_map(|&site| code.access(site));
    let branches = tests
        .filter(|it| it.kind == AccessKind::Load)
        .flat_map(|it| &it.steers);
    let guarded = scenario.flow().dependents(branches.copied());
    own.iter().all(|site| guarded[site.index()])
}

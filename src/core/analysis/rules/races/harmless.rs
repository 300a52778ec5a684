//! Weak accesses that are neither a race to report nor a hand-off to protect.

use super::users::{Class, Users};
use crate::model::{Access, AtomicOp, Strength};

pub fn is_harmless(users: &Users) -> bool {
    are_separate_bytes(users) || are_first_guesses(users)
}

/// Blocks that write bytes of one word need not share any. Such a word matters only as a flag.
fn are_separate_bytes(users: &Users) -> bool {
    let is_narrow = |it: &Access| it.width.is_some_and(|bytes| bytes < 4);
    let mut writers = users.classes.iter().filter(|class| class.writes);
    let mut addresses = users.code.sites.iter().filter_map(|it| it.op.access());
    let readers = users.sites(|class| !class.writes);
    writers.all(|class| users.accesses_of(class).any(is_narrow))
        && !users.steers()
        && !addresses.any(|it| {
            it.address_from
                .flags
                .iter()
                .any(|from| readers.contains(from))
        })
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

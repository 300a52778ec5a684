//! Merges the facts of launches that shared memory in the same way.

use crate::model::{Facts, Group};

/// Past this many ways of sharing, a kernel's further ones are merged, and count as coarse.
pub(super) const MOST_SHAPES: usize = 64;
/// Above the words of the widest single flag, a group's size tells the rules nothing more.
const MANY_WORDS: u64 = 9;

fn same_words(a: &Group, b: &Group) -> bool {
    (a.level, &a.classes, a.memory) == (b.level, &b.classes, b.memory)
}

fn same_launch(a: &Facts, b: &Facts) -> bool {
    (a.device, a.blocks == 1, a.blocks_per_cluster)
        == (b.device, b.blocks == 1, b.blocks_per_cluster)
}

fn same_shape(a: &Facts, b: &Facts) -> bool {
    let alike = |(a, b): (&Group, &Group)| {
        same_words(a, b) && a.words.min(MANY_WORDS) == b.words.min(MANY_WORDS)
    };
    same_launch(a, b)
        && (a.coarse, a.groups.len()) == (b.coarse, b.groups.len())
        && a.groups.iter().zip(&b.groups).all(alike)
}

/// Returns whether `into` learned anything but counts.
fn absorb(into: &mut Facts, facts: Facts) -> bool {
    let size = |facts: &Facts| facts.groups.len() + facts.quiet.len() + facts.executions.len();
    let before = (size(into), into.single_stores.clone());
    into.single_stores.retain(|class, overwrote| {
        let other = facts.single_stores.get(class);
        other
            .inspect(|&&it| *overwrote = it.max(*overwrote))
            .is_some()
    });
    let kept = into.kept_by_threads.take();
    let both = kept.as_ref().zip(facts.kept_by_threads.as_ref());
    into.kept_by_threads = both.map(|(old, new)| old | new);
    into.launches += facts.launches;
    into.blocks = into.blocks.max(facts.blocks);
    into.threads_per_block = into.threads_per_block.max(facts.threads_per_block);
    into.quiet.extend(facts.quiet);
    for (site, count) in facts.executions {
        let total = into.executions.entry(site).or_default();
        *total = total.saturating_add(count);
    }
    for group in facts.groups {
        match into
            .groups
            .iter_mut()
            .find(|known| same_words(known, &group))
        {
            Some(known) => known.words = known.words.max(group.words),
            None => into.groups.push(group),
        }
    }
    size(into) != before.0 || into.single_stores != before.1 || into.kept_by_threads != kept
}

/// Returns whether `known` learned anything but counts.
pub(super) fn add_to(known: &mut Vec<Facts>, facts: Facts) -> bool {
    let crowded = known.len() >= MOST_SHAPES;
    if let Some(same) = known.iter_mut().find(|known| same_shape(known, &facts)) {
        absorb(same, facts)
    } else if let Some(last) = known
        .iter_mut()
        .rfind(|known| crowded && same_launch(known, &facts))
    {
        last.coarse = true;
        absorb(last, facts)
    } else {
        known.push(facts);
        true
    }
}

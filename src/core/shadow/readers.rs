//! Learns which of a kernel's loads read only memory that their launch leaves alone.
//!
//! No advice depends on which words those are, so later launches mark their whole lines, which costs less.
//! A wrong guess only makes words look more shared, and is not made twice.

use super::layout::{SA_CLASSES_PER_BANK, SA_PAGE_SHIFT};
use crate::model::{ClassId, Group, MemoryKind, SiteGraph};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

/// Each word has a bit for each class of the first bank.
#[derive(Default)]
pub struct Readers {
    seen: AtomicU32,
    ruled_out: AtomicU32,
}

fn bits<'a>(groups: impl Iterator<Item = &'a Group>) -> u32 {
    let classes = groups.flat_map(|group| &group.classes);
    let classes = classes.filter(|class| class.0 < SA_CLASSES_PER_BANK);
    classes.fold(0, |bits, class| bits | 1 << class.0)
}

/// The start of its allocation, or else of its page.
fn place(group: &Group) -> u64 {
    let page = group.address.0 >> SA_PAGE_SHIFT << SA_PAGE_SHIFT;
    group.allocation.as_ref().map_or(page, |it| it.base.0)
}

fn all_but_plain_loads(graph: &SiteGraph) -> BTreeSet<ClassId> {
    let others = graph
        .accesses()
        .filter(|it| it.kind.writes() || it.is_strong());
    others.filter_map(|it| it.class).collect()
}

impl Readers {
    /// The classes that have run, and have only ever met plain loads in the device allocations that they read.
    pub fn classes(&self) -> u32 {
        self.seen.load(SeqCst) & !self.ruled_out.load(SeqCst)
    }

    /// Takes one launch's groups before they are merged, and returns the classes that they rule out.
    pub fn learn(&self, graph: &SiteGraph, groups: &[Group]) -> u32 {
        let others = all_but_plain_loads(graph);
        let matters = |group: &&Group| {
            group.memory != MemoryKind::Device || group.classes.iter().any(|it| others.contains(it))
        };
        let places = BTreeSet::from_iter(groups.iter().filter(matters).map(place));
        let ruled_out = bits(groups.iter().filter(|group| places.contains(&place(group))));
        self.ruled_out.fetch_or(ruled_out, SeqCst);
        self.seen.fetch_or(bits(groups.iter()), SeqCst);
        ruled_out
    }
}

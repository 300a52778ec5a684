//! Follows each thread's own events, as the published tool does: a store goes with its thread's next
//! gpu-scope fence, and a plain load with the previous one. A fence is kept if such a word turns out to
//! be shared. Only `--rules paper` uses the result.
//!
//! Events of different threads come in any order, but those of one thread in program order.

use super::fold::{Fold, Touch};
use crate::model::{AccessKind, ClassId, Op, SiteGraph, SiteId};
use crate::reachability::{reachable, reversed};
use crate::shadow::layout::{SA_EVENT_LANE_FENCE, SaEvent};
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// The most threads, waiting stores and fenced pages of one launch, in all. Past it none is followed.
const MOST_ENTRIES: usize = 1 << 22;

#[derive(Clone, Copy)]
enum Role {
    Fence,
    /// One that a fence may follow.
    Store,
    PlainLoad,
}

/// What a kernel's sites mean to the published rules.
pub struct Roles {
    by_site: Vec<Option<Role>>,
    writing_classes: FixedBitSet,
}

impl Roles {
    pub fn new(graph: &SiteGraph) -> Roles {
        let leads_to_fence = leads_to_fence(graph);
        let role = |id: SiteId| match graph.op(id) {
            Op::Access(access) => match access.kind {
                AccessKind::Store if leads_to_fence[id.index()] => Some(Role::Store),
                AccessKind::Load if !access.is_strong() => Some(Role::PlainLoad),
                _ => None,
            },
            op => op.is_gpu_fence().then_some(Role::Fence),
        };
        let writes = graph.accesses().filter(|access| access.kind.writes());
        Roles {
            by_site: graph.ids().map(role).collect(),
            writing_classes: writes.filter_map(|it| Some(it.class?.0 as usize)).collect(),
        }
    }
}

/// Most stores are a kernel's results, after its last fence. They need not wait for one.
fn leads_to_fence(graph: &SiteGraph) -> FixedBitSet {
    let fences = graph.those(Op::is_gpu_fence).map(SiteId::index);
    reachable(&reversed(&graph.successors()), fences, |_, _| true)
}

/// By fence and page: a bit for each word that keeps the fence if it is shared.
#[derive(Default)]
pub struct FencedWords(FxHashMap<(SiteId, u64), u64>);

impl FencedWords {
    fn add(&mut self, fence: SiteId, (page, words): (u64, u64)) {
        *self.0.entry((fence, page)).or_default() |= words;
    }

    /// The fences that the pages of this fold keep, once it has all of the launch's accesses to them.
    pub fn kept(&self, roles: &Roles, fold: &Fold) -> BTreeSet<SiteId> {
        let writes = |class: &ClassId| roles.writing_classes.contains(class.0 as usize);
        let mut kept = BTreeSet::new();
        for (&(fence, page), &words) in &self.0 {
            if !kept.contains(&fence) && fold.is_shared(page, words, writes) {
                kept.insert(fence);
            }
        }
        kept
    }
}

#[derive(Default)]
struct Thread {
    previous_fence: Option<SiteId>,
    /// Since that fence: pages, each with a bit for the words.
    stores: Vec<(u64, u64)>,
}

/// The threads of one launch.
#[derive(Default)]
pub struct Threads {
    /// By block and thread. A thread comes in with its first store or fence.
    all: FxHashMap<(u32, u16), Thread>,
    waiting_stores: usize,
    fenced: FencedWords,
    is_too_large: bool,
}

impl Threads {
    pub fn follow(&mut self, roles: &Roles, events: &[SaEvent]) {
        self.follow_within(MOST_ENTRIES, roles, events);
    }

    /// `None` if the launch was too large.
    pub fn into_fenced_words(self) -> Option<FencedWords> {
        (!self.is_too_large).then_some(self.fenced)
    }

    fn follow_within(&mut self, most_entries: usize, roles: &Roles, events: &[SaEvent]) {
        for event in events {
            if self.is_too_large {
                return;
            }
            if let Some(&Some(role)) = roles.by_site.get(event.site as usize) {
                self.add(role, event);
            }
            if self.all.len() + self.waiting_stores + self.fenced.0.len() > most_entries {
                *self = Threads {
                    is_too_large: true,
                    ..Threads::default()
                };
            }
        }
    }

    fn add(&mut self, role: Role, event: &SaEvent) {
        let id = (event.block, event.thread);
        let pieces = Touch::of(event).into_iter().flat_map(Touch::by_page);
        let pieces = pieces.map(|(page, piece)| (page, piece.words_in_page()));
        match role {
            Role::Fence if u32::from(event.kind) == SA_EVENT_LANE_FENCE => {
                let (thread, fence) = (self.all.entry(id).or_default(), SiteId(event.site));
                thread.previous_fence = Some(fence);
                self.waiting_stores -= thread.stores.len();
                for store in std::mem::take(&mut thread.stores) {
                    self.fenced.add(fence, store);
                }
            }
            Role::Fence => {}
            Role::Store => {
                for (page, words) in pieces {
                    let stores = &mut self.all.entry(id).or_default().stores;
                    match stores.last_mut() {
                        Some(last) if last.0 == page => last.1 |= words,
                        _ => {
                            stores.push((page, words));
                            self.waiting_stores += 1;
                        }
                    }
                }
            }
            Role::PlainLoad => {
                if let Some(fence) = self.all.get(&id).and_then(|it| it.previous_fence) {
                    pieces.for_each(|piece| self.fenced.add(fence, piece));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests;

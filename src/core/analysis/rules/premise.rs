//! What advice to review may assume of some words, beyond that each flag has fences of its own.

use crate::model::{Allocation, SiteId};

#[derive(Clone, Debug)]
pub struct Premise {
    pub kind: PremiseKind,
    /// The accesses to the words. For a polling fence, only the reads that it follows.
    pub sites: Vec<SiteId>,
    /// For data: the accesses to the lock or flag that guards it.
    pub guard: Vec<SiteId>,
    pub allocation: Option<Allocation>,
}

/// The most specific first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PremiseKind {
    /// Volatile or atomic words that are only accessed under a lock are data.
    LockedData,
    /// So are those that a flag follows when they are written, and precedes when they are read.
    PublishedData,
    /// The value read says nothing about other memory, so the words need no order.
    WholeMessage,
    /// A fence between a read and the test that repeats it is there to acquire.
    PollingFence,
    /// Taking a lock needs no release, and freeing it no acquire.
    Lock,
}

//! What advice does to an operation.

use super::{ProxySpace, Scope, Semantics, SiteId};
use serde::{Deserialize, Serialize};

/// What to do to one operation. Code that only asks what is left of the operation calls the
/// methods, so a new kind of edit concerns only the code that words it or carries it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Edit {
    /// Only a fence is ever removed.
    Remove,
    /// Give it this scope and order.
    Set(Semantics),
    /// The same, with a further change.
    Rework(Semantics, Rework),
}

impl Edit {
    /// Of the operation afterwards, if it is still there.
    pub fn semantics(self) -> Option<Semantics> {
        match self {
            Edit::Remove => None,
            Edit::Set(semantics) | Edit::Rework(semantics, _) => Some(semantics),
        }
    }

    pub fn rework(self) -> Option<Rework> {
        match self {
            Edit::Rework(_, how) => Some(how),
            _ => None,
        }
    }

    /// Whether it leaves all that `other` leaves. Both leave the operation where it is.
    pub fn includes(self, other: Edit) -> bool {
        let Some(theirs) = other.semantics() else {
            return true;
        };
        self.keeps(theirs)
            && match (self.rework(), other.rework()) {
                (Some(Rework::Space(own)), Some(Rework::Space(other))) => own.includes(other),
                (Some(Rework::Space(_)), _) => false,
                (None, Some(Rework::BlockFenceBefore)) => self.semantics() != Some(theirs),
                _ => true,
            }
    }

    pub fn scope(self) -> Option<Scope> {
        self.semantics().map(|it| it.scope)
    }

    /// Whether the operation is at least this strong afterwards.
    pub fn keeps(self, needed: Semantics) -> bool {
        (self.semantics())
            .is_some_and(|it| it.scope >= needed.scope && it.order.includes(needed.order))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rework {
    /// A fence of block scope goes before a relaxed cluster barrier, for the data of the block's own threads.
    BlockFenceBefore,
    /// A proxy fence gets this state space.
    Space(ProxySpace),
    /// A fence leaves its polling loop, and stands after it.
    AfterLoop,
    /// A fence that all threads run goes to those that then write the flag.
    ToSignal {
        leaves_block_fence: bool,
        /// What it can be if it stays.
        in_place: Semantics,
    },
}

impl Rework {
    pub fn moves(self) -> bool {
        matches!(self, Rework::AfterLoop | Rework::ToSignal { .. })
    }
}

/// A way out of a branch, on which a moved fence is to stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Landing {
    /// The copy of the fence that goes there.
    pub from: SiteId,
    pub branch: SiteId,
    pub way: SiteId,
    /// The read that the loop polls with, or the write that follows.
    pub flag: SiteId,
}

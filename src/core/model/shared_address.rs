//! Where in shared memory an operation goes, as far as the code says. Shared memory is not recorded.

use serde::{Deserialize, Serialize};

/// The default may be anywhere in the shared memory of any block of the cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct SharedAddress {
    /// It is in the thread's own block.
    pub is_own: bool,
    /// An index into [`super::SiteGraph::shared_variables`].
    pub variable: Option<u32>,
    /// The least and the greatest offset in that variable at which it may start.
    pub offsets: Option<[u32; 2]>,
    pub bytes: Option<u32>,
    /// A guess, which only the search for races uses.
    pub anchor: Option<Anchor>,
}

/// The constant part of an address: where the array starts that it indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Anchor {
    pub variable: u32,
    pub offset: u32,
}

impl SharedAddress {
    /// If both are in the same block.
    pub fn may_overlap(self, other: SharedAddress) -> bool {
        let ends_before = |a: SharedAddress, b: SharedAddress| {
            Some(a.offsets?[1].saturating_add(a.bytes?) <= b.offsets?[0])
        };
        self.variable.zip(other.variable).is_none_or(|(a, b)| {
            a == b
                && ends_before(self, other) != Some(true)
                && ends_before(other, self) != Some(true)
        })
    }

    /// Whether both index one array, or one starts within the other's bytes.
    pub fn seems_to_overlap(self, other: SharedAddress) -> bool {
        let Some((a, b)) = self.anchor.zip(other.anchor) else {
            return false;
        };
        let covers = |own: SharedAddress, from: Anchor, to: Anchor| {
            (to.offset.checked_sub(from.offset)).is_some_and(|it| it < own.bytes.unwrap_or(1))
        };
        a.variable == b.variable
            && self.may_overlap(other)
            && (covers(self, a, b) || covers(other, b, a))
    }

    /// Whether it is the same in every round of a loop, as no stage of a pipeline is.
    pub fn is_fixed(self) -> bool {
        self.offsets.is_some_and(|[first, last]| first == last)
    }
}

//! Scopes, orders and state spaces, as the PTX memory model has them.

use serde::{Deserialize, Serialize};
use strum::Display;

/// A set of threads, narrowest first. Also the level at which a word is shared.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Scope {
    Block,
    Cluster,
    Gpu,
    Sys,
}

impl Scope {
    pub const ALL: [Scope; 4] = [Scope::Block, Scope::Cluster, Scope::Gpu, Scope::Sys];
}

/// A memory order. The derived ordering is for sorting only: see [`Order::includes`].
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Order {
    Relaxed,
    Acquire,
    Release,
    AcqRel,
    Sc,
}

impl Order {
    pub fn from_halves(acquires: bool, releases: bool) -> Order {
        match (acquires, releases) {
            (false, false) => Order::Relaxed,
            (true, false) => Order::Acquire,
            (false, true) => Order::Release,
            (true, true) => Order::AcqRel,
        }
    }

    pub fn acquires(self) -> bool {
        matches!(self, Order::Acquire | Order::AcqRel | Order::Sc)
    }

    pub fn releases(self) -> bool {
        matches!(self, Order::Release | Order::AcqRel | Order::Sc)
    }

    /// The weakest order that includes both.
    pub fn join(self, other: Order) -> Order {
        if self == Order::Sc || other == Order::Sc {
            return Order::Sc;
        }
        Order::from_halves(
            self.acquires() || other.acquires(),
            self.releases() || other.releases(),
        )
    }

    /// Whether this order gives all that `other` gives.
    pub fn includes(self, other: Order) -> bool {
        self.join(other) == self
    }
}

/// The scope and order of one operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Semantics {
    pub scope: Scope,
    pub order: Order,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Space {
    Global,
    /// The block's own shared memory.
    Shared,
    /// The shared memory of any block in the cluster.
    ClusterShared,
    /// Any of these, or the thread's own memory.
    Generic,
}

/// The first PTX ISA version with `fence.acquire` and `fence.release`.
pub const ONE_WAY_FENCES_VERSION: u32 = 86;

/// Whether code for this target can have those fences. Machine code has no version.
pub fn has_one_way_fences(arch: u32, ptx_version: Option<u32>) -> bool {
    arch >= 90 && ptx_version.is_none_or(|version| version >= ONE_WAY_FENCES_VERSION)
}

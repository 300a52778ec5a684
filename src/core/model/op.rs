//! What a site does: an access, a fence, a barrier or control flow.
//!
//! A recording does not store the fields that are skipped here, since its opcodes hold them.

use super::{Idiom, Order, Scope, Semantics, SharedAddress, Space};
use serde::{Deserialize, Serialize};
use strum::Display;

/// An index into a site graph's sites.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SiteId(pub u32);

impl SiteId {
    pub const ENTRY: SiteId = SiteId(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Sites that the shadow does not tell apart: the strong sites of one source line, or the plain
/// sites of one kind between the same synchronizing operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ClassId(pub u32);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    /// The entry, a branch or a join: control flow only.
    Flow,
    Exit,
    Access(Access),
    Fence(Semantics),
    ProxyFence(ProxyFence),
    Barrier(Barrier),
    /// `griddepcontrol.wait`.
    WaitForGrid,
    /// May touch memory or synchronize in a way that is not understood. The text says what it is.
    Opaque(String),
}

impl Op {
    pub const WARP_BARRIER: Op = Op::Barrier(Barrier::Warp(Joins::AnyInstruction));

    pub fn proxy_fence(scope: Scope) -> Op {
        Op::ProxyFence(ProxyFence {
            scope,
            kind: None,
            space: None,
        })
    }

    pub fn mbarrier(waits: bool, semantics: Semantics) -> Op {
        Op::Barrier(Barrier::Mbarrier {
            waits,
            semantics,
            for_copy: false,
            is_implicit: false,
            shared: SharedAddress::default(),
        })
    }

    pub fn is_fence(&self) -> bool {
        matches!(self, Op::Fence(_))
    }

    pub fn is_sc_fence(&self) -> bool {
        matches!(self, Op::Fence(own) if own.order == Order::Sc)
    }

    /// A fence of gpu scope or wider.
    pub fn is_gpu_fence(&self) -> bool {
        matches!(self, Op::Fence(own) if own.scope >= Scope::Gpu)
    }

    pub fn is_proxy_fence(&self, kind: ProxyKind) -> bool {
        matches!(self, Op::ProxyFence(own) if own.kind == Some(kind))
    }

    /// The state space of a `fence.proxy.async`.
    pub fn proxy_space(&self) -> Option<ProxySpace> {
        match self {
            Op::ProxyFence(fence) => fence.space,
            _ => None,
        }
    }

    pub fn is_barrier(&self) -> bool {
        matches!(self, Op::Barrier(_))
    }

    pub fn is_mbarrier(&self) -> bool {
        matches!(self, Op::Barrier(Barrier::Mbarrier { .. }))
    }

    pub fn is_cluster_arrival(&self) -> bool {
        matches!(self, Op::Barrier(Barrier::Cluster { waits: false, .. }))
    }

    pub fn is_cluster_wait(&self) -> bool {
        matches!(self, Op::Barrier(Barrier::Cluster { waits: true, .. }))
    }

    /// An arrival at an mbarrier or at the cluster barrier writes it.
    pub fn writes(&self) -> bool {
        match self {
            Op::Barrier(Barrier::Mbarrier { waits, .. } | Barrier::Cluster { waits, .. }) => !waits,
            _ => self.access().is_some_and(|it| it.kind.writes()),
        }
    }

    /// A wait there reads it.
    pub fn reads(&self) -> bool {
        match self {
            Op::Barrier(Barrier::Mbarrier { waits, .. } | Barrier::Cluster { waits, .. }) => *waits,
            _ => self.access().is_some_and(|it| it.kind.reads()),
        }
    }

    pub fn is_strong(&self) -> bool {
        self.access().is_some_and(Access::is_strong)
    }

    /// Whether it is an access that is atomic with respect to parties at this level.
    pub fn is_strong_at(&self, level: Scope) -> bool {
        self.is_strong() && self.semantics().is_none_or(|it| it.scope >= level)
    }

    pub fn access(&self) -> Option<&Access> {
        match self {
            Op::Access(access) => Some(access),
            _ => None,
        }
    }

    /// The scope and order of a fence, an atomic, or a relaxed, acquire or release access.
    pub fn semantics(&self) -> Option<Semantics> {
        match self {
            Op::Fence(semantics)
            | Op::Access(Access {
                strength: Strength::Scoped(semantics),
                ..
            }) => Some(*semantics),
            _ => None,
        }
    }

    /// The same, with the barriers that have their own.
    pub fn ordering(&self) -> Option<Semantics> {
        match *self {
            Op::Barrier(Barrier::Mbarrier { semantics, .. }) => Some(semantics),
            Op::Barrier(Barrier::Cluster { order, .. }) => Some(Semantics {
                scope: Scope::Cluster,
                order,
            }),
            _ => self.semantics(),
        }
    }

    /// What a verdict would call it, and its scope and order.
    pub fn as_written(&self) -> Option<(SiteKind, Semantics)> {
        let kind = match *self {
            Op::Access(ref access) => access.kind.into(),
            Op::Fence(_) => SiteKind::Fence,
            Op::ProxyFence(ProxyFence { scope, .. }) => {
                let order = Order::AcqRel;
                return Some((SiteKind::ProxyFence, Semantics { scope, order }));
            }
            Op::Barrier(Barrier::Cluster { waits: false, .. }) => SiteKind::ClusterArrive,
            Op::Barrier(Barrier::Mbarrier {
                is_implicit: true, ..
            }) => return None,
            Op::Barrier(Barrier::Mbarrier { waits: true, .. }) => SiteKind::MbarrierWait,
            Op::Barrier(Barrier::Mbarrier { waits: false, .. }) => SiteKind::MbarrierArrive,
            _ => return None,
        };
        Some((kind, self.ordering()?))
    }

    /// Where an access or an mbarrier's operation goes, if that is in shared memory.
    pub fn shared_address(&self) -> Option<SharedAddress> {
        match self {
            Op::Access(access) if access.space != Space::Global => Some(access.shared),
            Op::Barrier(Barrier::Mbarrier { shared, .. }) => Some(*shared),
            _ => None,
        }
    }
}

/// The kinds of operation that get a verdict.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum SiteKind {
    Fence,
    Atomic,
    Load,
    Store,
    #[strum(to_string = "proxy fence")]
    ProxyFence,
    #[strum(to_string = "mbarrier arrival")]
    MbarrierArrive,
    #[strum(to_string = "mbarrier wait")]
    MbarrierWait,
    #[strum(to_string = "cluster barrier")]
    ClusterArrive,
}

impl SiteKind {
    /// Whether it is a proxy fence, or an operation of an mbarrier or of the cluster barrier.
    pub fn is_hoppers(self) -> bool {
        self >= SiteKind::ProxyFence
    }
}

impl From<AccessKind> for SiteKind {
    fn from(kind: AccessKind) -> SiteKind {
        match kind {
            AccessKind::Load => SiteKind::Load,
            AccessKind::Store => SiteKind::Store,
            AccessKind::Atomic | AccessKind::Reduction => SiteKind::Atomic,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub kind: AccessKind,
    pub space: Space,
    pub strength: Strength,
    /// Bytes for each thread. `None` for a bulk, tensor or matrix access.
    pub width: Option<u32>,
    /// `None` where the access cannot touch global memory.
    pub class: Option<ClassId>,
    /// Whether any instruction reads the loaded value.
    pub value_used: bool,
    /// For a load or an atomic: the branches whose direction depends on its value.
    pub steers: Vec<SiteId>,
    /// Part of an asynchronous copy, which has a site where it is issued and one wherever it may be
    /// waited for. They share a class.
    pub asynchronous: bool,
    /// For the site of such a copy at a wait, in PTX.
    #[serde(default, skip_serializing_if = "is_default")]
    pub awaited: Option<Awaited>,
    #[serde(skip)]
    pub proxy: Proxy,
    #[serde(default, skip_serializing_if = "is_default")]
    pub shared: SharedAddress,
    #[serde(default, skip_serializing_if = "is_default")]
    pub address_from: AddressInputs,
    /// For a plain load: a bit for each of its 4-byte words that the source may not read, because the
    /// compiler widened the load or made it ahead of its condition.
    #[serde(default, skip_serializing_if = "is_default")]
    pub surplus_words: u8,
    /// For an atomic or a reduction, where its opcode says.
    #[serde(skip)]
    pub operation: Option<AtomicOp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub operands: Operands,
    #[serde(skip)]
    pub shape: Shape,
    /// For a strong scalar access, in PTX that may spin.
    #[serde(default, skip_serializing_if = "is_default")]
    pub idiom: Option<Box<Idiom>>,
}

impl Access {
    /// An access of which nothing more is known yet.
    pub fn new(kind: AccessKind, space: Space, strength: Strength) -> Access {
        Access {
            kind,
            space,
            strength,
            width: None,
            class: None,
            value_used: kind.reads(),
            steers: Vec::new(),
            asynchronous: false,
            awaited: None,
            proxy: Proxy::Generic,
            shared: SharedAddress::default(),
            address_from: AddressInputs::default(),
            surplus_words: 0,
            operation: None,
            operands: Operands::default(),
            shape: Shape::Scalar,
            idiom: None,
        }
    }

    pub fn is_strong(&self) -> bool {
        self.strength != Strength::Plain
    }
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Awaited {
    Whole,
    /// It is a bulk copy's write, and the wait has `.read`. So it may still be under way.
    SourceOnly,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Proxy {
    #[default]
    Generic,
    Async,
    /// The ISA does not say which of the two.
    Either,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtomicOp {
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
    Inc,
    Dec,
    Exch,
    Cas,
}

impl AtomicOp {
    /// Whether the word ends up the same in whatever order such updates reach it.
    pub fn commutes(self) -> bool {
        !matches!(self, AtomicOp::Exch | AtomicOp::Cas)
    }
}

/// The integer constants of a strong scalar write in PTX, zero-extended from its width. `None` for
/// any other operand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operands {
    /// What it stores, swaps in or combines with the word.
    pub value: Option<u64>,
    /// What a `cas` compares the word with.
    pub expected: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    #[default]
    Scalar,
    /// A vector, or a packed type such as `.f16x2`.
    Elements,
    /// A TMA copy through a tensor map.
    Tensor,
    /// The store of `mbarrier.init`.
    NewMbarrier,
}

/// A fence that orders only some accesses, so that it subsumes no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ProxyFence {
    pub scope: Scope,
    /// `None` where machine code does not say.
    #[serde(skip)]
    pub kind: Option<ProxyKind>,
    /// For a two-way `fence.proxy.async`, which is the one that gets advice.
    #[serde(skip)]
    pub space: Option<ProxySpace>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProxySpace {
    SharedCta,
    SharedCluster,
    Global,
    All,
}

impl ProxySpace {
    pub fn includes(self, other: ProxySpace) -> bool {
        self.join(other) == self
    }

    /// The narrowest that includes both.
    pub fn join(self, other: ProxySpace) -> ProxySpace {
        use ProxySpace::{All, SharedCluster, SharedCta};
        match (self, other) {
            _ if self == other => self,
            (SharedCta | SharedCluster, SharedCta | SharedCluster) => SharedCluster,
            _ => All,
        }
    }

    /// What follows `fence.proxy.async`.
    pub fn qualifier(self) -> &'static str {
        match self {
            ProxySpace::SharedCta => ".shared::cta",
            ProxySpace::SharedCluster => ".shared::cluster",
            ProxySpace::Global => ".global",
            ProxySpace::All => "",
        }
    }

    pub fn of_opcode(opcode: &str) -> Option<ProxySpace> {
        use ProxySpace::{All, Global, SharedCluster, SharedCta};
        let rest = opcode.split_once('.')?.1.strip_prefix("proxy.async")?;
        ([SharedCta, SharedCluster, Global, All].into_iter()).find(|it| it.qualifier() == rest)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyKind {
    Async,
    TensorMap,
    Alias,
    /// `fence.mbarrier_init`.
    MbarrierInit,
    /// A `sync_restrict` fence of the generic proxy.
    SharedOnly,
}

/// What an address may be computed from, beyond indices, parameters and constants.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AddressInputs {
    /// A plain load from global or constant memory, but for a pointer that all threads load and only
    /// add to. Also a clock, where the block was placed, and what the reader could not follow.
    pub data: bool,
    /// Constant memory, a clock or where the block was placed decides whether the access runs. These
    /// have no site that it could depend on.
    pub unseen_condition: bool,
    /// Atomics, strong loads, and plain loads from one address, which a lock can make a counter.
    /// Sorted. One site may stand for its class.
    pub flags: Vec<SiteId>,
    /// It moves with the block's index, by sums and products, and with nothing else that varies.
    pub follows_block: bool,
    /// A bit for each kernel argument or variable that it may start from. 0 if that is not known.
    pub bases: u64,
}

impl AddressInputs {
    /// Whether a loaded value decides the address.
    pub fn is_looked_up(&self) -> bool {
        self.data || !self.flags.is_empty()
    }

    /// As `bases`, but with every bit if they are not known.
    pub fn arrays(&self) -> u64 {
        if self.bases == 0 {
            u64::MAX
        } else {
            self.bases
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AccessKind {
    Load,
    Store,
    /// A read-modify-write that returns the old value.
    Atomic,
    /// A read-modify-write that is no read in the memory model: `red`.
    Reduction,
}

impl AccessKind {
    pub fn writes(self) -> bool {
        self != AccessKind::Load
    }

    pub fn reads(self) -> bool {
        matches!(self, AccessKind::Load | AccessKind::Atomic)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strength {
    Plain,
    /// Strong like `relaxed.sys`, but it gets no advice. Also `mmio` and asynchronous reductions.
    Volatile,
    Scoped(Semantics),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Barrier {
    /// `bar.sync`, `bar.red` or `bar.arrive`. Every one arrives.
    Block {
        /// `None` if it is in a register.
        id: Option<u32>,
        /// It has no thread count, so all threads that have not exited take part.
        whole_block: bool,
        waits: bool,
        #[serde(skip)]
        joins: Joins,
    },
    /// `bar.warp.sync`, or a warp or warpgroup collective.
    Warp(#[serde(skip)] Joins),
    /// An arrival at an mbarrier, or a wait on one.
    Mbarrier {
        waits: bool,
        semantics: Semantics,
        /// It belongs to an asynchronous copy: `expect_tx`, `complete_tx` or the copy's own arrival.
        #[serde(skip)]
        for_copy: bool,
        /// It is no `arrive`, `test_wait` or `try_wait` of the program's, and has no order to choose.
        #[serde(skip)]
        is_implicit: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        shared: SharedAddress,
    },
    /// `barrier.cluster.arrive` or `barrier.cluster.wait`.
    Cluster { waits: bool, order: Order },
}

/// Where the other threads of a barrier can be when they meet this one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Joins {
    #[default]
    AnyInstruction,
    /// They are in step: a block barrier is `.aligned`, or a warp's is a collective such as `shfl`.
    InStep,
}

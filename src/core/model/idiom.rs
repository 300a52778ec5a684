//! What the code alone shows of a strong access's part in a lock, a wait or a hand-off.
//!
//! Each statement holds on every path that a thread can take. What is not certain is left out.

use super::{Access, AccessKind, AtomicOp, SiteId};
use serde::{Deserialize, Serialize};
use std::sync::LazyLock;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Idiom {
    pub field: Option<Field>,
    pub wait: Option<Wait>,
    /// The locks that the thread has taken and not yet freed.
    pub holds: Vec<Earlier>,
    /// The waits that it follows, each by its latest pass.
    pub after_waits: Vec<Earlier>,
    /// For a store or an exchange: each constant that it may write. Empty if it may write another value.
    pub writes: Vec<Written>,
    /// The value that it stores or waits for, if all threads have the same: an epoch that the kernel is
    /// given, say. Within a kernel, equal numbers are equal values.
    pub epoch: Option<u32>,
    /// It stores one more than the thread has just waited for, in the same word.
    pub is_successor: bool,
    /// It draws a number that serves only as the value of this wait, which comes next.
    pub ticket_for: Option<Earlier>,
}

/// The address is `origin + offset`, plus a multiple of `stride`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    /// A kernel argument or a variable, numbered within the kernel.
    pub origin: u32,
    pub offset: i64,
    pub stride: u64,
}

/// One try of a spin that only success or a trap leaves. A failed try leaves no trace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    pub until: Until,
    /// It only looks before the real try, and lets the thread make it if that would succeed.
    pub is_peek: bool,
    /// More than that it passed can be told from the value.
    pub is_value_used: bool,
    /// For some values: the strong accesses and barriers that the thread may reach after reading that
    /// one, up to its next try of this spin.
    pub after: Vec<(u64, Vec<SiteId>)>,
}

/// What ends a spin. `None` stands for a value that is no constant, and that does not change meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Until {
    Equals(Option<u64>),
    Differs(u64),
    AtLeast(Option<u64>),
}

/// The thread has run one of these sites.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Earlier {
    pub sites: Vec<SiteId>,
    pub relation: Relation,
}

/// How a flag's address follows from that of its data. Within a kernel, equal numbers are equal rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    Same,
    /// One flag for each word of data, such as `flags[i]` for `data[i]`.
    Paired(u32),
    /// One flag for the whole grid.
    Fixed(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Written {
    pub value: u64,
    /// The thread's stores that precede the write of this value. They are the data, and this the flag.
    pub after_stores: Vec<Earlier>,
}

/// What a protocol takes for granted of a program's other runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Invariant {
    /// A counter neither wraps round nor passes a value that a thread still waits for.
    NoWaitIsOvertaken,
    /// As it did in every recorded launch.
    StatusStartsAtZero,
}

pub fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Idiom {
    /// All the sites that it names.
    pub fn sites(&self) -> impl Iterator<Item = &SiteId> {
        let stores = self.writes.iter().flat_map(|it| &it.after_stores);
        let earlier = (self.holds.iter().chain(&self.after_waits))
            .chain(&self.ticket_for)
            .chain(stores);
        let later = self
            .wait
            .iter()
            .flat_map(|it| &it.after)
            .flat_map(|it| &it.1);
        earlier.flat_map(|it| &it.sites).chain(later)
    }
}

impl Field {
    /// Whether accesses of this many bytes can overlap. `None` if the origins differ.
    pub fn meets(self, other: Field, bytes: u32) -> Option<bool> {
        let apart = self.offset.abs_diff(other.offset);
        let nearest = match gcd(self.stride, other.stride) {
            0 => apart,
            stride => (apart % stride).min(stride - apart % stride),
        };
        (self.origin == other.origin).then_some(nearest < bytes.into())
    }
}

impl Until {
    /// Whether this value ends the spin, where that is known.
    pub fn passes(self, value: u64) -> Option<bool> {
        match self {
            Until::Equals(wanted) => Some(value == wanted?),
            Until::Differs(unwanted) => Some(value != unwanted),
            // A larger value may be negative.
            Until::AtLeast(least) => (value <= i8::MAX as u64).then_some(value >= least?),
        }
    }
}

impl Access {
    /// Empty if the code shows nothing.
    pub fn idiom(&self) -> &Idiom {
        static NOTHING: LazyLock<Idiom> = LazyLock::new(Idiom::default);
        self.idiom.as_deref().unwrap_or(&NOTHING)
    }

    pub fn wait(&self) -> Option<&Wait> {
        self.idiom().wait.as_ref()
    }

    /// A load, or an atomic that leaves the word as it is, such as `atomicAdd(flag, 0)`.
    pub fn only_reads(&self) -> bool {
        let (value, expected) = (self.operands.value, self.operands.expected);
        match self.operation {
            Some(AtomicOp::Add | AtomicOp::Or | AtomicOp::Xor) => value == Some(0),
            Some(AtomicOp::Cas) => value.is_some() && value == expected,
            _ => self.kind == AccessKind::Load,
        }
    }

    /// A store, or an exchange whose result is unused.
    pub fn only_stores(&self) -> bool {
        self.kind == AccessKind::Store
            || (self.operation == Some(AtomicOp::Exch) && !self.value_used)
    }

    /// If it spins to take a lock: the value of the free lock where that is known, and of the taken one.
    pub fn lock_values(&self) -> Option<(Option<u64>, u64)> {
        let (until, taken) = (self.wait()?.until, self.operands.value?);
        let free = match (self.operation?, until) {
            (AtomicOp::Cas, _) => Some(self.operands.expected?),
            (AtomicOp::Exch, Until::Equals(free)) => Some(free?),
            (AtomicOp::Exch, _) => None,
            _ => return None,
        };
        // A `cas` that reads some third value ends such a spin too, and has not taken the lock.
        let ends_when_free = match until {
            Until::Differs(value) => value == taken && self.operation == Some(AtomicOp::Exch),
            _ => free.is_some() && until == Until::Equals(free),
        };
        (ends_when_free && free != Some(taken)).then_some((free, taken))
    }
}

//! What the recorder learned about one kernel, and what it could not learn.

use super::{ClassId, Location, Partner, Scope, SiteGraph, SiteId, has_one_way_fences};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// An index into [`super::Recording::runs`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunId(pub u32);

/// A virtual address on the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Address(pub u64);

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// One build of one kernel. With neither facts nor gaps it is judged for any input, on the
/// worst-case facts at every level.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    /// Mangled.
    pub name: String,
    /// The file that holds the kernel's code. `None` if it was compiled at run time.
    pub module: Option<String>,
    /// A hash of the kernel's code.
    pub build: String,
    pub code: CodeKind,
    /// The architecture that the code was compiled for: 90 for `sm_90` and `sm_90a`.
    pub arch: u32,
    /// The PTX ISA version of the code, as major * 10 + minor.
    pub ptx_version: Option<u32>,
    /// Empty if the code could not be read. A gap then says why.
    pub graph: SiteGraph,
    /// The host line of the first launch.
    pub launched_from: Option<Location>,
    pub facts: Vec<Facts>,
    pub gaps: Vec<Gap>,
}

impl Kernel {
    /// Of a recorded kernel. Its graph may then lack callees.
    pub fn calls_through_pointers(&self) -> bool {
        self.gaps.iter().any(|gap| gap.cause == GapCause::Pointers)
    }

    /// The gaps whose launches are judged on the worst case.
    pub fn worst_case_gaps(&self) -> impl Iterator<Item = &Gap> {
        self.gaps.iter().filter(|gap| gap.worst_scope().is_some())
    }

    /// Without `fence.acquire` and `fence.release`, a fence that needs one half still pays for both.
    pub fn has_one_way_fences(&self) -> bool {
        has_one_way_fences(self.arch, self.ptx_version)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CodeKind {
    Ptx,
    Sass,
}

/// The launches of one run that shared memory in the same way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    pub run: RunId,
    pub device: u32,
    pub launches: u64,
    /// The largest grid. Launches of one block are kept apart from the others.
    pub blocks: u64,
    /// The largest block.
    pub threads_per_block: u32,
    /// 1 without clusters.
    pub blocks_per_cluster: u32,
    /// Some words shared a cell, or launches that differ were merged, so words may look more shared
    /// than they were. No level then counts as simple, and no race is reported.
    pub coarse: bool,
    pub groups: Vec<Group>,
    /// Classes that may have run although no group names them: loads from memory that nothing
    /// wrote, and generic accesses that went to shared or local memory.
    pub quiet: BTreeSet<ClassId>,
    /// For each fence and scoped access that ran: how many times a warp executed it, in all launches.
    pub executions: BTreeMap<SiteId, u64>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub single_stores: BTreeMap<ClassId, Overwrote>,
    /// The fences that some thread's own accesses keep under the published rules, and for those rules
    /// alone. `None` unless a trace followed each thread of every launch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_by_threads: Option<BTreeSet<SiteId>>,
    /// Classes whose words the recorder could not see. They are also in `quiet`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unseen: BTreeSet<ClassId>,
    /// What could run beside any of the kernel's launches in this run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partners: Vec<Partner>,
}

impl Facts {
    /// Of one launch without clusters, in the first run and on the first device, before anything is seen.
    pub fn of_launch(blocks: u64, threads_per_block: u32) -> Facts {
        Facts {
            run: RunId(0),
            device: 0,
            launches: 1,
            blocks,
            threads_per_block,
            blocks_per_cluster: 1,
            coarse: false,
            groups: Vec::new(),
            quiet: BTreeSet::new(),
            executions: BTreeMap::new(),
            single_stores: BTreeMap::new(),
            kept_by_threads: None,
            unseen: BTreeSet::new(),
            partners: Vec::new(),
        }
    }
}

/// What was there before a class of strong stores that wrote each of its words once in each launch.
/// Only the stores of a status and of its data are watched for this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Overwrote {
    Zero,
    Anything,
}

/// The words of one launch that the same classes touched, at the same level, in one kind of memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    /// The narrowest scope that holds all threads that touched one word. Never `Sys`: see `memory`.
    pub level: Scope,
    /// Sorted.
    pub classes: Vec<ClassId>,
    pub memory: MemoryKind,
    /// How many 4-byte words, in the launch that had the most.
    pub words: u64,
    /// The lowest of them.
    pub address: Address,
    pub allocation: Option<Allocation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryKind {
    /// This device's alone.
    Device,
    Managed,
    Host,
    /// Another device's, or open to another device.
    Peer,
    /// Open to another process.
    Exported,
    Multicast,
    /// A block's shared memory, which only a race names. The address is an offset in its variable.
    Shared,
    /// The driver did not know the address.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    pub base: Address,
    pub bytes: u64,
    /// For people: "allocation 3 (cuMemAlloc)", or a module variable's name.
    pub name: String,
}

/// Launches of which the facts say nothing, or too little.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub run: RunId,
    pub effect: GapEffect,
    pub cause: GapCause,
    /// A clause for people: "another stream could run a kernel beside it".
    pub reason: String,
    pub launches: u64,
    /// The largest cluster of those launches; 1 without clusters.
    pub blocks_per_cluster: u32,
}

impl Gap {
    pub fn worst_scope(&self) -> Option<Scope> {
        match self.effect {
            GapEffect::WorstCase(scope) => Some(scope),
            GapEffect::Untypical | GapEffect::Unknown => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GapEffect {
    /// The recorded launches may not be typical. Advice that rests on them is only `review`; advice
    /// that holds for any input stays `safe`.
    Untypical,
    /// Judge on the worst-case facts, up to this level. Any site may have run, and a race in the
    /// recorded facts may be ordered by the other party, so it is not reported.
    WorstCase(Scope),
    /// No verdict.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GapCause {
    /// Other work could have run beside the launch.
    Overlap,
    /// The user's filter, or a bound on recorded launches.
    Filtered,
    /// The kernel shares a source line with one that ran, but was not launched.
    NeverLaunched,
    /// Not every access was recorded.
    Sampled,
    /// It calls through pointers, and its graph has at most the functions that they were seen to reach.
    Pointers,
    /// The shadow's memory ran out.
    Budget,
    /// The code could not be found, read or instrumented.
    Code,
    /// The launch was made in a way that cannot be recorded.
    Launch,
    /// The launch was recorded, but its facts never arrived.
    Lost,
}

//! A recording: all that the analysis and the reports need, with no GPU and no binary.

use super::{Kernel, Measurements, Site, SiteId, Space, Word};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// One process, or several merged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    /// Empty for code that was only inspected.
    pub runs: Vec<Run>,
    /// The kernels that synchronize, or might. Of any other that an [`EarlyRead`] names, just those accesses.
    pub kernels: Vec<Kernel>,
    /// By path, as locations spell it.
    pub sources: BTreeMap<String, SourceFile>,
}

/// One process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub tool_version: String,
    pub command: Vec<String>,
    /// The input that `wrap` gave it, such as "input 2 (2)".
    pub label: Option<String>,
    pub pid: u32,
    pub outcome: Outcome,
    pub devices: Vec<Device>,
    /// All kernel launches, recorded or not.
    pub launches: u64,
    /// Distinct kernels that were launched and have nothing to advise on.
    pub kernels_without_sync: u64,
    /// Judge only the operations whose [`super::Origin::offset`] is in this range.
    pub instructions: Option<std::ops::Range<u32>>,
    /// Trouble that belongs to no one kernel, as sentences.
    pub notes: Vec<String>,
    pub costs: Costs,
    /// What `tune` found for the recording that this run was the last of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measurements: Option<Measurements>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub early_reads: Vec<EarlyRead>,
}

/// A dependent launch reads, before it waits, a word that a launch ahead of it writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarlyRead {
    pub write: KernelAccess,
    pub read: KernelAccess,
    /// In a module variable, it is counted from the variable's start.
    pub word: Word,
}

/// Names an access to global memory in a way that merging does not change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelAccess {
    /// As in [`Kernel`].
    pub kernel: String,
    pub build: String,
    /// As in [`super::Origin`].
    pub function: Arc<str>,
    pub offset: u32,
}

impl KernelAccess {
    pub fn find_in<'a>(&self, kernel: &'a Kernel) -> Option<(SiteId, &'a Site)> {
        if kernel.name != self.kernel || kernel.build != self.build {
            return None;
        }
        kernel.graph.iter().find(|(_, Site { op, origin, .. })| {
            (&origin.function, origin.offset) == (&self.function, self.offset)
                && (op.access())
                    .is_some_and(|it| matches!(it.space, Space::Global | Space::Generic))
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[default]
    Complete,
    /// The process died or a kernel faulted, as the text says. The facts hold, but are not all.
    Incomplete(String),
    /// An input of `wrap` that failed or timed out. It has no facts.
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    pub ordinal: u32,
    pub name: String,
    /// 90 for compute capability 9.0.
    pub arch: u32,
    pub multiprocessors: u32,
}

/// What the run and its recording took.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Costs {
    /// Reading code, and building and loading instrumented kernels.
    pub instrumentation_ms: f64,
    /// Allocating the shadow.
    pub setup_ms: f64,
    /// Recorded kernels on the GPU, without their sweeps.
    pub kernel_ms: f64,
    /// Sweeps on the GPU, or folding a trace on the host.
    pub detection_ms: f64,
    pub end_to_end_ms: f64,
    /// The peak of the program's own device allocations.
    pub application_bytes: u64,
    /// The peak of all the tool's device allocations. The next three are parts of it.
    pub tool_bytes: u64,
    pub cell_bytes: u64,
    pub counter_bytes: u64,
    pub trace_bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceFile {
    /// A system, toolkit or library header, which the user cannot change.
    pub library: bool,
    /// SHA-256 of the file when it was recorded, in hex. `None` if it could not be read.
    pub sha256: Option<String>,
    /// By line number. A user's file is whole; of others only the lines that sites name.
    pub lines: BTreeMap<u32, String>,
    /// A binary with code from this file that is older than the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub newer_than: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hidden_copies: Vec<HiddenCopy>,
}

/// Code that an edit of these lines may change too, and that no kernel of the recording shows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HiddenCopy {
    pub lines: BTreeSet<u32>,
    /// For people: "`add`, which can be called through a pointer".
    pub holder: String,
}

//! What `tune` and `apply` ask of the preload library, and its answer.

use super::plan::Edit;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// A process writes what it has [`Observed`] to `<spool>/<host>-<pid>.observed.json`.
pub const OBSERVED_EXTENSION: &str = "observed.json";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trials {
    /// Otherwise every launch runs its kernel's first version, and nothing else changes.
    pub are_timed: bool,
    pub kernels: Vec<Trial>,
}

/// The versions of one build of a kernel. The others are compared with the first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trial {
    pub name: String,
    pub build: String,
    /// `None` is the program's own machine code. The others are compiled from its PTX.
    pub versions: Vec<Option<Vec<Edit>>>,
    /// How often a launch may be replayed in each version. With 0, launches take the versions in turn.
    pub replay_rounds: u32,
    /// How many times earlier runs have of each version, so that this run goes on in turn.
    pub taken: Vec<(LaunchShape, Vec<usize>)>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct LaunchShape {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub shared_bytes: u32,
    /// It is a node of a graph, whose own time includes it.
    pub is_node: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Observed {
    pub series: Vec<Series>,
    /// One for each trial.
    pub kernels: Vec<TrialOutcome>,
    /// Kernels that ran with a trial's name and other code.
    pub other_builds: BTreeSet<String>,
}

/// The launches of one shape of one kernel, or those of a graph.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Series {
    pub name: String,
    /// An index into [`Trials::kernels`].
    pub trial: Option<usize>,
    pub shape: LaunchShape,
    pub launches: u64,
    /// Of some launches that ran as the program made them.
    pub own_ms: Vec<f32>,
    /// By version. Times at the same place are of one round.
    pub versions_ms: Vec<Vec<f32>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TrialOutcome {
    /// The program's launches that ran a version, and those that could not.
    pub changed: u64,
    pub unchanged: u64,
    pub replayed: u64,
    /// Why some could not, as a clause.
    pub problem: Option<String>,
    /// By version: the limit on registers without which some launch would have failed or could have hung.
    pub register_limits: BTreeMap<usize, u32>,
}

//! Measuring advice without a rebuild: what the command asks of the preload library, and its answer.
//!
//! Both travel as JSON files.

mod estimate;
mod plan;
mod speedup;
mod trials;

pub use estimate::Estimate;
pub use plan::{Change, Edit, Plan, PlannedKernel, is_rewritable};
pub use speedup::{CONFIDENCE_PERCENT, MIN_ROUNDS, Speedup, Verdict};
pub use trials::{LaunchShape, OBSERVED_EXTENSION, Observed, Series, Trial, TrialOutcome, Trials};

use serde::{Deserialize, Serialize};

/// A process writes its [`Timings`] to `<spool>/<host>-<pid>.timings.json`.
pub const TIMINGS_EXTENSION: &str = "timings.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timings {
    pub kernels: Vec<KernelTime>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KernelTime {
    pub name: String,
    pub build: String,
    /// The launches that `total_ms` covers.
    pub launches: u64,
    pub total_ms: f64,
    pub untimed_launches: u64,
    /// Why the kernel did not run as planned, as a clause for people.
    pub problem: Option<String>,
}

//! For `verify`: the kernels to run with advice applied, and their times.

use parking_lot::Mutex;
use scope_advice_core::recording::KernelId;
use scope_advice_core::verify::{Edit, KernelTime, Plan, Timings};
use serde::de::DeserializeOwned;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {}", .0.display(), .1)]
pub struct PlanError(PathBuf, std::io::Error);

pub(super) fn read_plan<T: DeserializeOwned>(path: &Path) -> Result<T, PlanError> {
    let parsed = std::fs::read(path).and_then(|json| Ok(serde_json::from_slice(&json)?));
    parsed.map_err(|cause| PlanError(path.into(), cause))
}

/// A kernel's id is its place in the plan.
pub struct Verifier {
    plan: Plan,
    /// One for each kernel of the plan.
    times: Mutex<Vec<KernelTime>>,
}

impl Verifier {
    pub fn read(path: &Path) -> Result<Verifier, PlanError> {
        let plan: Plan = read_plan(path)?;
        let times = (plan.kernels.iter()).map(|kernel| KernelTime {
            name: kernel.name.clone(),
            build: kernel.build.clone(),
            ..KernelTime::default()
        });
        Ok(Verifier {
            times: Mutex::new(times.collect()),
            plan,
        })
    }

    pub fn find(&self, name: &str, build: &str) -> Option<KernelId> {
        let mut kernels = self.plan.kernels.iter();
        kernels
            .position(|it| it.name == name && it.build == build)
            .map(KernelId)
    }

    pub fn edits(&self, kernel: KernelId) -> &[Edit] {
        &self.plan.kernels[kernel.0].edits
    }

    pub fn add_time(&self, kernel: KernelId, nanoseconds: u64) {
        let time = &mut self.times.lock()[kernel.0];
        time.launches += 1;
        time.total_ms += nanoseconds as f64 / 1e6;
    }

    /// With a problem if the original ran in its place.
    pub fn add_untimed(&self, kernel: KernelId, launches: u64, problem: Option<&str>) {
        let time = &mut self.times.lock()[kernel.0];
        time.untimed_launches += launches;
        time.problem = time.problem.take().or(problem.map(String::from));
    }

    pub fn timings(&self) -> Timings {
        let mut kernels = self.times.lock().clone();
        kernels.retain(|time| time.launches + time.untimed_launches > 0);
        Timings { kernels }
    }
}

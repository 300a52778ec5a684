//! For `verify`: the kernels to run with advice applied, and their times.

use parking_lot::Mutex;
use scope_advice_core::recording::{self, KernelId};
use scope_advice_core::verify::{Edit, KernelTime, Plan, TIMINGS_EXTENSION, Timings};
use serde::de::DeserializeOwned;
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {}", .0.display(), .1)]
pub struct PlanError(PathBuf, std::io::Error);

pub(super) fn read_plan<T: DeserializeOwned>(path: &Path) -> Result<T, PlanError> {
    let parsed = std::fs::read(path).and_then(|json| Ok(serde_json::from_slice(&json)?));
    parsed.map_err(|cause| PlanError(path.into(), cause))
}

/// This process's one file in the spool, however often it is written.
#[derive(Default)]
pub(super) struct ResultFile(Mutex<Option<PathBuf>>);

impl ResultFile {
    pub fn write(&self, spool: &Path, extension: &str, json: &[u8]) -> std::io::Result<()> {
        let file = match &mut *self.0.lock() {
            Some(file) => file.clone(),
            none => (none.insert(recording::new_process_file(spool, extension)?)).clone(),
        };
        recording::replace_file(&file, |file| file.write_all(json))
    }
}

/// A kernel's id is its place in the plan.
pub struct Verifier {
    plan: Plan,
    /// One for each kernel of the plan.
    times: Mutex<Vec<KernelTime>>,
    file: ResultFile,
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
            file: ResultFile::default(),
        })
    }

    pub fn find(&self, name: &str, build: &str) -> Option<KernelId> {
        self.plan
            .kernels
            .iter()
            .position(|kernel| kernel.name == name && kernel.build == build)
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

    pub fn write(&self, spool: &Path) -> std::io::Result<()> {
        let mut kernels = self.times.lock().clone();
        kernels.retain(|time| time.launches + time.untimed_launches > 0);
        let json = serde_json::to_vec(&Timings { kernels })?;
        self.file.write(spool, TIMINGS_EXTENSION, &json)
    }
}

//! What `--profile-from-start off` and `--only-with-source` leave out.

use super::launch::filtered;
use parking_lot::Mutex;
use scope_advice_core::config;
use scope_advice_core::recording::GapReason;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub struct Selection {
    follows_profiler: bool,
    is_in_range: AtomicBool,
    has_been_in_range: AtomicBool,
    /// The kernels that ran outside the range, and were not read for it.
    outside: Mutex<BTreeSet<String>>,
    wants_source: bool,
    without_source: Mutex<BTreeSet<String>>,
}

pub(super) fn outside_range() -> GapReason {
    filtered("it ran outside the range that `--profile-from-start off` records")
}

impl Selection {
    pub(super) fn new(options: &config::Recorder) -> Selection {
        Selection {
            follows_profiler: !options.profile_from_start,
            is_in_range: options.profile_from_start.into(),
            has_been_in_range: options.profile_from_start.into(),
            outside: Mutex::default(),
            wants_source: options.only_with_source,
            without_source: Mutex::default(),
        }
    }

    pub fn is_in_range(&self) -> bool {
        self.is_in_range.load(Relaxed)
    }

    pub fn set_profiling(&self, is_on: bool) {
        self.is_in_range
            .store(is_on || !self.follows_profiler, Relaxed);
        self.has_been_in_range.fetch_or(is_on, Relaxed);
    }

    pub fn note_launch_outside(&self, kernel: &str) {
        self.outside.lock().insert(kernel.into());
    }

    pub(super) fn launched_outside(&self) -> BTreeSet<String> {
        self.outside.lock().clone()
    }

    /// Whether a kernel that synchronizes is left out for want of source lines.
    pub fn passes_over(&self, kernel: &str, has_lines: impl FnOnce() -> bool) -> bool {
        let is_left_out = self.wants_source && !has_lines();
        self.without_source
            .lock()
            .extend(is_left_out.then(|| kernel.into()));
        is_left_out
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        let never = "The program never called cudaProfilerStart, so `--profile-from-start off` recorded nothing.";
        let has_launched = !self.outside.lock().is_empty();
        let count = self.without_source.lock().len();
        let kernels = match count {
            1 => "kernel that synchronizes",
            _ => "kernels that synchronize",
        };
        [
            (has_launched && !self.has_been_in_range.load(Relaxed)).then(|| never.into()),
            (count > 0).then(|| format!("`--only-with-source` left out {count} {kernels}.")),
        ]
        .into_iter()
        .flatten()
    }
}

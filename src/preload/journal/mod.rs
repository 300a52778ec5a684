//! The settings, and all that this process has found so far. Every layer above writes here.

pub mod clock;
mod destination;
mod filter;
mod launch;
mod mode;
mod overlaps;
mod progress;
mod selection;
mod trace_files;
mod tuner;
mod verifier;

pub use destination::{Destination, WriteError};
pub use launch::{QueuedLaunch, Unrecorded, filtered};
pub use mode::Tracing;
pub use overlaps::{Issued, Pairs, Piece, Touched};
pub use progress::LONG_WAIT;
pub use tuner::{Slot, Step, Tuner};

use crate::sys::{say, threads};
use filter::KernelFilter;
use mode::Mode;
use overlaps::Overlaps;
use parking_lot::Mutex;
use scope_advice_core::code::source;
use scope_advice_core::config::{self, Config, RecorderKind};
use scope_advice_core::model::{
    Costs, GapCause, GapEffect, Kernel, Outcome, Recording, Run, Scope,
};
use scope_advice_core::recording::{GapReason, KernelId, RecordingBuilder};
use scope_advice_core::shadow::Allocations;
use scope_advice_core::verify::{OBSERVED_EXTENSION, TIMINGS_EXTENSION};
use selection::Selection;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Instant;

const MOST_NOTES: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Config(#[from] config::Error),
    #[error(transparent)]
    Plan(#[from] verifier::PlanError),
    #[error("cannot start a thread: {0}")]
    Thread(#[from] std::io::Error),
}

pub struct Journal {
    pub config: Config,
    pub mode: Mode,
    pub filter: KernelFilter,
    pub selection: Selection,
    pub destination: Destination,
    pub progress: progress::Progress,
    pub started: Instant,
    pub pid: u32,
    pub launches: AtomicU64,
    pub allocations: Mutex<Allocations>,
    pub builder: Mutex<RecordingBuilder>,
    pub run: Mutex<Run>,
    /// Launches use more than one memory synchronization domain.
    pub has_domains: AtomicBool,
    /// The names of the kernels that may have been launched on the GPU.
    pub child_kernels: Mutex<BTreeSet<String>>,
    overlaps: Mutex<Overlaps>,
    gaps_for_all: Mutex<Vec<GapReason>>,
}

/// The program may change its working folder.
fn with_absolute_paths(mut config: Config) -> Config {
    let Config {
        recording,
        reporting,
    } = &mut config;
    let files = [
        &mut recording.record,
        &mut recording.spool,
        &mut reporting.json,
        &mut reporting.sarif,
        &mut reporting.html,
        &mut reporting.baseline,
    ];
    let trace_folder = recording.trace.as_mut().map(|trace| &mut trace.folder);
    for path in files.into_iter().flatten().chain(trace_folder) {
        // Joining keeps a trailing slash, which asks for a folder.
        *path = std::env::current_dir().unwrap_or_default().join(&*path);
    }
    config
}

impl Journal {
    pub fn new() -> Result<Journal, StartError> {
        let mut config = with_absolute_paths(Config::from_env()?);
        let options = &mut config.recording;
        let mode = Mode::new(options)?;
        // A plan names its own kernels, and edits their PTX.
        if !mode.observes_memory() {
            options.kernels.clear();
            options.profile_from_start = true;
            options.only_with_source = false;
            options.recorder = RecorderKind::Ptx;
        }
        let command = std::fs::read("/proc/self/cmdline").unwrap_or_default();
        let run = Run {
            tool_version: env!("CARGO_PKG_VERSION").into(),
            command: String::from_utf8_lossy(&command)
                .split_terminator('\0')
                .map(String::from)
                .collect(),
            pid: std::process::id(),
            instructions: options.instructions.clone(),
            ..Run::default()
        };
        Ok(Journal {
            filter: KernelFilter::new(options.kernels.clone()),
            selection: Selection::new(options),
            destination: Destination::new(options),
            config,
            mode,
            progress: Default::default(),
            started: Instant::now(),
            pid: run.pid,
            launches: Default::default(),
            allocations: Default::default(),
            builder: Default::default(),
            run: Mutex::new(run),
            has_domains: Default::default(),
            child_kernels: Default::default(),
            overlaps: Default::default(),
            gaps_for_all: Default::default(),
        })
    }

    pub fn log(&self, text: std::fmt::Arguments) {
        if self.config.recording.verbose {
            say(text);
        }
    }

    /// A sentence for the report. It is said once.
    pub fn note(&self, sentence: String) {
        let notes = &mut self.run.lock().notes;
        if notes.len() < MOST_NOTES && !notes.contains(&sentence) {
            notes.push(sentence);
        }
    }

    /// Adds the time since `start` to one of the run's costs.
    pub fn add_cost(&self, cost: impl FnOnce(&mut Costs) -> &mut f64, start: Instant) {
        *cost(&mut self.run.lock().costs) += start.elapsed().as_secs_f64() * 1e3;
    }

    /// For trouble that may have hidden a launch of any kernel. `reason` is a clause.
    pub fn add_gap_to_all(&self, effect: GapEffect, reason: impl Into<String>) {
        let gap = GapReason::new(effect, GapCause::Launch, reason);
        let reason = &gap.reason;
        self.note(format!("The recording may be missing something: {reason}."));
        let mut gaps = self.gaps_for_all.lock();
        // A full list may lose a reason, but never an effect.
        let is_new_effect = gaps.iter().all(|known| known.effect != effect);
        if is_new_effect || (gaps.len() < MOST_NOTES && !gaps.contains(&gap)) {
            gaps.push(gap);
        }
    }

    /// We lost track of the program, so no verdict holds.
    pub fn fault(&self, reason: impl Into<String>) {
        self.add_gap_to_all(GapEffect::Unknown, reason);
    }

    /// Starts a thread of ours, whose failure is a fault.
    pub fn spawn(
        &'static self,
        work: impl FnOnce() + Send + 'static,
    ) -> std::io::Result<JoinHandle<()>> {
        threads::spawn(move || {
            if threads::inside(work).is_err() {
                self.fault("one of the recorder's threads failed");
            }
        })
    }

    /// `None` if it is to run untouched. An incidental kernel matters only for the lines that it shares.
    pub fn add_kernel(&self, kernel: Kernel, is_incidental: bool) -> Option<KernelId> {
        match &self.mode {
            Mode::Verify(verifier) => return verifier.find(&kernel.name, &kernel.build),
            Mode::Tune(tuner) => return tuner.find(&kernel.name, &kernel.build),
            _ => {}
        }
        self.destination.announce();
        let sources = source::collect(std::slice::from_ref(&kernel));
        Some(self.builder.lock().register(kernel, sources, is_incidental))
    }

    /// Counts a launch, and says whether the user wants it recorded.
    pub fn count_launch(&self, kernel: KernelId, name: &str) -> Result<(), Unrecorded> {
        if !self.mode.observes_memory() {
            return Ok(());
        }
        let number = self.builder.lock().count_launch(kernel);
        let options = &self.config.recording;
        if !self.selection.is_in_range() {
            return Err(Unrecorded::Gap(selection::outside_range()));
        }
        if !options.profile_from_start && self.filter.selects(name) {
            self.builder.lock().select(kernel);
        }
        if (options.launches.as_ref()).is_some_and(|wanted| !wanted.contains(number)) {
            return Err(Unrecorded::filtered("the launch filter left it out"));
        }
        match options.timeout {
            Some(limit) if self.started.elapsed() > limit => Err(Unrecorded::filtered(
                "it came after the time limit for recording",
            )),
            _ => Ok(()),
        }
    }

    /// `launches` is 0 if the gap only weakens launches that are counted elsewhere.
    pub fn add_gap(
        &self,
        kernel: KernelId,
        why: &GapReason,
        launches: u64,
        blocks_per_cluster: u32,
    ) {
        match &self.mode {
            Mode::Verify(verifier) => verifier.add_untimed(kernel, launches, None),
            Mode::Tune(tuner) => tuner.note_unchanged(kernel, &Unrecorded::Gap(why.clone())),
            _ => (self.builder.lock()).add_gap(kernel, why, launches, blocks_per_cluster),
        }
    }

    /// Accounts for a launch of the original.
    pub fn add_unrecorded(&self, launch: QueuedLaunch, why: Unrecorded) {
        let (is_temporary, why) = (why.is_temporary(), why.into_reason(launch.reach));
        match &self.mode {
            Mode::Verify(verifier) if !is_temporary => {
                verifier.add_untimed(launch.kernel, 1, Some(&why.reason))
            }
            _ => self.add_gap(launch.kernel, &why, 1, launch.blocks_per_cluster),
        }
    }

    /// Notes the launches that any work could run beside, and compares the words of what has been issued.
    pub fn add_overlaps(&self, launches: &[QueuedLaunch], issued: Option<Issued>) {
        if self.mode.observes_memory() {
            let mut overlaps = self.overlaps.lock();
            let partners = &mut self.builder.lock().partners;
            for launch in launches {
                if let Some(scope) = launch.overlap {
                    partners.note_overlap(launch.kernel, scope);
                }
            }
            issued.into_iter().for_each(|it| overlaps.push(it));
            overlaps.advance(partners);
        }
    }

    /// For the modes that leave times, and no recording.
    pub fn write_times(&self) -> std::io::Result<()> {
        match &self.mode {
            Mode::Verify(verifier) => self
                .destination
                .write_times(TIMINGS_EXTENSION, || verifier.timings()),
            Mode::Tune(tuner) => self
                .destination
                .write_times(OBSERVED_EXTENSION, || tuner.take_news()),
            _ => Ok(()),
        }
    }

    /// `unfinished` says why this is not the whole run.
    pub fn snapshot(&self, unfinished: Option<&str>) -> Recording {
        self.add_overlaps(&[], None);
        let mut builder = self.builder.lock().clone();
        let outside = self.selection.launched_outside();
        builder.add_gap_by_name(&outside, &selection::outside_range());
        let reason = "a kernel can launch it on the GPU, where that is not seen";
        let as_child = GapReason::worst_case(Scope::Sys, GapCause::Overlap, reason);
        builder.add_gap_by_name(&self.child_kernels.lock(), &as_child);
        for why in self.gaps_for_all.lock().iter() {
            builder.add_gap_to_all(why);
        }
        builder.settle_overlaps(self.has_domains.load(Relaxed));
        let mut run = self.run.lock().clone();
        run.launches = self.launches.load(Relaxed);
        run.notes.extend(self.filter.note());
        run.notes.extend(self.selection.notes());
        (run.notes).extend(self.mode.tracing().iter().flat_map(|it| it.files.notes()));
        run.costs.application_bytes = self.allocations.lock().peak_bytes();
        run.costs.end_to_end_ms = self.started.elapsed().as_secs_f64() * 1e3;
        run.costs.tool_bytes += run.costs.trace_bytes;
        if let (Some(why), Outcome::Complete) = (unfinished, &run.outcome) {
            run.outcome = Outcome::Incomplete(why.into());
        }
        builder.into_recording(run)
    }
}

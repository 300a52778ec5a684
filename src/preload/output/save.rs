//! Writes checkpoints, and at the end the recording and the report.
//!
//! Only `save_all` writes a run as complete. Whatever stops it leaves a checkpoint or an empty file.

use super::inherited;
use crate::backend::Kernels;
use crate::journal::{Journal, WriteError};
use crate::state::Waiter;
use crate::sys::symbols::Hooks;
use crate::sys::{say, threads};
use scope_advice_core::config::variable;
use scope_advice_core::model::{GapEffect, Recording};
use scope_advice_core::report;

/// How the program that this process runs comes to its end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    Exit,
    /// It may yet fail, and the program go on.
    Exec,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    Done,
    FailOnIsMet,
    Failed,
}

pub struct Saver {
    pub(super) journal: &'static Journal,
    pub(super) kernels: &'static Kernels,
    hooks: Hooks,
}

impl Saver {
    pub fn new(kernels: &'static Kernels, hooks: Hooks) -> Saver {
        let journal = kernels.program.journal;
        let originals = &journal.config.recording.originals;
        (originals.limiting.iter()).for_each(|sentence| journal.note(sentence.clone()));
        // The command gives the warnings itself, and merges what each process leaves.
        if !journal.destination.has_command() {
            originals.ignored.iter().for_each(say);
            inherited::take(journal);
        }
        Saver {
            journal,
            kernels,
            hooks,
        }
    }

    /// A panic may have dropped a result, so it leaves a gap.
    pub(super) fn guarded<T>(&self, step: &str, work: impl FnOnce() -> T) -> Option<T> {
        let result = threads::inside(|| {
            // For the tests of this very guard.
            #[cfg(debug_assertions)]
            assert!(std::env::var_os("SCOPE_ADVICE_PANIC_IN").is_none_or(|chosen| chosen != step));
            work()
        });
        let fault = |_: &_| self.journal.fault(format!("the recorder failed in {step}"));
        result.inspect_err(fault).ok()
    }

    /// `unfinished` says why this is not the whole run.
    fn snapshot(&self, unfinished: Option<&str>) -> Recording {
        let for_review = |reason| self.journal.add_gap_to_all(GapEffect::Untypical, reason);
        for name in self.hooks.unknown_in_use(unfinished.is_none()) {
            let name = name.to_string_lossy();
            for_review(format!(
                "the program uses a form of {name} that this scope-advice does not know"
            ));
        }
        // Our recording is about to replace that of a process that may have needed what ours did not.
        if self.journal.destination.has_other_writer() {
            for_review(format!(
                "another process wrote its recording to the same file; set {} to a folder",
                variable::RECORD
            ));
        }
        self.journal.snapshot(unfinished)
    }

    fn write(&self, own: &Recording) -> Result<(), WriteError> {
        let destination = &self.journal.destination;
        match destination.one_file() {
            Some(_) => destination.write(&inherited::before(own)),
            None => destination.write(own),
        }
    }

    /// Keeps what is known so far, in case the process dies.
    pub(super) fn checkpoint(&self) {
        let (mode, destination) = (&self.journal.mode, &self.journal.destination);
        mode.tracing().inspect(|it| it.files.flush());
        if mode.observes_memory() && destination.can_be_replaced() {
            // An error is told at the end, if it lasts.
            let _ = self.write(&self.snapshot(Some("the process did not reach its exit")));
        }
    }

    /// Takes in the launches in flight. Returns whether each has left facts or a gap.
    fn take_last_results(&self, end: End) -> bool {
        let mut is_all = true;
        let program = self.kernels.program;
        for context in &program.contexts.all() {
            match (Waiter::new(program, context).finish(), end) {
                (Some(_), End::Exit) => context.shadow.close(),
                (Some(have_come), End::Exec) => is_all &= have_come,
                (None, _) => {}
            }
        }
        is_all
    }

    /// Writes the recording and the report. Recording can go on after `End::Exec`.
    pub(super) fn save_all(&self, end: End) -> Delivery {
        let (mode, destination) = (&self.journal.mode, &self.journal.destination);
        let is_all = self.guarded("taking in the last results", || self.take_last_results(end));
        if !mode.observes_memory() {
            if let Err(cause) = self.journal.write_times() {
                say(format_args!("cannot write the timings: {cause}"));
            }
            return Delivery::Done;
        }
        self.guarded("reading the program's code", || {
            let what = || "searching the program for other copies of its lines".into();
            let _waiting = self.journal.progress.begin(what);
            self.kernels.finish()
        });
        mode.tracing()
            .inspect(|it| it.files.close(end == End::Exit));
        let unfinished =
            (is_all != Some(true)).then_some("it ended before its last results had come");
        let recording = self.snapshot(unfinished);
        let is_written = (end == End::Exec && !destination.can_be_replaced())
            || self.write(&recording).map_err(say).is_ok();
        if destination.has_command() && is_written {
            return Delivery::Done;
        }
        let recording = inherited::before(&recording);
        if end == End::Exec && !destination.has_command() {
            inherited::pass_on(&recording);
        }
        let deliver = || report::deliver(&recording, &self.journal.config.reporting).map_err(say);
        match self.guarded("making the report", deliver) {
            Some(Ok(true)) => Delivery::FailOnIsMet,
            Some(Ok(false)) if is_written => Delivery::Done,
            _ => Delivery::Failed,
        }
    }

    /// After an `exec` that failed, the run is not complete after all.
    pub(super) fn resume(&self) {
        inherited::take_back();
        self.checkpoint();
    }
}

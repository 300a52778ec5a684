//! The process's timeline and CSV.

use crate::session::Session;
use parking_lot::Mutex;
use scope_advice_core::recording::process_file;
use scope_advice_core::shadow::layout::SaEvent;
use scope_advice_core::trace::{Timeline, TracedKernel};
use std::fs::File;
use std::io::{self, BufWriter};
use std::path::Path;

#[derive(Default)]
struct State {
    timeline: Option<Timeline<BufWriter<File>>>,
    /// After it, nothing more is written.
    failure: Option<io::Error>,
    closed: bool,
    dropped: u64,
}

#[derive(Default)]
pub struct TraceFiles(Mutex<State>);

fn open(folder: &Path) -> io::Result<Timeline<BufWriter<File>>> {
    std::fs::create_dir_all(folder)?;
    let file = |extension| File::create(process_file(folder, extension)).map(BufWriter::new);
    Timeline::new(file("csv")?, file("json")?)
}

impl State {
    fn attempt(&mut self, write: impl FnOnce(&mut Timeline<BufWriter<File>>) -> io::Result<()>) {
        if let (Some(timeline), None, false) = (&mut self.timeline, &self.failure, self.closed) {
            self.failure = write(timeline).err();
        }
    }
}

impl TraceFiles {
    pub fn write<'a>(
        &self,
        s: &Session,
        kernel: impl FnOnce() -> &'a TracedKernel,
        events: &[SaEvent],
    ) {
        let (Some(trace), mut state) = (&s.config.recording.trace, self.0.lock()) else {
            return;
        };
        if state.timeline.is_none() && state.failure.is_none() {
            match open(&trace.folder) {
                Ok(timeline) => state.timeline = Some(timeline),
                Err(cause) => state.failure = Some(cause),
            }
        }
        let kernel = kernel();
        state.attempt(|timeline| {
            events
                .iter()
                .try_for_each(|event| timeline.write(kernel, event))
        });
    }

    pub fn count_drops(&self, events: u64) {
        self.0.lock().dropped += events;
    }

    pub(super) fn flush(&self) {
        self.0.lock().attempt(Timeline::flush);
    }

    pub(super) fn close(&self) {
        let mut state = self.0.lock();
        state.attempt(Timeline::close);
        state.closed = true;
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let state = self.0.lock();
        let not_drawn = state
            .timeline
            .as_ref()
            .map_or(0, |timeline| timeline.not_drawn);
        let notes = [
            state
                .failure
                .as_ref()
                .map(|cause| format!("The trace files are incomplete: {cause}.")),
            (state.dropped > 0).then(|| {
                format!(
                    "The trace dropped {} events when its buffer was full.",
                    state.dropped
                )
            }),
            (not_drawn > 0).then(|| {
                format!("The timeline is full, so {not_drawn} events are only in the CSV.")
            }),
        ];
        notes.into_iter().flatten().collect()
    }
}

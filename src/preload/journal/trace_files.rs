//! The process's timeline and CSV.

use parking_lot::Mutex;
use scope_advice_core::recording::new_process_file;
use scope_advice_core::shadow::layout::SaEvent;
use scope_advice_core::trace::{Timeline, TracedKernel};
use std::fs::File;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

#[derive(Default)]
struct State {
    timeline: Option<Timeline<BufWriter<File>>>,
    /// After it, nothing more is written.
    failure: Option<io::Error>,
    closed: bool,
    dropped: u64,
    /// Events that the closed timelines had no room for.
    not_drawn: u64,
}

pub struct TraceFiles {
    /// `None` if events are only folded into facts.
    folder: Option<PathBuf>,
    state: Mutex<State>,
}

fn open(folder: &Path) -> io::Result<Timeline<BufWriter<File>>> {
    std::fs::create_dir_all(folder)?;
    let csv = new_process_file(folder, "csv")?;
    let file = |path: &Path| File::create(path).map(BufWriter::new);
    Timeline::new(file(&csv)?, file(&csv.with_extension("json"))?)
}

impl State {
    fn attempt(&mut self, write: impl FnOnce(&mut Timeline<BufWriter<File>>) -> io::Result<()>) {
        if let (Some(timeline), None) = (&mut self.timeline, &self.failure) {
            self.failure = write(timeline).err();
        }
    }
}

impl TraceFiles {
    pub(super) fn new(folder: Option<PathBuf>) -> TraceFiles {
        let state = Mutex::default();
        TraceFiles { folder, state }
    }

    pub fn write<'a>(&self, kernel: impl FnOnce() -> &'a TracedKernel, events: &[SaEvent]) {
        let (Some(folder), mut state) = (&self.folder, self.state.lock()) else {
            return;
        };
        if state.timeline.is_none() && state.failure.is_none() && !state.closed {
            match open(folder) {
                Ok(timeline) => state.timeline = Some(timeline),
                Err(cause) => state.failure = Some(cause),
            }
        }
        let kernel = kernel();
        state.attempt(|timeline| events.iter().try_for_each(|it| timeline.write(kernel, it)));
    }

    pub fn count_drops(&self, events: u64) {
        self.state.lock().dropped += events;
    }

    pub fn flush(&self) {
        self.state.lock().attempt(Timeline::flush);
    }

    /// After an `exec` that fails, further events go to new files.
    pub fn close(&self, is_for_good: bool) {
        let mut state = self.state.lock();
        state.attempt(Timeline::close);
        state.not_drawn += state.timeline.take().map_or(0, |closed| closed.not_drawn);
        state.closed = is_for_good;
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let state = self.state.lock();
        let open = state.timeline.as_ref();
        let not_drawn = state.not_drawn + open.map_or(0, |timeline| timeline.not_drawn);
        let (failure, dropped) = (state.failure.as_ref(), state.dropped);
        let notes = [
            failure.map(|cause| format!("The trace files are incomplete: {cause}.")),
            (dropped > 0)
                .then(|| format!("The trace dropped {dropped} events when its buffer was full.")),
            (not_drawn > 0).then(|| {
                format!("The timeline is full, so {not_drawn} events are only in the CSV.")
            }),
        ];
        notes.into_iter().flatten().collect()
    }
}

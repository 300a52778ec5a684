//! Tells the user what the program is waiting for, once we have held it up for long.

use crate::sys::{say, threads};
use parking_lot::Mutex;
use scope_advice_core::recording::kernel_name;
use scope_advice_core::report::printable;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

pub const LONG_WAIT: Duration = Duration::from_secs(2);

/// Short waits in a row count as one.
#[derive(Default)]
pub struct Progress {
    /// How long those took of which nothing was said, and when the last ended.
    untold: Mutex<Option<(Duration, Instant)>>,
}

/// A wait lasts until this is dropped.
pub struct Waiting<'a> {
    progress: &'a Progress,
    before: Duration,
    start: Instant,
    _running: Sender<()>,
}

impl Progress {
    /// `kernel` is mangled.
    pub fn of(&self, doing: &'static str, kernel: &str) -> Waiting<'_> {
        let kernel = kernel.to_owned();
        self.begin(move || format!("{doing} {}", printable(&kernel_name(&kernel))))
    }

    pub fn begin(&self, what: impl FnOnce() -> String + Send + 'static) -> Waiting<'_> {
        let recent = self
            .untold
            .lock()
            .filter(|(_, end)| end.elapsed() < LONG_WAIT);
        let before = recent.map_or(Duration::ZERO, |(untold, _)| untold);
        let (running, ended) = mpsc::channel();
        // Never joined: while the program is inside `dlopen`, no thread can start.
        let _ = threads::spawn(move || {
            let rest = LONG_WAIT.saturating_sub(before);
            if ended.recv_timeout(rest) == Err(RecvTimeoutError::Timeout) {
                say(format_args!("{}...", what()));
            }
        });
        Waiting {
            progress: self,
            before,
            start: Instant::now(),
            _running: running,
        }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let untold = self.before + self.start.elapsed();
        *self.progress.untold.lock() = (untold < LONG_WAIT).then(|| (untold, Instant::now()));
    }
}

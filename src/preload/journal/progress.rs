//! Tells the user what the program is waiting for, once we have held it up for long.

use crate::sys::{say, threads};
use parking_lot::Mutex;
use scope_advice_core::recording::kernel_name;
use scope_advice_core::report::printable;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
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
    /// Its thread returns whether it spoke.
    timer: Option<(Sender<()>, JoinHandle<bool>)>,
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
        let timer = threads::spawn(move || {
            let left = LONG_WAIT.saturating_sub(before);
            let is_long = ended.recv_timeout(left) == Err(RecvTimeoutError::Timeout);
            is_long
                .then(|| say(format_args!("{}...", what())))
                .is_some()
        });
        Waiting {
            progress: self,
            before,
            start: Instant::now(),
            timer: timer.ok().map(|thread| (running, thread)),
        }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let spoke = self.timer.take().is_some_and(|(running, thread)| {
            drop(running);
            thread.join().unwrap_or(true)
        });
        let untold = self.before + self.start.elapsed();
        *self.progress.untold.lock() = (!spoke).then(|| (untold, Instant::now()));
    }
}

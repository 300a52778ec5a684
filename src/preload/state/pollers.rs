//! Each stream's last kernel that may spin on a flag, and so may be waiting for later work.

use super::clocks::{StreamClocks, StreamId};
use crate::journal::Touched;
use crate::journal::clock::{Moment, Place, Start};
use rustc_hash::FxHashMap;
use scope_advice_core::code::ptx::instrument::Wait;
use std::sync::Arc;

#[derive(Clone)]
pub struct Poller {
    /// Its mangled name.
    pub kernel: Arc<str>,
    pub wait: Wait,
    /// A dependent launch in its own stream can start while it spins.
    pub triggers_dependents: bool,
    /// If it is recorded and swept at once, this shows its end.
    pub result: Option<Touched>,
}

#[derive(Clone)]
pub(super) struct Running {
    pub stream: StreamId,
    pub device: u32,
    pub moment: Moment,
    pub poller: Poller,
}

impl Running {
    fn has_result(&self) -> bool {
        self.poller.result.as_ref().is_some_and(Touched::is_known)
    }
}

#[derive(Default)]
pub(super) struct Pollers {
    by_stream: FxHashMap<StreamId, Running>,
    /// How many were left when those that are over were last dropped.
    kept: usize,
}

impl Pollers {
    pub fn add(&mut self, mut running: Running, clocks: &StreamClocks) {
        let is_running = |it: &Running| !it.has_result() && !clocks.host_knows(it.moment);
        // The stream stands still for as long as an earlier one does.
        if let Some(earlier) = self.by_stream.remove(&running.stream).filter(is_running)
            && earlier.poller.wait > running.poller.wait
        {
            (running.poller.kernel, running.poller.wait) =
                (earlier.poller.kernel, earlier.poller.wait);
        }
        self.by_stream.insert(running.stream, running);
        if self.by_stream.len() > 2 * self.kept + 8 {
            (self.by_stream).retain(|_, it| is_running(it));
            self.kept = self.by_stream.len();
        }
    }

    pub fn forget(&mut self, over: &Running) {
        if (self.by_stream.get(&over.stream)).is_some_and(|it| it.moment.time == over.moment.time) {
            self.by_stream.remove(&over.stream);
        }
    }

    pub fn beside(&self, stream: StreamId, device: u32, start: &Start) -> Vec<Running> {
        let is_beside = |it: &&Running| {
            (it.device == device && !it.has_result())
                && (it.stream != stream || it.poller.triggers_dependents)
                && start.place_of(it.moment) == Place::Beside
        };
        self.by_stream.values().filter(is_beside).cloned().collect()
    }
}

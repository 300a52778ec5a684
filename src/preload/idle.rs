//! Loading a module or freeing memory waits for all running kernels, and a running kernel can be waiting
//! for this very thread. So we do such things only in a context that is seen to be idle.

use crate::context::Gpu;
use crate::driver::BesideCapture;
use crate::session::Session;
use crate::streams::Activity;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// The longest that one of the program's calls waits for the GPU on our account.
pub fn patience(s: &Session) -> Duration {
    // A traced kernel is a hundred times slower.
    Duration::from_secs(if s.traces() { 20 } else { 3 })
}

/// Checks ever less often, and returns whether `done` held in time.
pub fn poll_until(deadline: Instant, mut done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !done() {
        if Instant::now() >= deadline {
            return false;
        }
        match start.elapsed() / 8 {
            short if short < Duration::from_micros(50) => std::thread::yield_now(),
            pause => std::thread::sleep(pause.min(Duration::from_millis(2))),
        }
    }
    true
}

/// Runs `work` in the context while nothing else runs there, or returns `None`. Once a wait has run out,
/// later calls only look.
pub fn when_idle<T>(s: &Session, gpu: &Gpu, work: impl FnOnce() -> T) -> Option<T> {
    let deadline = Instant::now()
        + if gpu.stalled.load(Relaxed) {
            Duration::ZERO
        } else {
            patience(s)
        };
    let gate = s.gate.try_write_until(deadline);
    let (_current, _beside_capture) = (gpu.context.enter(), BesideCapture::new());
    // Green contexts wait for each other, and memory that peers have mapped waits for those.
    let has_peers = s.allocations.lock().has_peers();
    let is_near = |other: &Gpu| has_peers || other.device.ordinal == gpu.device.ordinal;
    let mut activity = Activity::Busy;
    poll_until(deadline, || {
        if gate.is_some() {
            activity = s.streams.activity(is_near);
        }
        activity != Activity::Busy
    });
    gpu.stalled.store(activity == Activity::Busy, Relaxed);
    (activity == Activity::Idle).then(work)
}

//! Times a context's launches by events, for `tune`. No launch waits for its time.

use crate::journal::{Slot, Tuner};
use crate::sys::driver::{
    self, BesideCapture, Compiled, Event, Function, Idle, KernelCall, NOT_READY, Plain, Stream,
};
use crate::sys::threads::poll_until;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::*};
use std::time::{Duration, Instant};

pub const PAUSE_PTX: &str = include_str!("../../../device/pause.ptx");
const LONGEST_PAUSE: Duration = Duration::from_millis(2);
/// A pause and two events.
const ENTRIES: usize = 3;

/// The events before and after some work.
#[derive(Clone, Copy)]
pub struct Marks {
    pub start: Event,
    pub end: Event,
}

/// Work that is being timed.
pub struct Lap {
    marks: Marks,
    /// How long the GPU may have waited for the host between the marks.
    late: Duration,
}

struct Pending {
    lap: Lap,
    slot: Slot,
    /// Those of a graph's nodes.
    inner: Vec<(Marks, Slot)>,
}

struct Pause {
    function: Function,
    /// The last ticket that may go on, and its address on the GPU.
    released: (&'static AtomicU64, u64),
}

#[derive(Default)]
pub struct Stopwatch {
    pause: OnceLock<Option<Pause>>,
    tickets: AtomicU64,
    spare: Mutex<Vec<Marks>>,
    pending: Mutex<VecDeque<Pending>>,
}

impl Lap {
    fn milliseconds(&self) -> driver::Result<f32> {
        let between = self.marks.end.milliseconds_since(self.marks.start)?;
        Ok((between - self.late.as_secs_f32() * 1e3).max(0.0))
    }
}

impl Stopwatch {
    pub fn is_set_up(&self) -> bool {
        self.pause.get().is_some()
    }

    /// Without `kernel`, it never times anything.
    pub fn set_up(&self, kernel: Option<Compiled>, idle: &Idle) {
        self.pause.get_or_init(|| {
            Some(Pause {
                function: kernel?.load(idle).ok()?.module.function("sa_pause").ok()?,
                released: driver::host_word(&idle.entered.current)?,
            })
        });
    }

    /// Whether one more launch can be timed within so many entries of the driver's queue.
    pub fn has_room(&self, entries: usize) -> bool {
        matches!(self.pause.get(), Some(Some(_))) && ENTRIES * self.pending.lock().len() < entries
    }

    pub fn marks(&self) -> Option<Marks> {
        let spare = self.spare.lock().pop();
        spare.or_else(|| {
            let (start, end) = (Event::timed().ok()?, Event::timed().ok()?);
            Some(Marks { start, end })
        })
    }

    /// Calls `launch` once, whatever else fails. It returns whether it has queued its work.
    pub fn time(&self, stream: Stream, launch: impl FnOnce() -> bool) -> Option<Lap> {
        let (Some(Some(pause)), Some(marks)) = (self.pause.get(), self.marks()) else {
            launch();
            return None;
        };
        let (ticket, (released, address)) =
            (self.tickets.fetch_add(1, Relaxed) + 1, pause.released);
        let arguments = [address, ticket, LONGEST_PAUSE.as_nanos() as u64];
        let arguments = arguments.iter().map(Plain::bytes).collect();
        let hold = KernelCall::linear(pause.function, 1, 1, arguments);
        let is_begun = (hold.launch(stream)).and_then(|()| marks.start.record(stream));
        let start = Instant::now();
        let is_timed = launch() && is_begun.and_then(|()| marks.end.record(stream)).is_ok();
        let late = start.elapsed().saturating_sub(LONGEST_PAUSE);
        // A launch that blocked on a full queue was not late for the GPU.
        let is_late = is_timed && !late.is_zero() && marks.start.query().is_ok();
        released.fetch_max(ticket, Release);
        if !is_timed {
            self.spare.lock().push(marks);
        }
        is_timed.then_some(Lap {
            marks,
            late: if is_late { late } else { Duration::ZERO },
        })
    }

    /// The lap's time goes to `slot` once it has come.
    pub fn expect(&self, lap: Lap, slot: Slot, inner: Vec<(Marks, Slot)>) {
        self.pending.lock().push_back(Pending { lap, slot, inner });
    }

    /// `None` if the work fails, or does not end in time.
    pub fn wait_for(&self, lap: Lap, timeout: Duration) -> Option<f32> {
        if !poll_until(Instant::now() + timeout, || is_over(&lap)) {
            return None;
        }
        let time = lap.milliseconds().ok();
        self.spare.lock().push(lap.marks);
        time
    }

    /// Takes in the times that have come, and returns how many have not. The context is current.
    pub fn drain(&self, tuner: &Tuner) -> usize {
        let mut pending = self.pending.lock();
        let _beside_capture = (!pending.is_empty()).then(BesideCapture::new);
        while pending.front().is_some_and(|it| is_over(&it.lap))
            && let Some(Pending { lap, slot, inner }) = pending.pop_front()
        {
            let late = Duration::ZERO;
            let inner = (inner.into_iter()).map(|(marks, slot)| (Lap { marks, late }, slot));
            for (lap, slot) in inner.chain([(lap, slot)]) {
                if let Ok(time) = lap.milliseconds() {
                    tuner.add_time(slot, time);
                }
                self.spare.lock().push(lap.marks);
            }
        }
        pending.len()
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.lock().is_empty()
    }

    /// For when the context may be about to end. It waits only while times keep coming.
    pub fn finish(&self, tuner: &Tuner, timeout: Duration) {
        let mut left = self.drain(tuner);
        while left > 0 && poll_until(Instant::now() + timeout, || self.drain(tuner) < left) {
            left = (left - 1).min(self.drain(tuner));
        }
        self.pending.lock().clear();
    }
}

fn is_over(lap: &Lap) -> bool {
    !(lap.marks.end.query()).is_err_and(|error| error.status == NOT_READY)
}

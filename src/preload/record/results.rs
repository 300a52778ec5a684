//! Takes in the results of a context's recorded launches. Each launch leaves facts or a gap.

use super::facts;
use super::kernel::Blocker;
use super::pending::{Expected, Load, Pending};
use super::plan::Plan;
use super::ring::Ring;
use super::tracer::{self, Tracer};
use crate::journal::{Journal, Touched};
use crate::sys::driver::Current;
use crate::sys::threads::{self, poll_until};
use parking_lot::Mutex;
use scope_advice_core::model::{GapCause, GapEffect};
use scope_advice_core::recording::GapReason;
use scope_advice_core::shadow::LaunchResult;
use scope_advice_core::shadow::layout::SaRing;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

/// Eight times the largest result.
const RING_BYTES: u64 = 8 << 20;
/// So many results may be on their way, however large. One that does not fit in the ring leaves a gap.
const FEWEST_RESULTS: u64 = 128;

pub struct ResultQueue {
    journal: &'static Journal,
    ring: Ring,
    device: u32,
    pending: Arc<Mutex<Pending>>,
    reader: Mutex<Reader>,
    /// A wait for results ran out, and none has come since.
    pub stalled: AtomicBool,
    /// How many of the last launches still need their sweep to be launched.
    pub(super) unswept: AtomicUsize,
}

struct Reader {
    position: u64,
    tracer: Option<Tracer>,
}

impl ResultQueue {
    /// With the device's ends of the rings for results and for events.
    pub(super) fn open(
        journal: &'static Journal,
        device: u32,
        current: &Current,
    ) -> std::io::Result<(ResultQueue, [SaRing; 2])> {
        let (ring, results) = Ring::new(RING_BYTES, 8, current)?;
        let pending = Arc::<Mutex<Pending>>::default();
        let start = |tracing| tracer::start(journal, tracing, pending.clone(), current);
        let (tracer, events) = journal.mode.tracing().map(start).transpose()?.unzip();
        let queue = ResultQueue {
            journal,
            ring,
            device,
            pending,
            reader: Mutex::new(Reader {
                position: 0,
                tracer,
            }),
            stalled: AtomicBool::new(false),
            unswept: AtomicUsize::new(0),
        };
        Ok((queue, [results, events.unwrap_or_default()]))
    }

    /// The plans are those of one launch call. Returns where each one's words will be.
    pub fn expect(&self, plans: &[Arc<Plan>]) -> Vec<Touched> {
        self.pending.lock().extend(plans)
    }

    pub fn unswept(&self) -> usize {
        self.unswept.load(Relaxed)
    }

    /// Whether all results have come that can.
    pub fn has_only_unswept(&self) -> bool {
        self.drain().launches <= self.unswept()
    }

    /// The last launches that were expected did not happen.
    pub fn cancel(&self, count: usize) {
        self.pending.lock().remove_last(count);
    }

    fn next_result(&self, reader: &mut Reader) -> Option<Vec<u64>> {
        let word = |offset| &self.ring.entry(reader.position + offset)[0];
        let length = word(0).load(Acquire).min(self.ring.capacity());
        let take = |offset| {
            let value = word(offset).load(Relaxed);
            word(offset).store(0, Relaxed);
            value
        };
        let words = Vec::from_iter((0..length).map(take));
        reader.position += length;
        (length > 0)
            .then(|| self.ring.free_until(reader.position))
            .map(|()| words)
    }

    fn lose(&self, plan: &Plan, why: &GapReason) {
        (self.journal).add_gap(plan.kernel.id, why, 1, plan.grid.blocks_per_cluster());
    }

    fn abandon(&self, count: usize) {
        let lost = Vec::from_iter(std::iter::from_fn(|| self.pending.lock().remove(0)).take(count));
        for plan in lost {
            self.lose(&plan, &GapReason::unfinished());
        }
    }

    /// Takes in the results that have come, and returns what is still on its way.
    pub fn drain(&self) -> Load {
        let mut reader = self.reader.lock();
        while let Some(words) = self.next_result(&mut reader) {
            self.stalled.store(false, Relaxed);
            let found = LaunchResult::ticket(&words).and_then(|it| self.pending.lock().find(it));
            let Some((place, launch)) = found else {
                continue;
            };
            let (plan, lost) = (&launch.plan, self.pending.lock().count_earlier(&launch));
            self.abandon(lost);
            match threads::inside(|| self.take_in(&reader, &launch, &words)) {
                Ok(Some(())) => {}
                Ok(None) => self.lose(plan, &GapReason::unfinished()),
                Err(_) => {
                    let reason = "the recorder failed while it read the launch's result";
                    let why = GapReason::new(GapEffect::Unknown, GapCause::Lost, reason);
                    self.lose(plan, &why);
                }
            }
            // Only now, as the tracer looks the plan up until it has folded the launch.
            self.pending.lock().remove(place - lost);
        }
        self.pending.lock().load
    }

    /// `None` if the result is not whole.
    fn take_in(&self, reader: &Reader, launch: &Expected, words: &[u64]) -> Option<()> {
        let plan = &*launch.plan;
        let tracer = (reader.tracer.as_ref()).filter(|_| plan.machine_code.is_none());
        let folded = match tracer {
            Some(tracer) => Some(tracer.folded.iter().find(|it| it.ticket == plan.ticket)?),
            None => None,
        };
        let classes = plan.kernel.class_count();
        let mut result = LaunchResult::decode(words, plan.counters.len(), classes)?;
        // The time runs until the sweep starts.
        result.kernel_ns *= u64::from(!plan.is_swept_later);
        let kernel_time = Duration::from_nanos(result.kernel_ns);
        (self.pending.lock()).note_result(words.len() as u64, kernel_time);
        if let Some(verifier) = self.journal.mode.verifier() {
            verifier.add_time(plan.kernel.id, result.kernel_ns);
        } else if let Some(words) = facts::add(self.journal, self.device, plan, result, folded) {
            launch.touched.set(words);
        }
        Some(())
    }

    /// Whether the ring can be expected to hold one more result.
    pub fn has_room(&self, load: &Load) -> bool {
        let results = self.ring.capacity() / load.largest_result_words.max(1);
        (load.launches as u64) < results.max(FEWEST_RESULTS)
    }

    pub fn worst_blocker(&self) -> Option<Blocker> {
        self.drain();
        let of_plan = |plan: &Arc<Plan>| plan.kernel.blocker(plan.footprint.reach);
        self.pending.lock().iter().filter_map(of_plan).max()
    }

    /// For when the context or the process is about to end. Returns whether all results have come.
    pub fn wait_for_last(&self) -> bool {
        let timeout = self.journal.mode.last_result_timeout();
        // Only while they get fewer: other threads may go on launching.
        let mut before = self.drain().launches;
        while before > self.unswept() {
            let mut now = before;
            let has_fewer = poll_until(Instant::now() + timeout, || {
                now = self.drain().launches;
                now < before
            });
            if !has_fewer {
                return false;
            }
            before = now;
        }
        before == 0
    }

    /// No more results will come.
    pub fn close(&self) {
        self.drain();
        self.pending.lock().is_closed = true;
        let _reader = self.reader.lock();
        self.abandon(usize::MAX);
    }
}

//! Records a launch: `sa_begin`, the twin, `sa_sweep` and `sa_publish`, all in the launch's own stream.
//!
//! Recorded launches never overlap, so a context has one arena. Results come back through a ring in
//! host memory, and no launch waits for its own.

mod draft;
mod facts;
mod footprint;
mod outlet;
mod plan;
mod recorder;
mod ring;
mod room;
mod tracer;
mod twin;

pub use draft::{Draft, Steps};
pub use outlet::Outlet;
pub use plan::{Learned, Plan};
pub use recorder::{Arena, Recorder};
pub use twin::Twins;

use crate::code::Judged;
use crate::context::Gpu;
use crate::idle::when_idle;
use crate::order::Open;
use crate::session::Session;
use crate::streams;
use parking_lot::MutexGuard;
use scope_advice_core::model::{GapCause, GapEffect, Scope};
use scope_advice_core::shadow::{Geometry, Loss};
use std::time::Instant;

/// Each adds three kernels to the driver's queue, and a full queue would block the program's thread.
const MOST_IN_FLIGHT: usize = 128;

/// Why a launch was not recorded, before it is known what memory it may use.
#[derive(Clone, Debug)]
pub enum Miss {
    /// It is judged on the worst-case facts.
    Unseen(GapCause, String),
    Overlap(Scope),
    /// The context did not fall idle in time.
    Busy,
    Gap(Loss),
}

impl Miss {
    pub fn code(reason: impl std::fmt::Display) -> Miss {
        Miss::Unseen(GapCause::Code, reason.to_string())
    }

    pub fn launch(reason: impl std::fmt::Display) -> Miss {
        Miss::Unseen(GapCause::Launch, reason.to_string())
    }

    pub fn filtered(reason: impl Into<String>) -> Miss {
        Miss::Gap(Loss::new(GapEffect::Untypical, GapCause::Filtered, reason))
    }

    pub fn unknown(reason: String) -> Miss {
        Miss::Gap(Loss::unknown(reason))
    }

    fn loss(self, reach: Scope) -> Loss {
        match self {
            Miss::Unseen(cause, reason) => Loss::worst_case(reach, cause, reason),
            Miss::Overlap(level) => streams::overlap(level, reach),
            Miss::Busy => Loss::worst_case(
                reach,
                GapCause::Launch,
                "earlier work was still running, and could have been waiting for the program",
            ),
            Miss::Gap(loss) => loss,
        }
    }
}

/// Accounts for a launch of the original, and for the overlap in `open`. Returns `open`.
pub fn miss(s: &Session, kernel: &Judged, miss: Miss, open: Open) -> Open {
    let tells_overlap = matches!(miss, Miss::Overlap(level) if Some(level) >= open.level);
    let is_passing = matches!(
        miss,
        Miss::Overlap(_) | Miss::Busy | Miss::Unseen(GapCause::Overlap, _)
    );
    let loss = miss.loss(open.reach);
    match (&s.verifier, kernel.planned) {
        (Some(verifier), Some(planned)) => {
            verifier.add_untimed(planned, (!is_passing).then_some(&loss.reason))
        }
        _ => {
            lose(s, kernel, &loss, open.blocks_per_cluster);
            streams::add_overlaps(s, (!tells_overlap).then_some(open));
        }
    }
    open
}

/// `None` if another thread's launch is stuck in the driver with it.
pub fn lock<'a>(s: &Session, gpu: &'a Gpu) -> Option<MutexGuard<'a, Option<Recorder>>> {
    gpu.recorder.try_lock_for(crate::idle::patience(s))
}

/// Accounts for one launch that has no facts.
fn lose(s: &Session, kernel: &Judged, loss: &Loss, blocks_per_cluster: u32) {
    match (&s.verifier, kernel.planned) {
        (Some(verifier), Some(planned)) => verifier.add_untimed(planned, None),
        _ => s
            .ledger
            .lock()
            .add_gap(kernel.id, loss, 1, blocks_per_cluster),
    }
}

/// Counts the launch, and says whether the user wants it recorded.
pub fn admit(s: &Session, kernel: &Judged) -> Result<(), Miss> {
    if s.verifier.is_some() {
        return Ok(());
    }
    let (number, options) = (s.ledger.lock().count_launch(kernel.id), &s.config.recording);
    if options
        .launches
        .as_ref()
        .is_some_and(|wanted| !wanted.contains(number))
    {
        return Err(Miss::filtered("the launch filter left it out"));
    }
    match options.timeout {
        Some(limit) if s.started.elapsed() > limit => {
            Err(Miss::filtered("it came after the time limit for recording"))
        }
        _ => Ok(()),
    }
}

/// Makes sure that the context has a recorder, as large an arena as it can, and room in its queue.
pub fn make_ready(s: &'static Session, gpu: &Gpu, wanted: Geometry) -> Result<(), Miss> {
    gpu.failure.get().cloned().map_or(Ok(()), Err)?;
    let state = lock(s, gpu).ok_or(Miss::Busy)?;
    let must_grow = state
        .as_ref()
        .is_none_or(|recorder| recorder.should_grow(wanted));
    drop(state);
    if must_grow {
        when_idle(s, gpu, || {
            let (start, mut state) = (Instant::now(), gpu.recorder.lock());
            let recorder = match &mut *state {
                Some(recorder) => recorder,
                None => state.insert(
                    Recorder::new(s, gpu)
                        .map_err(|miss| gpu.failure.get_or_init(|| miss).clone())?,
                ),
            };
            recorder.grow(s, gpu, wanted);
            s.run.lock().costs.setup_ms += start.elapsed().as_secs_f64() * 1e3;
            Ok(())
        })
        .transpose()?;
    }
    let has_room = gpu
        .outlet
        .get()
        .is_some_and(|outlet| outlet.wait_until_fewer(s, MOST_IN_FLIGHT));
    if has_room { Ok(()) } else { Err(Miss::Busy) }
}

/// Takes in all results that have arrived.
pub fn collect(s: &Session) {
    for outlet in s.contexts.outlets() {
        outlet.drain(s);
    }
}

/// Frees our arenas, and returns whether there was one.
pub fn give_memory_back(s: &Session) -> bool {
    let release = |gpu: &Gpu| {
        gpu.recorder
            .lock()
            .as_mut()
            .is_some_and(|recorder| recorder.release(s, gpu))
    };
    let contexts = s.contexts.all();
    let recording = contexts.iter().filter(|gpu| gpu.outlet.get().is_some());
    recording
        .filter(|gpu| when_idle(s, gpu, || release(gpu)) == Some(true))
        .count()
        > 0
}

//! Recorded launches take turns, as a context has one arena.
//!
//! Nothing of ours goes to the GPU beside a kernel that may be waiting for it. An instrumented kernel might
//! not fit there, and a sweep might block a queue. So the launching thread waits for such a kernel to end, and
//! if it does not, lets the program's own launch go.

use super::clocks::Work;
use super::idle::Waiter;
use super::program::Program;
use super::streams::{Activity, TrackedStream};
use crate::journal::Unrecorded;
use crate::journal::clock::{Moment, Place};
use crate::record::Recorder;
use crate::sys::{driver::BesideCapture, gate::Submitting};
use parking_lot::{MappedMutexGuard, MutexGuard};
use scope_advice_core::code::ptx::instrument::Wait;

/// Holds the moment at which the last launch that had the turn is over. Even one that failed may have brought a sweep.
pub type Turn<'a> = MutexGuard<'a, Moment>;

impl<'a> Waiter<'a> {
    /// For a launch, with why it must go at once if so. That is where a kernel that only other work can release
    /// is running, or where any that spins is and the launch `was_awaited` before.
    pub fn for_launch(
        program: &'static Program,
        stream: &'a TrackedStream,
        work: Work,
        was_awaited: bool,
    ) -> (Self, Option<Unrecorded>) {
        let pollers = program.streams.pollers_beside(stream, work);
        let furthest = pollers.iter().map(|it| it.poller.wait).max();
        let waiter = Waiter {
            may_be_awaited: furthest > Some(Wait::ForRunningThreads),
            ..Waiter::new(program, &stream.context)
        };
        let is_urgent = furthest == Some(Wait::ForOtherWork) || (was_awaited && furthest.is_some());
        let why = is_urgent.then(|| waiter.awaited(stream, work)).flatten();
        (waiter, why)
    }

    /// Why a launch cannot be recorded just now, if a kernel that still runs may be waiting for it.
    pub fn awaited(&self, stream: &TrackedStream, work: Work) -> Option<Unrecorded> {
        let streams = &self.program.streams;
        if let Some(results) = self.context.shadow.results.get() {
            results.drain();
        }
        for running in streams.pollers_beside(stream, work) {
            let ask = |shut| {
                let _beside_capture = BesideCapture::new();
                streams.activity(|_, id| id == running.stream, &shut)
            };
            if self.program.gate.try_shut().map(ask) != Some(Activity::Idle) {
                return Some(Unrecorded::Awaited(running.poller.kernel));
            }
            streams.forget_poller(&running);
        }
        None
    }

    /// `failure` is why the launch could not be made ready, if so.
    pub fn take_turn(
        &self,
        stream: &TrackedStream,
        work: Work,
        failure: Option<Unrecorded>,
    ) -> Result<Turn<'a>, Unrecorded> {
        match failure {
            Some(Unrecorded::Busy) => {
                return Err(self.awaited(stream, work).unwrap_or(Unrecorded::Busy));
            }
            Some(why) => return Err(why),
            None => {}
        }
        let (shadow, program) = (&self.context.shadow, self.program);
        let turn = self.lock(&shadow.turn)?;
        let mut clocks = program.streams.clocks();
        if clocks.overlap(stream.id, work).is_none() {
            return Ok(turn);
        }
        // A recorded launch never starts early.
        let follows = clocks.start(stream.id, Work::KERNEL).place_of(*turn) != Place::Beside;
        drop(clocks);
        let is_free = || follows || shadow.results.get().is_none_or(|it| it.has_only_unswept());
        let look = || match self.awaited(stream, work) {
            Some(why) => Err((Activity::Busy, why)),
            None if is_free() => Ok(()),
            None => Err((Activity::Busy, Unrecorded::Busy)),
        };
        look().or_else(|_| self.patiently(look)).map(|()| turn)
    }

    /// Ends the waiting, for work to go to the driver. It gets the recorder if it has the turn, unless another
    /// thread's launch is stuck in the driver with it.
    pub fn submit(
        self,
        turn: &Result<Turn, Unrecorded>,
    ) -> (
        Submitting<'a>,
        Result<MappedMutexGuard<'a, Recorder>, Unrecorded>,
    ) {
        let submitting = self.program.gate.submit();
        let recorder = match turn {
            Ok(_) => self.recorder().ok_or(Unrecorded::Busy),
            Err(why) => Err(why.clone()),
        };
        (submitting, recorder)
    }
}

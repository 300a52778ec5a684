//! One kernel launch under `tune` or `apply`. Whatever cannot be done, the program's own launch runs instead.

mod arrival;
mod replay;

pub use arrival::Arrival;

use crate::journal::{Slot, Step, Unrecorded};
use crate::state::clocks::Work;
use crate::state::{Poller, TrackedStream, Waiter};
use arrival::refused;

/// Why work cannot be timed. Nothing of ours goes beside a kernel that may be waiting for it, or behind one
/// that may wait for later work. `poller` is the work's own.
pub fn obstacle_to_timing(
    waiter: &Waiter,
    stream: &TrackedStream,
    work: Work,
    poller: Option<&Poller>,
) -> Option<Unrecorded> {
    let may_hold_up =
        |it: &Poller| it.triggers_dependents || waiter.program.streams.may_hold_up(it.wait);
    let could_block = || poller.is_some_and(may_hold_up);
    (waiter.awaited(stream, work))
        .or_else(|| could_block().then(Unrecorded::could_block))
        .or_else(|| (!waiter.ready_stopwatch()).then_some(Unrecorded::Busy))
}

impl Arrival<'_> {
    pub fn apply(&self) {
        let Some(kernel) = &self.loaded.sync else {
            return self.submit(|| ());
        };
        let awaited = self.waiter.awaited(self.stream, self.work);
        let function = awaited.map_or_else(|| self.function(kernel, 0), Err);
        let start = |it| (self.launch.start_in_place(it, self.stream.handle)).map_err(refused);
        self.submit(|| self.account(kernel, &function.and_then(start)));
    }

    pub fn measure(&self) {
        let (tuner, kernel) = (self.tuner, self.loaded.sync.as_deref());
        let (id, shape) = (kernel.map(|it| it.info.id), self.launch.shape);
        let (series, mut step) = tuner.count(&self.loaded.name, id, shape);
        if step == Step::Pass {
            return self.submit(|| ());
        }
        if let (Step::Replay, Some(kernel)) = (step, kernel) {
            step = match replay::replay(self, kernel, series) {
                Err(why) if tuner.refuse_replay(series) => {
                    let name = &kernel.info.name;
                    (self.waiter.program.journal)
                        .log(format_args!("{name} is not replayed: {why}"));
                    Step::Alternate
                }
                _ => Step::Time,
            };
        }
        let kernel = kernel.filter(|_| step == Step::Alternate);
        let poller = self.loaded.poller(None);
        if let Some(why) = obstacle_to_timing(&self.waiter, self.stream, self.work, poller.as_ref())
        {
            kernel.inspect(|it| tuner.note_unchanged(it.info.id, &why));
            return self.submit(|| ());
        }
        // Its first launch would load it, which is no time on the GPU.
        let _ = self.loaded.original.loaded();
        let turn = kernel.map(|kernel| {
            let version = tuner.take_turn(series);
            (kernel, version, self.function(kernel, version))
        });
        let (stopwatch, stream) = (&self.stream.context.stopwatch, self.stream.handle);
        self.submit(|| {
            let mut slot = Slot {
                series,
                version: None,
            };
            let lap = stopwatch.time(stream, || {
                if let Some((kernel, version, function)) = turn {
                    let start = |it| self.launch.start_same(it, stream).map_err(refused);
                    let started = function.and_then(start);
                    self.account(kernel, &started);
                    match started {
                        Ok(()) => slot.version = Some(version),
                        Err(why) => tuner.give_back(series, version, &why),
                    }
                }
                self.call.forward()
            });
            if let Some(lap) = lap {
                stopwatch.expect(lap, slot, Vec::new());
            }
        });
    }
}

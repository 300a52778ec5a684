//! Waits for a context to fall idle, and gives up in time: what runs there may be waiting for this very
//! thread, and the program may bound that wait with a timeout or a watchdog.

use super::contexts::ContextState;
use super::program::Program;
use super::stopwatch::PAUSE_PTX;
use super::streams::Activity;
use crate::journal::{LONG_WAIT, Unrecorded};
use crate::record::{Blocker, Recorder};
use crate::sys::driver::{Compiled, Idle};
use crate::sys::{say, threads::poll_until};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// No limit is shorter.
const BRIEFLY: Duration = Duration::from_millis(50);

/// What a look found, or how busy the GPU is and why that matters.
type Look<T, E> = Result<T, (Activity, E)>;

fn keep_looking<T, E>(
    timeout: Duration,
    is_long_enough: impl Fn(Duration) -> bool,
    look: impl Fn() -> Look<T, E>,
) -> Look<T, E> {
    let (start, mut seen, mut is_told) = (Instant::now(), None, false);
    poll_until(start + timeout, || {
        if start.elapsed() > LONG_WAIT && !std::mem::replace(&mut is_told, true) {
            say("waiting for the GPU to finish the program's earlier work...");
        }
        !matches!(seen.insert(look()), Err((Activity::Busy, _))) || is_long_enough(start.elapsed())
    });
    seen.unwrap_or_else(look)
}

/// A thread that holds neither the gate nor the recorder, and so may wait for a context.
pub struct Waiter<'a> {
    pub program: &'static Program,
    pub context: &'a ContextState,
    /// A kernel that spins may be waiting for the very launch that this thread is making.
    pub(super) may_be_awaited: bool,
}

impl<'a> Waiter<'a> {
    pub fn new(program: &'static Program, context: &'a ContextState) -> Self {
        Waiter {
            program,
            context,
            may_be_awaited: false,
        }
    }

    pub(super) fn recorder_slot(&self) -> Option<MutexGuard<'a, Option<Recorder>>> {
        let timeout = self.program.journal.mode.timeout();
        self.context.shadow.recorder.try_lock_for(timeout)
    }

    pub fn recorder(&self) -> Option<MappedMutexGuard<'a, Recorder>> {
        MutexGuard::try_map(self.recorder_slot()?, Option::as_mut).ok()
    }

    /// Runs `work` in the context while nothing else runs there, or returns `None`.
    pub fn when_idle<T>(&self, work: impl FnOnce(&Idle) -> T) -> Option<T> {
        self.patiently(|| self.look()).ok().map(|idle| work(&idle))
    }

    pub fn if_idle<T>(&self, work: impl FnOnce(&Idle) -> T) -> Option<T> {
        self.look().ok().map(|idle| work(&idle))
    }

    /// Looks until the GPU is no longer busy. The wait is brief behind a blocker. Once a wait has run out, later
    /// calls look only once, until the program has itself waited for the GPU.
    pub(super) fn patiently<T, E>(&self, look: impl Fn() -> Look<T, E>) -> Result<T, E> {
        let timeout = match self.context.stalled.load(Relaxed) {
            true => Duration::ZERO,
            false => self.program.journal.mode.timeout(),
        };
        let is_long_enough =
            |waited| waited > BRIEFLY && self.wait_limit().is_some_and(|limit| waited > limit);
        let seen = keep_looking(timeout, is_long_enough, look);
        (self.context.stalled).store(matches!(seen, Err((Activity::Busy, _))), Relaxed);
        seen.map_err(|(_, why)| why)
    }

    /// For a lock that another thread may hold while it waits for the GPU.
    pub fn lock<'l, T>(&self, mutex: &'l Mutex<T>) -> Result<MutexGuard<'l, T>, Unrecorded> {
        let look = || mutex.try_lock().ok_or((Activity::Busy, Unrecorded::Busy));
        look().or_else(|_| self.patiently(look))
    }

    /// `is_long_enough` is given the time waited so far.
    pub(super) fn wait(
        &self,
        timeout: Duration,
        is_long_enough: impl Fn(Duration) -> bool,
    ) -> Option<Idle<'static>> {
        keep_looking(timeout, is_long_enough, || self.look()).ok()
    }

    /// The gate is open between looks: what runs may be waiting for another thread's launch.
    fn look(&self) -> Look<Idle<'static>, ()> {
        let (is_near, program) = (self.near(), self.program);
        let shut = program.gate.try_shut().ok_or((Activity::Busy, ()))?;
        if !program.contexts.has(self.context.key) {
            return Err((Activity::Unclear, ()));
        }
        let idle = Idle::confirm(shut, self.context.handle, |shut| {
            match program
                .streams
                .activity(|context, _| is_near(context), shut)
            {
                Activity::Idle => Ok(()),
                activity => Err((activity, ())),
            }
        })?;
        if self.context.shadow.has_unswept()
            && let Some(mut recorder) = self.context.shadow.lock_recorder()
        {
            recorder.sweep_while_idle(&idle);
        }
        Ok(idle)
    }

    /// Runs the sweep that was put off, if the context falls idle within `timeout`.
    fn sweep(&self, timeout: Duration) {
        if self.context.shadow.has_unswept() {
            self.wait(timeout, |_| false);
        }
    }

    /// Whether the stopwatch can time one more launch.
    pub fn ready_stopwatch(&self) -> bool {
        let stopwatch = &self.context.stopwatch;
        if !stopwatch.is_set_up() && self.when_idle(|_| ()).is_some() {
            let entered = self.context.handle.enter_beside_capture();
            let kernel = Compiled::new(PAUSE_PTX, 0, &Default::default(), &entered.current).ok();
            self.when_idle(|idle| stopwatch.set_up(kernel, idle));
        }
        (self.program.journal.mode.tuner()).inspect(|tuner| _ = stopwatch.drain(tuner));
        stopwatch.has_room(self.program.queues.spare())
    }

    /// Takes in the times and results that are on their way, as the context or the process is about to end.
    /// Returns whether all results have come, if the context records.
    pub fn finish(&self) -> Option<bool> {
        let (context, mode) = (self.context, &self.program.journal.mode);
        if let Some(tuner) = mode.tuner().filter(|_| context.stopwatch.has_pending()) {
            let _current = context.handle.enter();
            context.stopwatch.finish(tuner, mode.last_result_timeout());
        }
        let results = context.shadow.results.get()?;
        self.sweep(mode.last_result_timeout());
        Some(results.wait_for_last())
    }

    /// Green contexts wait for each other, and memory that peers have mapped waits for those.
    fn near(&self) -> impl Fn(&ContextState) -> bool + Copy + use<> {
        let has_peers = self.program.journal.allocations.lock().has_peers();
        let device = self.context.device.ordinal;
        move |other| has_peers || other.device.ordinal == device
    }

    /// Among the unfinished work that this context may wait for.
    pub(super) fn worst_blocker(&self) -> Option<Blocker> {
        let (contexts, is_near) = (self.program.contexts.all(), self.near());
        // A recorded launch stops counting as soon as its result has come.
        let queues =
            (contexts.iter().filter(|it| is_near(it))).filter_map(|it| it.shadow.results.get());
        let recorded = queues.filter_map(|it| it.worst_blocker()).max();
        recorded.max(self.program.streams.worst_blocker(is_near))
    }

    /// How long a launch may wait, if the work ahead may be waiting for it.
    pub(super) fn wait_limit(&self) -> Option<Duration> {
        if !self.program.journal.mode.keeps_pace() {
            return None;
        }
        match self.worst_blocker()? {
            _ if self.may_be_awaited => Some(BRIEFLY),
            Blocker::OnHost => Some(BRIEFLY),
            Blocker::OnDevice => self.program.streams.are_several().then_some(10 * BRIEFLY),
        }
    }
}

/// Takes in all results that have arrived, and those whose sweep can run now.
pub fn collect_results(program: &'static Program) {
    for context in &program.contexts.all() {
        if let Some(results) = context.shadow.results.get() {
            Waiter::new(program, context).sweep(Duration::ZERO);
            results.drain();
        }
        if let Some(tuner) =
            (program.journal.mode.tuner()).filter(|_| context.stopwatch.has_pending())
        {
            let _current = context.handle.enter();
            context.stopwatch.drain(tuner);
        }
    }
}

//! Readies a context for a recorded launch: a recorder, a large enough arena, and room in the driver's queue.

use super::idle::Waiter;
use super::reclaim;
use crate::journal::Unrecorded;
use crate::record::{ADDED_ENTRIES, Arenas, Recorder, ResultQueue};
use crate::sys::driver::Idle;
use crate::sys::threads::poll_until;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// A launch waits this long for room in the queue, even behind work that may be waiting for it.
const SHORT_TIMEOUT: Duration = Duration::from_millis(500);

/// The arena may keep fewer chunks than `wanted`.
pub fn make_ready(waiter: &Waiter, wanted: u64) -> Result<(), Unrecorded> {
    let shadow = &waiter.context.shadow;
    shadow.failure.get().cloned().map_or(Ok(()), Err)?;
    if waiter.recorder_slot().ok_or(Unrecorded::Busy)?.is_none() {
        start_recorder(waiter)?;
    }
    let must_grow = (waiter.recorder().ok_or(Unrecorded::Busy)?.arenas).note_need(wanted);
    if must_grow && reclaim::allows_growth() {
        grow(waiter, wanted);
    }
    let has_room = (shadow.results.get()).is_some_and(|results| wait_for_room(waiter, results));
    has_room.then_some(()).ok_or(Unrecorded::Busy)
}

fn as_setup<T>(waiter: &Waiter, work: impl FnOnce() -> T) -> T {
    let (start, result) = (Instant::now(), work());
    (waiter.program.journal).add_cost(|costs| &mut costs.setup_ms, start);
    result
}

fn start_recorder(waiter: &Waiter) -> Result<(), Unrecorded> {
    let (journal, context) = (waiter.program.journal, waiter.context);
    let shadow = &context.shadow;
    let compile = || {
        let entered = context.handle.enter_beside_capture();
        Recorder::compile(&entered.current)
    };
    let kernels = as_setup(waiter, || shadow.kernels.get_or_init(compile));
    let failed = |problem| {
        let reason = format!("the recorder could not start, or had no memory: {problem}");
        shadow
            .failure
            .get_or_init(|| Unrecorded::budget(reason))
            .clone()
    };
    let start = |idle: &Idle| {
        let mut slot = shadow.recorder.lock();
        if slot.is_none() {
            let arenas = Arenas::new(journal, shadow.bytes.clone());
            let recorder = Recorder::new(journal, &context.device, arenas, kernels, idle);
            let results = &slot.insert(recorder.map_err(failed)?).results;
            shadow.results.get_or_init(|| results.clone());
        }
        Ok(())
    };
    (waiter.when_idle(|idle| as_setup(waiter, || start(idle)))).ok_or(Unrecorded::Busy)?
}

/// Only freeing the old arena needs an idle context, so we wait for one only if the budget has no room for both.
fn grow(waiter: &Waiter, wanted: u64) {
    let replace = |idle: &Idle| {
        if let Some(mut recorder) = waiter.context.shadow.lock_recorder() {
            as_setup(waiter, || {
                recorder.unload_retired(idle);
                recorder.arenas.replace(wanted, idle);
            });
        }
    };
    let add = || {
        let entered = waiter.context.handle.enter_beside_capture();
        let mut recorder = waiter.recorder()?;
        as_setup(waiter, || recorder.arenas.add(wanted, &entered.current)).then_some(())
    };
    (waiter.if_idle(replace).or_else(add)).or_else(|| waiter.when_idle(replace));
    reclaim::watch(waiter.program, waiter.context);
}

/// Waits while results keep coming. Returns whether one more launch fits in the driver's queue, and its
/// result in the ring.
fn wait_for_room(waiter: &Waiter, results: &ResultQueue) -> bool {
    let (queues, mode) = (&waiter.program.queues, &waiter.program.journal.mode);
    loop {
        let load = results.drain();
        let has_room = load.entries + ADDED_ENTRIES < queues.spare() && results.has_room(&load);
        if has_room || results.stalled.load(Relaxed) {
            return has_room;
        }
        let (start, short) = (Instant::now(), SHORT_TIMEOUT.max(4 * load.longest_kernel));
        let would_go_on = !queues.would_be_full(load.launch_calls);
        let is_long_enough =
            || would_go_on && start.elapsed() > short && waiter.wait_limit().is_some();
        let has_moved = || results.drain().launches != load.launches;
        poll_until(start + mode.timeout(), || has_moved() || is_long_enough());
        if !has_moved() {
            results.stalled.store(true, Relaxed);
        }
    }
}

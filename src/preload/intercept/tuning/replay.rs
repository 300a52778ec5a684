//! Runs one launch in every version, each time from the same memory, before the program's own launch goes.
//!
//! The command allows it only for a kernel that was recorded to run alone, in memory that is the device's own. The GPU is idle
//! and the program can give it no work meanwhile, so nobody sees the replays.

use super::arrival::{Arrival, refused};
use crate::backend::{Method, SyncKernel, load_version};
use crate::journal::{Slot, Unrecorded};
use crate::record::{Inputs, written_allocations};
use crate::state::Snapshot;
use crate::sys::driver::{Function, Idle};
use scope_advice_core::code::ptx::instrument::Wait;
use scope_advice_core::verify::MIN_ROUNDS;
use std::time::{Duration, Instant};

/// For one replay. After it the program's threads go on.
const TIMEOUT: Duration = Duration::from_secs(30);
/// After this, a launch gets no more rounds than an interval needs.
const ENOUGH: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
pub(super) enum NotReplayed {
    #[error("it has no PTX")]
    NoPtx,
    #[error("it prints, or uses the device's heap")]
    SideEffects,
    #[error("it may wait for other work, or other work for it")]
    Waits,
    #[error("its versions could not be loaded")]
    NotLoaded,
    #[error("its arguments do not match its parameters")]
    Arguments,
    #[error("not all that it writes is traced to an argument or a variable")]
    UntracedWrites,
    #[error("the program's memory could not be copied")]
    NoSnapshot,
    #[error("it writes memory that is not the device's alone")]
    SharedWrites,
    #[error("a replay failed")]
    Failed,
    #[error("the GPU did not fall idle")]
    Busy,
}

pub(super) fn replay(
    arrival: &Arrival,
    kernel: &SyncKernel,
    series: usize,
) -> Result<(), NotReplayed> {
    let Arrival {
        waiter,
        tuner,
        launch,
        loaded,
        stream,
        ..
    } = arrival;
    let (Method::Ptx(ptx), info) = (&kernel.method, &*kernel.info) else {
        return Err(NotReplayed::NoPtx);
    };
    if ptx.code.has_effects_outside_memory(&ptx.module) {
        return Err(NotReplayed::SideEffects);
    }
    if kernel.wait() == Wait::ForOtherWork || waiter.awaited(stream, arrival.work).is_some() {
        return Err(NotReplayed::Waits);
    }
    let (mut functions, mut variables) = (Vec::new(), Vec::new());
    for version in 0..tuner.trial(info.id).versions.len() {
        let built = load_version((waiter, tuner), (&loaded.original, kernel), launch, version);
        if let Ok(Some(built)) = &built {
            variables.clone_from(&built.variables);
        }
        let built = built.inspect_err(|why| tuner.note_unchanged(info.id, why));
        functions.push((built.ok()).map(|it| it.map_or(Function(launch.handle), |it| it.function)));
    }
    if functions[0].is_none() || functions.iter().flatten().count() < 2 {
        return Err(NotReplayed::NotLoaded);
    }
    let arguments = launch.arguments(&ptx.code.parameters);
    let inputs = Inputs {
        code: &ptx.code,
        arguments: &arguments.ok_or(NotReplayed::Arguments)?,
        variables: &variables,
        direct_ranges: None,
    };
    let (journal, device) = (waiter.program.journal, stream.context.device.ordinal);
    let grid = kernel.grid(waiter.program, &loaded.original, launch);
    let written = (written_allocations(journal, inputs, &grid).filter(|_| !info.has_tensor_copies))
        .ok_or(NotReplayed::UntracedWrites)?;
    let run = |idle: &Idle| {
        // No thread can free memory, or use new memory, while this is held.
        let allocations = journal.allocations.lock();
        let start = Instant::now();
        let snapshot = Snapshot::take(&allocations, device, stream.handle, idle)
            .ok_or(NotReplayed::NoSnapshot)?;
        if !written.iter().all(|&base| snapshot.holds(base)) {
            snapshot.free(idle);
            return Err(NotReplayed::SharedWrites);
        }
        let restore = || snapshot.restore(Some(&written)).is_ok();
        let has_ended = rounds(arrival, kernel, series, functions, &restore);
        // What it writes is traced by a guess, so at last all is restored.
        let is_restored = snapshot.restore(None).is_ok();
        tuner.note_replay(info.id, series, start.elapsed());
        if !(has_ended && is_restored) {
            let why = Unrecorded::launch("a replay failed, or did not end");
            tuner.note_unchanged(info.id, &why);
            return Err(NotReplayed::Failed);
        }
        snapshot.free(idle);
        Ok(())
    };
    let outcome = waiter.ready_stopwatch().then(|| waiter.when_idle(run));
    outcome.flatten().unwrap_or(Err(NotReplayed::Busy))
}

/// Returns whether all that it launched has ended.
fn rounds(
    arrival: &Arrival,
    kernel: &SyncKernel,
    series: usize,
    mut functions: Vec<Option<Function>>,
    restore: &dyn Fn() -> bool,
) -> bool {
    let (tuner, id, start) = (arrival.tuner, kernel.info.id, Instant::now());
    let (stopwatch, stream) = (&arrival.stream.context.stopwatch, arrival.stream.handle);
    // Round 0 warms the caches.
    for round in 0..=tuner.trial(id).replay_rounds as usize {
        if round > MIN_ROUNDS + 1 && start.elapsed() > ENOUGH {
            break;
        }
        for version in tuner.shuffled(id, (start, round)) {
            let Some(function) = functions[version] else {
                continue;
            };
            if !restore() {
                return false;
            }
            let mut started = Ok(());
            let lap = stopwatch.time(stream, || {
                started = arrival.launch.start_same(function, stream);
                started.is_ok()
            });
            if let Err(error) = started {
                tuner.note_unchanged(id, &refused(error));
                functions[version] = None;
                continue;
            }
            let Some(time) = lap.and_then(|lap| stopwatch.wait_for(lap, TIMEOUT)) else {
                return false;
            };
            if round > 0 {
                let version = Some(version);
                tuner.add_time(Slot { series, version }, time);
            }
        }
    }
    true
}

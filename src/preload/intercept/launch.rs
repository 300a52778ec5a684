//! One kernel launch of the program: recorded if it can be, and passed on if not.

use super::{repeat, streams, tuning::Arrival};
use crate::backend::{Code, Kernels, LoadedKernel, PreparedLaunch, lift_patches};
use crate::journal::{Piece, Unrecorded};
use crate::state::clocks::Work;
use crate::state::{Content, Program, TrackedStream, Waiter};
use crate::sys::arguments::{Count, In};
use crate::sys::call::Call;
use crate::sys::driver::{Function, Launch, Stream, attribute};
use cudarc::driver::sys::CUDA_LAUNCH_PARAMS;
use scope_advice_core::model::Scope;
use scope_advice_core::recording::Party;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub fn note_attribute(program: &Program, id: u32) {
    if id == attribute::DOMAIN || id == attribute::DOMAIN_MAP {
        program.journal.has_domains.store(true, Relaxed);
    }
}

#[inline]
fn work_of(program: &Program, launch: &Launch) -> Work {
    let mut work = Work::KERNEL;
    for it in launch.attributes {
        note_attribute(program, it.id);
        match it.id {
            attribute::PROGRAMMATIC_SERIALIZATION => work.starts_early |= it.value[0] as u32 != 0,
            attribute::PROGRAMMATIC_EVENT | attribute::LAUNCH_COMPLETION_EVENT => {
                streams::forget_event(program, it.value[0] as usize)
            }
            _ => {}
        }
    }
    work
}

/// The launch's stream and kernel, unless it only goes into a graph or the driver will refuse it.
fn arrive(
    kernels: &'static Kernels,
    call: &Call,
    handle: usize,
    stream: Stream,
) -> Option<(Arc<TrackedStream>, Arc<LoadedKernel>)> {
    let program = kernels.program;
    if program.streams.is_captured(stream) || handle == 0 {
        return None;
    }
    program.journal.launches.fetch_add(1, Relaxed);
    let Some(stream) = program.stream(stream) else {
        if call.forward() {
            (program.journal)
                .fault("a kernel was launched in a stream that the driver would not describe");
        }
        return None;
    };
    let kernel = kernels.get(&stream.context, handle);
    Some((stream, kernel))
}

#[inline]
pub fn launch(kernels: &'static Kernels, call: &Call, launch: Launch, stream: Stream) {
    let work = work_of(kernels.program, &launch);
    let is_ordinary = work == Work::KERNEL && !kernels.dependents.wants_all();
    if !is_ordinary || !repeat::pass_again(kernels, call, launch.handle, stream) {
        examine(kernels, call, launch, stream, work);
    }
}

#[inline(never)]
fn examine(kernels: &'static Kernels, call: &Call, launch: Launch, stream: Stream, work: Work) {
    let Some((stream, loaded)) = arrive(kernels, call, launch.handle, stream) else {
        return;
    };
    let (program, id) = (kernels.program, stream.id);
    let running = work
        .starts_early
        .then(|| program.streams.clocks().running_kernel(id));
    submit(kernels, call, &launch, stream, &loaded, work);
    if call.forward() {
        // To read the clocks ends the fast path, so that the next launch is seen too.
        let end = || program.streams.clocks().last_work(id).time;
        let (at, kernel) = ((id, running.flatten()), loaded.signature.as_ref());
        (kernels.dependents).note_launch(program, at, kernel, &launch, end);
    }
}

fn submit(
    kernels: &'static Kernels,
    call: &Call,
    launch: &Launch,
    stream: Arc<TrackedStream>,
    loaded: &LoadedKernel,
    work: Work,
) {
    let (program, context) = (kernels.program, &*stream.context);
    let journal = program.journal;
    if stream.has_marker() {
        program.queues.note_markers();
    }
    if let Some(tuner) = (journal.mode.tuner()).filter(|it| it.is_timing() || loaded.sync.is_some())
    {
        let _current = context.handle.enter();
        let (waiter, _) = Waiter::for_launch(program, &stream, work, false);
        let arrival = Arrival {
            waiter,
            tuner,
            call,
            launch,
            stream: &stream,
            loaded,
            work,
        };
        return match tuner.is_timing() {
            true => arrival.measure(),
            false => arrival.apply(),
        };
    }
    let Some(kernel) = &loaded.sync else {
        if context.patches.were_ever_used() {
            let (waiter, _) = Waiter::for_launch(program, &stream, work, false);
            lift_patches(&waiter, &loaded.original);
        }
        return repeat::pass(program, call, stream, loaded, work);
    };
    let _current = context.handle.enter();
    let prefers_cluster = launch.prefers_other_cluster();
    let was_awaited = kernel.info.was_awaited.load(Relaxed);
    let (waiter, awaited) = Waiter::for_launch(program, &stream, work, was_awaited);
    let unwanted = journal
        .count_launch(kernel.info.id, &kernel.info.name)
        .err();
    let obstacle = unwanted
        .or_else(|| prefers_cluster.then(Unrecorded::unknown_cluster))
        .or(awaited);
    let mut prepared =
        PreparedLaunch::new(&waiter, &loaded.original, kernel, launch, obstacle, None);
    if prepared.instrumented.is_err()
        && let Some(sass) = kernels.fall_back_on_sass(context, launch.handle, kernel)
        && let Some(kernel) = &sass.sync
    {
        prepared = PreparedLaunch::new(&waiter, &sass.original, kernel, launch, None, None);
    }
    let turn = waiter.take_turn(&stream, work, prepared.instrumented.as_ref().err().cloned());
    if turn.is_err() {
        lift_patches(&waiter, &loaded.original);
    }
    let (kernel, is_swept_later) = (prepared.kernel.clone(), prepared.is_swept_later);
    let queued = kernel.queued(prepared.grid.blocks_per_cluster(), prepared.footprint.reach);

    let (submitting, recorder) = waiter.submit(&turn);
    let begun = program.streams.begin(&stream, work, &submitting);
    let recorded = recorder.and_then(|mut recorder| {
        let start = |code: &Code| start(code, call, launch, stream.handle, work);
        prepared.run(&mut recorder, stream.handle, start)
    });
    let of = |poller, piece| Content {
        launches: vec![queued],
        ..Content::of([piece], poller)
    };
    let content = match recorded {
        Ok(touched) => of(
            loaded.poller((!is_swept_later).then(|| touched.clone())),
            Piece::new(Party::Kernel(queued.kernel), touched),
        ),
        Err(why) if call.forward() => of(
            loaded.poller(None),
            kernel.run_unrecorded(journal, &stream, queued, why),
        ),
        Err(_) => Content::of([], None),
    };
    let end = begun.end(content);
    turn.into_iter().for_each(|mut turn| *turn = end);
}

fn start(
    code: &Code,
    call: &Call,
    launch: &Launch,
    stream: Stream,
    work: Work,
) -> Result<(), Unrecorded> {
    let started = match code {
        Code::Instrumented(kernel) => launch.start(kernel, stream),
        Code::PatchedCopy(function) => launch.start_same(*function, stream),
        Code::PatchedOriginal if work.starts_early => {
            launch.start_same(Function(launch.handle), stream)
        }
        Code::PatchedOriginal if call.forward() => return Ok(()),
        Code::PatchedOriginal => return Err(Unrecorded::launch("the driver refused it")),
    };
    let refused = |error| {
        Unrecorded::code(format_args!(
            "the driver refused its instrumented kernel ({error})"
        ))
    };
    started.map(|()| call.succeed()).map_err(refused)
}

/// For the calls from before `cuLaunchKernel`, which keep their arguments in the function.
pub fn unrecordable(kernels: &'static Kernels, call: &Call, function: usize, stream: Stream) {
    let Some((stream, loaded)) = arrive(kernels, call, function, stream) else {
        return;
    };
    let (program, journal) = (kernels.program, kernels.program.journal);
    let submitting = program.gate.submit();
    let begun = program.streams.begin(&stream, Work::KERNEL, &submitting);
    let mut content = Content::of(loaded.piece(), loaded.poller(None));
    if let (true, Some(kernel)) = (call.forward(), &loaded.sync) {
        let queued = kernel.queued(1, Scope::Sys);
        let _ = journal.count_launch(queued.kernel, &loaded.name);
        let why = Unrecorded::launch("it was launched by a call that the driver has deprecated");
        content.pieces = vec![kernel.run_unrecorded(journal, &stream, queued, why)];
        content.launches.push(queued);
    }
    begun.end(content);
}

pub fn on_many_devices(
    kernels: &'static Kernels,
    call: &Call,
    launches: In<CUDA_LAUNCH_PARAMS>,
    count: Count,
) {
    for it in launches.read_by(call, count) {
        let stream = Stream(it.hStream as usize);
        unrecordable(kernels, call, it.function as usize, stream);
    }
}

//! Work other than kernels that goes into a stream, events, and captures.

use crate::journal::Piece;
use crate::record::Blocker;
use crate::state::clocks::Work;
use crate::state::{Content, Program};
use crate::sys::call::Call;
use crate::sys::driver::Stream;
use scope_advice_core::model::GapEffect;

fn pass(
    program: &Program,
    call: &Call,
    stream: usize,
    work: Work,
    piece: impl FnOnce() -> Option<Piece>,
    blocker: Option<Blocker>,
) {
    if let Some(stream) = program.uncaptured_stream(call.stream(stream)) {
        let submitting = program.gate.submit();
        let begun = program.streams.begin(&stream, work, &submitting);
        begun.end(Content::of(call.forward().then(piece).flatten(), None));
        stream.note_blocker(blocker);
    }
}

pub fn enqueue(program: &Program, call: &Call, stream: usize, piece: impl FnOnce() -> Piece) {
    pass(program, call, stream, Work::COPY, || Some(piece()), None);
}

/// For a fill with no stream. The call may return before it has run.
pub fn enqueue_fill(program: &Program, call: &Call, piece: Piece) {
    pass(program, call, 0, Work::BLOCKING_COPY, || Some(piece), None);
}

/// For a wait on memory, which may end only once the CPU has done something.
pub fn enqueue_wait(program: &Program, call: &Call, stream: usize, piece: impl FnOnce() -> Piece) {
    let blocker = Some(Blocker::OnHost);
    pass(program, call, stream, Work::COPY, || Some(piece()), blocker);
}

/// For a host function, or a wait for a semaphore.
pub fn enqueue_blocker(program: &Program, call: &Call, stream: usize) {
    let blocker = Some(Blocker::OnHost);
    pass(program, call, stream, Work::WAIT, || None, blocker);
}

pub fn record_event(program: &Program, call: &Call, event: usize, stream: Stream) {
    if let Some(stream) = program.uncaptured_stream(stream) {
        program.streams.clocks().record_event(event, stream.id);
        if call.forward() {
            return;
        }
    }
    forget_event(program, event);
}

pub fn forget_event(program: &Program, event: usize) {
    program.streams.clocks().forget_event(event);
}

pub fn wait_event(program: &Program, call: &Call, stream: Stream, event: usize) {
    let Some(stream) = program.uncaptured_stream(stream) else {
        return;
    };
    let clock = program.streams.clocks().event(event);
    // This can make the stream join a capture.
    let _submitting = program.gate.submit();
    if call.forward() && !program.streams.is_captured(stream.handle) {
        program.streams.clocks().wait_for(stream.id, &clock);
    }
}

pub fn destroy(program: &Program, stream: Stream) {
    program.streams.destroy(stream, &program.gate.submit());
}

pub fn begin_capture(program: &Program, call: &Call) {
    program.streams.begin_capture(call, &program.gate.submit());
}

/// The graphics driver runs what is captured, at a time that we do not see.
pub fn begin_capture_for_graphics(program: &Program, call: &Call) {
    begin_capture(program, call);
    if call.forward() {
        let reason = "a stream was captured into a graphics command list";
        program.journal.add_gap_to_all(GapEffect::Untypical, reason);
    }
}

pub fn set_profiling(program: &Program, is_on: bool) {
    program.journal.selection.set_profiling(is_on);
    program.streams.end_runs();
}

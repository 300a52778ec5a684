//! The short way to the driver, for a thread that launches one unjudged kernel after another in one stream.
//!
//! While nothing else reads or changes the order of work, such kernels are one piece of work to it.

use crate::code::Subject;
use crate::driver::Stream;
use crate::hooks::Call;
use crate::order::Work;
use crate::session::Session;
use crate::streams::Lane;
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

thread_local! {
    /// Where this thread's last such kernel went, and the count of uses of the order just after.
    static LAST: Cell<Option<(Arc<Lane>, u64)>> = const { Cell::new(None) };
}

fn remember(lane: Arc<Lane>, uses: u64) {
    // A thread's own destructors may launch kernels.
    let _ = LAST.try_with(|last| last.set(Some((lane, uses))));
}

/// Passes on a kernel that has nothing to advise on.
pub fn pass(s: &Session, call: &Call, lane: Arc<Lane>, work: Work) {
    let uses = lane.pass(s, call, work);
    if work == Work::KERNEL && !lane.has_marker() {
        remember(lane, uses);
    }
}

/// Passes the kernel on and returns true, if it is unjudged and straight follows another such.
pub fn pass_again(s: &Session, call: &Call, handle: usize, stream: Stream) -> bool {
    let Ok(Some((lane, mut uses))) = LAST.try_with(Cell::take) else {
        return false;
    };
    let gpu = &*lane.gpu;
    let is_same_lane = lane.stream == stream && (!stream.is_default() || gpu.is_current());
    if !is_same_lane || s.streams.uses() != uses || s.streams.is_captured(stream) {
        return false;
    }
    let is_unjudged =
        |subject: &Arc<Subject>| subject.judged.is_none() && !gpu.patches.may_slow(subject);
    if !gpu.subjects.read().get(&handle).is_some_and(is_unjudged) {
        return false;
    }
    s.launches.fetch_add(1, Relaxed);
    let gate = s.gate.read();
    call.forward();
    // Another thread has meanwhile taken the earlier kernels to be all that there is.
    if s.streams.uses() != uses {
        uses = lane.end(s, Work::KERNEL, &mut []);
    }
    drop(gate);
    remember(lane, uses);
    true
}

//! The fast path, for a thread that launches one kernel after another in one stream, none of which has a strong access.
//!
//! While nothing else reads or changes the order of work, such kernels are one piece of work to it.

use crate::backend::{Kernels, LoadedKernel};
use crate::state::clocks::Work;
use crate::state::{Content, Program, TrackedStream};
use crate::sys::call::Call;
use crate::sys::driver::Stream;
use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

const KNOWN_HANDLES: usize = 64;

/// A thread's run of such kernels.
struct Run {
    stream: Arc<TrackedStream>,
    /// The count of uses of the order just after the first. Patching or unloading a module is a use.
    uses: u64,
    /// Some of the handles that it has launched, each at a place that follows from it.
    known: [usize; KNOWN_HANDLES],
}

thread_local! {
    static RUN: RefCell<Option<Run>> = const { RefCell::new(None) };
}

/// Passes on a kernel that has nothing to advise on.
pub fn pass(
    program: &Program,
    call: &Call,
    stream: Arc<TrackedStream>,
    kernel: &LoadedKernel,
    work: Work,
) {
    let submitting = program.gate.submit();
    if let Some(piece) = kernel.piece() {
        let begun = program.streams.begin(&stream, work, &submitting);
        call.forward();
        begun.end(Content::of([piece], kernel.poller(None)));
        return stream.note_blocker(kernel.traits.may_poll.then(|| program.polling_blocker()));
    }
    let uses = program.streams.pass(&stream, call, work, &submitting);
    if work == Work::KERNEL && !stream.has_marker() {
        let known = [usize::MAX; KNOWN_HANDLES];
        // A thread's own destructors may launch kernels.
        let _ = RUN.try_with(|run| {
            run.replace(Some(Run {
                stream,
                uses,
                known,
            }))
        });
    }
}

/// Passes the kernel on and returns true, if it runs untouched and straight follows another such.
#[inline]
pub fn pass_again(kernels: &Kernels, call: &Call, handle: usize, stream: Stream) -> bool {
    let program = kernels.program;
    let pass = |run: &RefCell<Option<Run>>| {
        let mut run = run.borrow_mut();
        let Some(it) = run.as_mut().filter(|it| it.goes_on(program, stream)) else {
            return false;
        };
        if !it.runs_untouched(kernels, handle) {
            return false;
        }
        program.journal.launches.fetch_add(1, Relaxed);
        let _submitting = program.gate.submit();
        call.forward();
        // Another thread has meanwhile taken the earlier kernels to be all that there is.
        if program.streams.uses() != it.uses {
            program.streams.end_passed(&it.stream, Work::KERNEL);
        }
        true
    };
    RUN.try_with(pass).unwrap_or(false)
}

impl Run {
    #[inline]
    fn goes_on(&self, program: &Program, stream: Stream) -> bool {
        self.stream.handle == stream
            && program.streams.uses() == self.uses
            && (!stream.is_default() || program.contexts.is_current(&self.stream.context))
            && !program.streams.is_captured(stream)
    }

    #[inline]
    fn runs_untouched(&mut self, kernels: &Kernels, handle: usize) -> bool {
        let place = (handle >> 4 ^ handle >> 10) % KNOWN_HANDLES;
        self.known[place] == handle || self.look_up(kernels, handle, place)
    }

    #[cold]
    fn look_up(&mut self, kernels: &Kernels, handle: usize, place: usize) -> bool {
        let context = &*self.stream.context;
        let is_untouched = |it: Arc<LoadedKernel>| {
            it.sync.is_none()
                && !it.traits.has_strong_access
                && !it.signature.as_ref().is_some_and(|it| it.is_new())
                && !context.patches.may_slow(it.original.known_module())
        };
        let is_untouched = kernels.known(context, handle).is_some_and(is_untouched);
        if is_untouched {
            self.known[place] = handle;
        }
        is_untouched
    }
}

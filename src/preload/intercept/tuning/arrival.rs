//! A launch of the program under `tune` or `apply`, before the driver has it.

use crate::backend::{LoadedKernel, SyncKernel, load_version};
use crate::journal::{Tuner, Unrecorded};
use crate::state::clocks::Work;
use crate::state::{Content, Program, TrackedStream, Waiter};
use crate::sys::call::Call;
use crate::sys::driver::{self, Function, Launch};

pub struct Arrival<'a> {
    pub waiter: Waiter<'a>,
    pub tuner: &'a Tuner,
    pub call: &'a Call<'a>,
    pub launch: &'a Launch<'a>,
    pub stream: &'a TrackedStream,
    pub loaded: &'a LoadedKernel,
    pub work: Work,
}

pub fn refused(error: driver::Error) -> Unrecorded {
    Unrecorded::code(format_args!(
        "the driver refused its edited kernel ({error})"
    ))
}

impl Arrival<'_> {
    pub fn function(&self, kernel: &SyncKernel, version: usize) -> Result<Function, Unrecorded> {
        let of = (&self.loaded.original, kernel);
        let loaded = load_version((&self.waiter, self.tuner), of, self.launch, version)?;
        Ok(loaded.map_or(Function(self.launch.handle), |it| it.function))
    }

    /// Gives the driver what `start` launches, or failing that the program's own launch.
    pub fn submit(&self, start: impl FnOnce()) {
        let (Program { gate, streams, .. }, loaded) = (self.waiter.program, self.loaded);
        let submitting = gate.submit();
        let begun = streams.begin(self.stream, self.work, &submitting);
        start();
        let poller = loaded.poller(None).filter(|_| self.call.forward());
        let blocker = (poller.as_ref()).map(|_| self.waiter.program.polling_blocker());
        self.call.forward();
        begun.end(Content::of([], poller));
        self.stream.note_blocker(blocker);
    }

    pub fn account(&self, kernel: &SyncKernel, started: &Result<(), Unrecorded>) {
        match started {
            Ok(()) => {
                self.call.succeed();
                self.tuner.note_changed(kernel.info.id);
            }
            Err(why) => self.tuner.note_unchanged(kernel.info.id, why),
        }
    }
}

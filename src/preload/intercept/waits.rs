//! The calls by which the program waits for the GPU, or ends a context. Results are taken in after each.

use crate::journal::{Piece, clock::Clock};
use crate::output::Writer;
use crate::state::{ContextState, Program, Waiter, collect_results, reclaim};
use crate::sys::call::Call;
use crate::sys::driver::{self, Context, Stream};
use scope_advice_core::model::{MemoryKind, Outcome};

#[derive(Clone, Copy)]
pub enum Wait {
    Blocks,
    Queries,
}

pub struct Waits {
    pub program: &'static Program,
    pub writer: &'static Writer,
}

impl Waits {
    /// Makes a call that waits for `clock`.
    fn wait(&self, call: &Call, clock: &Clock, how: Wait) {
        let program = self.program;
        match how {
            Wait::Blocks if call.forward() => program.streams.clocks().finish(clock),
            Wait::Queries if call.forward() => program.streams.clocks().find_over(clock),
            _ if driver::is_kernel_fault(call.status()) => {
                let name = driver::status_name(call.status());
                let reason = format!("a kernel faulted with {name}");
                program.journal.run.lock().outcome = Outcome::Incomplete(reason);
                let faulted = Context::current().and_then(|it| program.contexts.known(it));
                faulted.inspect(|it| it.shadow.close());
            }
            _ => return,
        }
        collect_results(program);
        reclaim::after_wait(program);
        self.writer.catch_up();
    }

    /// Only a copy to the host is sure to have waited for its stream. `target` is `None` for the others.
    pub fn blocking_copy(&self, call: &Call, target: Option<u64>, piece: Piece) {
        if let Some(stream) = self.program.uncaptured_stream(call.stream(0)) {
            let is_on_host =
                |target| driver::describe(target).is_none_or(|it| it.kind == MemoryKind::Host);
            let waits = target.is_some_and(is_on_host);
            let over = self
                .program
                .streams
                .pass_blocking_copy(&stream, call, piece, waits);
            self.wait(call, &over, Wait::Blocks);
        }
    }

    pub fn for_stream(&self, call: &Call, stream: Stream, how: Wait) {
        if let Some(stream) = self.program.uncaptured_stream(stream) {
            let clock = self.program.streams.clocks().end_of(stream.id);
            self.wait(call, &clock, how);
        }
    }

    pub fn for_context(&self, call: &Call, context: usize) {
        if let Some(context) = self.program.context_or_current(context) {
            let mut clocks = self.program.streams.clocks();
            let all = clocks.end_of_context(context.key);
            let own = clocks.end_of_own_streams(context.key);
            drop(clocks);
            if call.forward() {
                self.program.streams.clocks().find_over(&all);
            }
            self.wait(call, &own, Wait::Blocks);
        }
    }

    pub fn for_event(&self, call: &Call, event: usize, how: Wait) {
        let clock = self.program.streams.clocks().event(event);
        self.wait(call, &clock, how);
    }

    fn end_context(
        &self,
        call: &Call,
        handle: Context,
        is_gone: impl FnOnce(&ContextState) -> bool,
    ) {
        let Some(context) = self.program.contexts.known(handle) else {
            return;
        };
        Waiter::new(self.program, &context).finish();
        // No other thread may start to free our memory in it.
        let _submitting = self.program.gate.submit();
        if call.forward() && is_gone(&context) {
            self.program.retire(&context);
        }
    }

    pub fn destroy_context(&self, call: &Call, context: usize) {
        self.end_context(call, Context(context), |_| true);
    }

    pub fn release_primary_context(&self, call: &Call, device: u32) {
        if let Some(handle) = Context::primary(device) {
            let id_now = || Context::primary(device).and_then(|now| now.id().ok());
            self.end_context(call, handle, |context| id_now() != Some(context.driver_id));
        }
    }
}

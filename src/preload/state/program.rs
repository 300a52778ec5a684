//! All that we follow of the program.

use super::contexts::{ContextState, Contexts};
use super::modules::Modules;
use super::queue::Queues;
use super::streams::{Key, Streams, TrackedStream};
use crate::journal::Journal;
use crate::record::Blocker;
use crate::sanitizer::Sanitizer;
use crate::sys::driver::{self, Context, Stream};
use crate::sys::gate::Gate;
use crate::sys::threads::thread_number;
use std::sync::Arc;

pub struct Program {
    pub journal: &'static Journal,
    pub gate: Gate,
    pub contexts: Contexts,
    pub streams: Streams,
    pub queues: Queues,
    pub modules: Modules,
    pub sanitizer: Sanitizer,
}

impl Program {
    pub fn new(journal: &'static Journal) -> Program {
        let (gate, contexts, queues, modules, sanitizer) = Default::default();
        let streams = Streams::new(journal);
        Program {
            journal,
            gate,
            contexts,
            streams,
            queues,
            modules,
            sanitizer,
        }
    }

    /// `None` if the driver does not know the context either.
    pub fn context(&self, handle: Context) -> Option<Arc<ContextState>> {
        let driver_id = handle.id().ok()?;
        match self.contexts.known(handle) {
            Some(context) if context.driver_id == driver_id => return Some(context),
            Some(gone) => self.retire(&gone),
            None => {}
        }
        let device = handle.device().and_then(driver::device).ok()?;
        let mut run = self.journal.run.lock();
        if !run.devices.contains(&device) {
            run.devices.push(device.clone());
        }
        drop(run);
        Some(self.contexts.add(handle, driver_id, device))
    }

    pub fn current_context(&self) -> Option<Arc<ContextState>> {
        self.context(Context::current()?)
    }

    /// A handle of 0 means the current one.
    pub fn context_or_current(&self, handle: usize) -> Option<Arc<ContextState>> {
        match handle {
            0 => self.current_context(),
            _ => self.context(Context(handle)),
        }
    }

    /// The context is gone, with all that we had in it.
    pub fn retire(&self, context: &ContextState) {
        context.shadow.close();
        self.contexts.remove(context.key);
        self.streams.forget_context(context.key);
    }

    /// `None` if the driver does not know the stream either.
    pub fn stream(&self, handle: Stream) -> Option<Arc<TrackedStream>> {
        let current = match handle.is_default() {
            true => Some(self.current_context()?),
            false => None,
        };
        let key = match current.as_ref().map(|it| it.key) {
            Some(context) if handle == Stream::LEGACY => Key::Legacy { context },
            Some(context) => Key::PerThread {
                context,
                thread: thread_number(),
            },
            None => Key::Made(handle),
        };
        self.streams.known(key).or_else(|| {
            let context = current.or_else(|| self.context(handle.context().ok()?))?;
            self.streams.add(key, handle, context)
        })
    }

    /// `None` also while it is being captured, when its work only goes into a graph.
    pub fn uncaptured_stream(&self, handle: Stream) -> Option<Arc<TrackedStream>> {
        (!self.streams.is_captured(handle)).then(|| self.stream(handle))?
    }

    /// For a kernel that may poll any of the program's memory.
    pub fn polling_blocker(&self) -> Blocker {
        match self.journal.allocations.lock().are_private() {
            true => Blocker::OnDevice,
            false => Blocker::OnHost,
        }
    }
}

//! Which work could have run beside which, by vector clocks over streams.
//!
//! It goes by the order that the program asked for, never by timing: work that happened to be over
//! still counts as running until something waited for it. An order that we miss only costs advice.

#[cfg(test)]
pub mod tests;
mod unfinished;
mod work;

pub use work::Work;

use crate::journal::QueuedLaunch;
use crate::journal::clock::{Clock, Moment, Slot, Start, Timeline};
use crate::sys::threads::thread_number;
use rustc_hash::{FxHashMap, FxHashSet};
use scope_advice_core::model::Scope;
use std::collections::VecDeque;
use unfinished::{Unfinished, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StreamId(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Legacy,
    Blocking,
    NonBlocking,
}

struct Stream {
    context: u64,
    device: u32,
    role: Role,
    timeline: Timeline,
    last_work: Moment,
    last_kernel: Moment,
    /// Just before its last work that waited for all ahead of it. A dependent launch can overtake what is later.
    settled: Moment,
    /// Those of its last kernel or graph that nothing is known to overlap.
    last_launches: Vec<QueuedLaunch>,
}

/// Streams that can be waited for all at once.
struct Group {
    /// The work of all members, but for the latest of those in `changed`.
    timeline: Timeline,
    changed: FxHashSet<StreamId>,
}

impl Group {
    fn new(slot: Slot) -> Group {
        Group {
            timeline: Timeline::new(slot),
            changed: FxHashSet::default(),
        }
    }

    fn end(&mut self, streams: &FxHashMap<StreamId, Stream>, counter: &mut u64) -> Clock {
        // Draining would keep the set's largest size, and pay for it every time.
        for id in std::mem::take(&mut self.changed) {
            self.timeline.learn(streams[&id].timeline.clock(), counter);
        }
        self.timeline.clock().clone()
    }
}

struct Context {
    all: Group,
    blocking: Group,
    /// The streams that each host thread has put work in.
    by_thread: FxHashMap<u64, Group>,
    legacy: Option<StreamId>,
}

struct Device {
    kernels: Unfinished<()>,
    /// Launches with no overlap so far.
    alone: Unfinished<QueuedLaunch>,
}

pub struct StreamClocks {
    streams: FxHashMap<StreamId, Stream>,
    contexts: FxHashMap<u64, Context>,
    devices: FxHashMap<u32, Device>,
    copies: Unfinished<()>,
    /// Launches that no copy overlaps so far, each with its device.
    without_copies: Unfinished<(u32, QueuedLaunch)>,
    events: FxHashMap<usize, Clock>,
    /// What the host has waited for.
    host: Timeline,
    /// What each of its threads has itself been blocked for.
    threads: FxHashMap<u64, Timeline>,
    slots: Slot,
    /// The last moments of closed streams. A thread that has waited for one can use its slot again.
    closed: VecDeque<Moment>,
    /// The last work, if it overlaps nothing and nothing has happened since.
    undisturbed: Option<(StreamId, Work)>,
    counter: u64,
}

impl Default for StreamClocks {
    fn default() -> StreamClocks {
        let (streams, contexts, devices, events, closed) = Default::default();
        StreamClocks {
            streams,
            contexts,
            devices,
            events,
            closed,
            host: Timeline::new(0),
            threads: FxHashMap::default(),
            copies: Unfinished::new(1),
            without_copies: Unfinished::new(2),
            slots: 3,
            undisturbed: None,
            counter: 0,
        }
    }
}

impl StreamClocks {
    pub fn add_stream(&mut self, context: u64, device: u32, role: Role) -> StreamId {
        self.counter += 1;
        let id = StreamId(self.counter);
        let mut new_slot = || {
            self.slots += 1;
            self.slots - 1
        };
        let thread = self.threads.get(&thread_number());
        let slot = match self.closed.pop_front() {
            Some(end) if thread.is_some_and(|it| it.clock().knows(end)) => end.slot,
            busy => {
                self.closed.extend(busy);
                new_slot()
            }
        };
        self.devices.entry(device).or_insert_with(|| Device {
            kernels: Unfinished::new(new_slot()),
            alone: Unfinished::new(new_slot()),
        });
        let own = self.contexts.entry(context).or_insert_with(|| Context {
            all: Group::new(new_slot()),
            blocking: Group::new(new_slot()),
            by_thread: FxHashMap::default(),
            legacy: None,
        });
        if role == Role::Legacy {
            own.legacy = Some(id);
        }
        let stream = Stream {
            context,
            device,
            role,
            timeline: Timeline::new(slot),
            last_work: Moment::default(),
            last_kernel: Moment::default(),
            settled: Moment::default(),
            last_launches: Vec::new(),
        };
        self.streams.insert(id, stream);
        id
    }

    /// Its work still counts until the host has waited for it.
    pub fn close_stream(&mut self, id: StreamId) {
        self.undisturbed = None;
        let Some(stream) = self.streams.remove(&id) else {
            return;
        };
        self.closed.push_back(stream.timeline.last());
        if let Some(own) = self.contexts.get_mut(&stream.context) {
            own.all.changed.insert(id);
            let (clock, groups) = (stream.timeline.clock(), [&mut own.all, &mut own.blocking]);
            for group in groups.into_iter().chain(own.by_thread.values_mut()) {
                if group.changed.remove(&id) {
                    group.timeline.learn(clock, &mut self.counter);
                }
            }
        }
    }

    /// Whether it has work that the host has not waited for.
    pub fn is_active(&self, id: StreamId) -> bool {
        (self.streams.get(&id)).is_some_and(|stream| !self.host.clock().knows(stream.last_work))
    }

    /// All work up to the end of the stream.
    pub fn end_of(&mut self, id: StreamId) -> Clock {
        self.undisturbed = None;
        let stream = self.streams.get(&id);
        stream.map_or_else(Clock::default, |it| it.timeline.clock().clone())
    }

    pub fn end_of_context(&mut self, context: u64) -> Clock {
        self.undisturbed = None;
        let own = self.contexts.get_mut(&context);
        own.map_or_else(Clock::default, |it| {
            it.all.end(&self.streams, &mut self.counter)
        })
    }

    /// The part of [`StreamClocks::end_of_context`] in the streams that this thread uses. A wait for the context
    /// covers the rest only as far as other threads happen to have come.
    pub fn end_of_own_streams(&mut self, context: u64) -> Clock {
        let own = self.contexts.get_mut(&context);
        let own = own.and_then(|it| it.by_thread.get_mut(&thread_number()));
        own.map_or_else(Clock::default, |it| {
            it.end(&self.streams, &mut self.counter)
        })
    }

    /// The legacy stream and the blocking streams of a context wait for each other.
    fn wait_implicitly(&mut self, id: StreamId) -> Option<()> {
        self.undisturbed = None;
        let stream = self.streams.get(&id)?;
        let context = self.contexts.get_mut(&stream.context)?;
        let clock = match (stream.role, context.legacy) {
            (Role::Legacy, _) => context.blocking.end(&self.streams, &mut self.counter),
            (Role::Blocking, Some(legacy)) => self.end_of(legacy),
            _ => return Some(()),
        };
        let stream = self.streams.get_mut(&id)?;
        stream.timeline.learn(&clock, &mut self.counter);
        Some(())
    }

    /// The scope that a kernel launched now would need to talk to what may still run. Kernels on other
    /// devices do not count: they can only meet it in memory whose kind says so. Their copies do.
    pub fn overlap(&mut self, id: StreamId, work: Work) -> Option<Scope> {
        self.wait_implicitly(id)?;
        let (stream, host) = (self.streams.get_mut(&id)?, self.host.clock());
        let overlaps_own = work.starts_early && !host.knows(stream.last_kernel);
        let view = &mut View {
            stream: &mut stream.timeline,
            host,
            counter: &mut self.counter,
        };
        let kernels = &self.devices[&stream.device].kernels;
        Work {
            kernels: overlaps_own || kernels.first_unordered(view).is_some(),
            copies: self.copies.first_unordered(view).is_some(),
            ..Work::WAIT
        }
        .scope()
    }

    /// Returns the earlier launches whose overlap this work widens.
    fn widen(&mut self, id: StreamId, work: Work) -> Option<Vec<QueuedLaunch>> {
        let (stream, host) = (self.streams.get_mut(&id)?, self.host.clock());
        let mut widened = Vec::new();
        let view = &mut View {
            stream: &mut stream.timeline,
            host,
            counter: &mut self.counter,
        };
        while work.copies
            && let Some((slot, (device, launch))) = self.without_copies.take_unordered(view)
        {
            self.devices.get_mut(&device)?.alone.remove((slot, launch));
            widened.push(launch);
        }
        let alone = &mut self.devices.get_mut(&stream.device)?.alone;
        while work.kernels
            && let Some((_, launch)) = alone.take_unordered(view)
        {
            widened.push(launch);
        }
        if work.starts_early && !host.knows(stream.last_kernel) {
            widened.append(&mut stream.last_launches);
        }
        widened.iter_mut().for_each(|it| it.overlap = work.scope());
        Some(widened)
    }

    fn append(&mut self, id: StreamId, work: Work, launches: &[QueuedLaunch]) -> Option<()> {
        let stream = self.streams.get_mut(&id)?;
        let device = self.devices.get_mut(&stream.device)?;
        if work != Work::WAIT && !work.starts_early {
            stream.settled = stream.timeline.last();
        }
        for &launch in launches.iter().filter(|it| it.overlap < Some(Scope::Sys)) {
            let now = stream.timeline.tick(&mut self.counter);
            self.without_copies.push(now, (stream.device, launch));
            if launch.overlap.is_none() {
                device.alone.push(now, launch);
            }
        }
        stream.last_work = stream.timeline.tick(&mut self.counter);
        if work.kernels {
            device.kernels.push(stream.last_work, ());
            stream.last_kernel = stream.last_work;
            stream.last_launches.clear();
            let alone = launches.iter().filter(|it| it.overlap.is_none());
            stream.last_launches.extend(alone);
        }
        if work.copies && !work.blocks {
            self.copies.push(stream.last_work, ());
        }
        let context = self.contexts.get_mut(&stream.context)?;
        context.all.changed.insert(id);
        let own = context.by_thread.entry(thread_number()).or_insert_with(|| {
            self.slots += 1;
            Group::new(self.slots - 1)
        });
        own.changed.insert(id);
        if stream.role == Role::Blocking {
            context.blocking.changed.insert(id);
        }
        Some(())
    }

    /// Adds work with its launches, and returns the earlier launches whose overlap this widens. Call it
    /// both before and after the driver has the work, so that no wait in between seems to cover it.
    pub fn issue(
        &mut self,
        id: StreamId,
        work: Work,
        launches: &[QueuedLaunch],
    ) -> Vec<QueuedLaunch> {
        let is_alone = self.overlap(id, work).is_none();
        let widened = self.widen(id, work).unwrap_or_default();
        self.append(id, work, launches);
        if is_alone && launches.is_empty() && !work.starts_early {
            self.undisturbed = Some((id, work));
        }
        widened
    }

    /// What is over when this thread's next work in the stream starts.
    pub fn start(&mut self, id: StreamId, work: Work) -> Start {
        self.wait_implicitly(id);
        let (stream, thread) = (self.streams.get(&id), self.threads.get(&thread_number()));
        let clock = |timeline: Option<&Timeline>| {
            timeline.map(Timeline::clock).cloned().unwrap_or_default()
        };
        Start {
            stream: clock(stream.map(|it| &it.timeline)),
            thread: clock(thread),
            host: self.host.clock().clone(),
            early: stream.filter(|_| work.starts_early).map(|it| Moment {
                slot: it.timeline.last().slot,
                ..it.settled
            }),
        }
    }

    pub fn last_work(&self, id: StreamId) -> Moment {
        (self.streams.get(&id)).map_or_else(Moment::default, |it| it.last_work)
    }

    /// The time of the stream's last work, if that is a kernel and nothing has waited for it on behalf of the next.
    pub fn running_kernel(&mut self, id: StreamId) -> Option<u64> {
        self.wait_implicitly(id)?;
        let stream = self.streams.get(&id)?;
        let last = stream.last_kernel;
        (stream.timeline.last().time == last.time && !self.host_knows(last)).then_some(last.time)
    }

    pub fn host_knows(&self, moment: Moment) -> bool {
        self.host.clock().knows(moment)
    }

    /// Whether this work only repeats the last, which overlaps nothing, and so needs no [`StreamClocks::issue`].
    /// Most launches of most programs do.
    pub fn repeats(&self, id: StreamId, work: Work) -> bool {
        self.undisturbed == Some((id, work))
    }

    /// What an event that is recorded now stands for.
    pub fn mark(&mut self, id: StreamId) -> Clock {
        self.wait_implicitly(id);
        // Many streams may wait for it, and each would else read through the same finished work.
        if let Some(stream) = self.streams.get_mut(&id) {
            let view = &mut View {
                stream: &mut stream.timeline,
                host: self.host.clock(),
                counter: &mut self.counter,
            };
            let Device { kernels, alone } = &self.devices[&stream.device];
            kernels.first_unordered(view);
            alone.first_unordered(view);
            self.copies.first_unordered(view);
            self.without_copies.first_unordered(view);
        }
        self.end_of(id)
    }

    pub fn record_event(&mut self, event: usize, id: StreamId) {
        let clock = self.mark(id);
        self.events.insert(event, clock);
    }

    pub fn forget_event(&mut self, event: usize) {
        self.events.remove(&event);
    }

    pub fn event(&self, event: usize) -> Clock {
        self.events.get(&event).cloned().unwrap_or_default()
    }

    /// The stream waits for an event with this clock.
    pub fn wait_for(&mut self, id: StreamId, clock: &Clock) {
        self.undisturbed = None;
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.timeline.learn(clock, &mut self.counter);
        }
        // The stream now passes the event's work on to those that wait for it implicitly.
        self.append(id, Work::WAIT, &[]);
    }

    /// This thread has been blocked until all of `clock` was over.
    pub fn finish(&mut self, clock: &Clock) {
        let own = self.threads.entry(thread_number()).or_insert_with(|| {
            self.slots += 1;
            Timeline::new(self.slots - 1)
        });
        own.learn(clock, &mut self.counter);
        self.find_over(clock);
    }

    /// The host has seen all of `clock` to be over.
    pub fn find_over(&mut self, clock: &Clock) {
        self.undisturbed = None;
        self.host.learn(clock, &mut self.counter);
        let host = self.host.clock();
        self.copies.forget_oldest(host);
        self.without_copies.forget_oldest(host);
        for device in self.devices.values_mut() {
            device.kernels.forget_oldest(host);
            device.alone.forget_oldest(host);
        }
    }
}

//! The program's streams, and the order of the work in them.

use super::clocks::{Role, StreamClocks, StreamId, Work};
use super::contexts::ContextState;
use super::pollers::{Poller, Pollers, Running};
use crate::journal::clock::{Clock, Moment, Start};
use crate::journal::{Issued, Journal, Pairs, Piece, QueuedLaunch};
use crate::record::Blocker;
use crate::sys::call::Call;
use crate::sys::driver::{self, Event, NOT_READY, Stream};
use crate::sys::gate::{Shut, Submitting};
use crate::sys::symbols::called_unknown_function;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use scope_advice_core::code::ptx::instrument::Wait;
use scope_advice_core::model::Scope;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::sync::{Arc, LazyLock};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Legacy { context: u64 },
    PerThread { context: u64, thread: u64 },
    Made(Stream),
}

pub struct TrackedStream {
    pub context: Arc<ContextState>,
    pub handle: Stream,
    pub id: StreamId,
    /// Recorded after its work, where we cannot ask the stream itself.
    marker: Option<Event>,
    /// The worst [`Blocker`] among its unrecorded work since it was last known to be idle, or 0.
    blocker: AtomicU8,
}

impl TrackedStream {
    pub fn has_marker(&self) -> bool {
        self.marker.is_some()
    }

    /// For work that has begun: beginning may find the stream idle, which clears it.
    pub fn note_blocker(&self, blocker: Option<Blocker>) {
        if let Some(blocker) = blocker {
            self.blocker.fetch_max(blocker as u8, Relaxed);
        }
    }

    fn mark(&self) {
        if let Some(marker) = self.marker {
            let _ = marker.record(self.handle);
        }
    }

    fn blocker(&self) -> Option<Blocker> {
        let all = [Blocker::OnDevice, Blocker::OnHost];
        all.into_iter()
            .find(|&it| it as u8 == self.blocker.load(Relaxed))
    }
}

/// A stream that the program destroyed while it may have had work. Its handle may already be another's.
struct Destroyed {
    id: StreamId,
    context: Arc<ContextState>,
    marker: Event,
    blocker: Option<Blocker>,
}

impl Destroyed {
    /// Destroys the marker if it finds the stream idle.
    fn ask(&self) -> Activity {
        let _current = self.context.handle.enter();
        let activity = Activity::of(self.marker.query());
        if activity == Activity::Idle {
            self.marker.destroy();
        }
        activity
    }
}

/// Work that the driver is about to get.
pub struct Begun<'a> {
    streams: &'a Streams,
    stream: &'a TrackedStream,
    work: Work,
    start: Start,
    /// The scope that a kernel needs to talk to what may still run.
    overlap: Option<Scope>,
}

/// What the work turned out to be.
pub struct Content {
    pub launches: Vec<QueuedLaunch>,
    pub pieces: Vec<Piece>,
    pub pairs: Pairs,
    pub poller: Option<Poller>,
}

impl Content {
    pub fn of(pieces: impl IntoIterator<Item = Piece>, poller: Option<Poller>) -> Content {
        let pieces = pieces.into_iter().collect();
        Content {
            launches: Vec::new(),
            pieces,
            pairs: Some(Arc::default()),
            poller,
        }
    }
}

impl Begun<'_> {
    /// The driver has the work. Returns the moment at which it is over.
    pub fn end(self, content: Content) -> Moment {
        let Begun {
            streams,
            stream,
            work,
            start,
            overlap,
        } = self;
        let Content {
            mut launches,
            pieces,
            pairs,
            poller,
        } = content;
        stream.mark();
        let state = &mut *streams.state();
        let clocks = &mut state.clocks;
        // Another thread may have issued work meanwhile.
        let overlap = overlap.max(clocks.overlap(stream.id, work));
        for launch in &mut launches {
            launch.overlap = launch.overlap.max(overlap);
        }
        let widened = clocks.issue(stream.id, work, &launches);
        launches.extend(widened);
        let (moment, device) = (clocks.last_work(stream.id), stream.context.device.ordinal);
        if let Some(poller) = poller {
            let running = Running {
                stream: stream.id,
                device,
                moment,
                poller,
            };
            state.pollers.add(running, clocks);
        }
        let issued = (!pieces.is_empty()).then_some(Issued {
            start,
            moment,
            device,
            seems_over: work.blocks,
            pieces,
            pairs,
        });
        streams.journal.add_overlaps(&launches, issued);
        moment
    }
}

#[derive(Default)]
struct State {
    clocks: StreamClocks,
    streams: FxHashMap<Key, Arc<TrackedStream>>,
    pollers: Pollers,
}

impl State {
    /// Those with work that the host has not waited for.
    fn active(
        &self,
        counts: impl Fn(&ContextState, StreamId) -> bool,
    ) -> impl Iterator<Item = &Arc<TrackedStream>> {
        (self.streams.values())
            .filter(move |it| counts(&it.context, it.id) && self.clocks.is_active(it.id))
    }
}

pub struct Streams {
    journal: &'static Journal,
    state: Mutex<State>,
    /// Oldest first.
    destroyed: Mutex<VecDeque<Destroyed>>,
    uses: AtomicU64,
    /// Until then no launch need ask whether its stream is being captured.
    has_captured: AtomicBool,
    /// Those that have begun and not ended.
    captures: AtomicU64,
    /// The program's live streams, but for the legacy ones.
    count: AtomicU64,
    has_branches: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Activity {
    Idle,
    Busy,
    /// A stream is being captured or has failed, and waiting would not help.
    Unclear,
}

impl Activity {
    fn of(answer: driver::Result<()>) -> Activity {
        match answer {
            Ok(()) => Activity::Idle,
            Err(error) if error.status == NOT_READY => Activity::Busy,
            Err(_) => Activity::Unclear,
        }
    }
}

fn count_down(count: &AtomicU64) {
    let _ = count.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
}

impl Streams {
    pub(super) fn new(journal: &'static Journal) -> Streams {
        let (state, destroyed, uses, has_captured, captures, count, has_branches) =
            Default::default();
        Streams {
            journal,
            state,
            destroyed,
            uses,
            has_captured,
            captures,
            count,
            has_branches,
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        let state = self.state.lock();
        self.end_runs();
        state
    }

    pub fn clocks(&self) -> MappedMutexGuard<'_, StreamClocks> {
        MutexGuard::map(self.state(), |state| &mut state.clocks)
    }

    /// How often the order of work has been read or changed.
    pub fn uses(&self) -> u64 {
        self.uses.load(SeqCst)
    }

    /// Counts as a use, so that no thread's next launch takes the fast path.
    pub fn end_runs(&self) {
        self.uses.fetch_add(1, SeqCst);
    }

    pub fn is_captured(&self, stream: Stream) -> bool {
        (self.has_captured.load(Relaxed) || called_unknown_function()) && stream.is_capturing()
    }

    /// No capture can begin while the context is held idle.
    pub fn is_any_captured(&self, _: &driver::Idle) -> bool {
        self.captures.load(SeqCst) > 0
    }

    pub fn begin_capture(&self, call: &Call, _: &Submitting) {
        self.has_captured.store(true, Relaxed);
        self.captures.fetch_add(call.forward().into(), SeqCst);
    }

    /// A call that fails can end the capture too.
    pub fn end_capture(&self, call: &Call, stream: Stream) {
        let was_captured = self.is_captured(stream);
        call.forward();
        if was_captured && !self.is_captured(stream) {
            count_down(&self.captures);
        }
    }

    pub fn note_graph_branches(&self) {
        self.has_branches.store(true, Relaxed);
    }

    /// Whether the program has used any stream but the legacy one, or a graph with branches.
    pub fn are_several(&self) -> bool {
        self.count.load(Relaxed) > 0 || self.has_branches.load(Relaxed)
    }

    /// Whether our work behind a kernel with this wait could hold up what that waits for. The program may make more
    /// streams while it runs. `verify` allows for less of that, as it cannot time such a kernel.
    pub fn may_hold_up(&self, wait: Wait) -> bool {
        let (observes, are_several) = (self.journal.mode.observes_memory(), self.are_several());
        self.share_queues()
            || match wait {
                Wait::ForOtherWork => observes || are_several,
                Wait::ForAnyone => observes && are_several,
                Wait::ForRunningThreads | Wait::None => false,
            }
    }

    /// Whether two streams may share one of the GPU's queues, where work waits for all that is ahead of it.
    fn share_queues(&self) -> bool {
        const DEFAULT_QUEUES: u64 = 8;
        const MOST_QUEUES: u64 = 32;
        // The legacy stream, and our own.
        const OTHER_STREAMS: u64 = 2;
        static QUEUES: LazyLock<Option<u64>> = LazyLock::new(|| {
            let queues = std::env::var("CUDA_DEVICE_MAX_CONNECTIONS").ok()?;
            queues.trim().parse().ok()
        });
        let count = self.count.load(Relaxed);
        count > 0 && count + OTHER_STREAMS > QUEUES.unwrap_or(DEFAULT_QUEUES).min(MOST_QUEUES)
    }

    /// Of the streams that `counts` accepts.
    pub(super) fn activity(
        &self,
        counts: impl Fn(&ContextState, StreamId) -> bool,
        _: &Shut,
    ) -> Activity {
        let active = Vec::from_iter(self.state().active(&counts).cloned());
        let mut most = Activity::Idle;
        for stream in &active {
            let _current = stream.context.handle.enter();
            let activity = match stream.marker {
                // Asking a stream that is being captured would end the capture.
                None if self.is_captured(stream.handle) => Activity::Unclear,
                marker => Activity::of(marker.map_or_else(|| stream.handle.query(), Event::query)),
            };
            if activity == Activity::Idle {
                stream.blocker.store(0, Relaxed);
            }
            most = most.max(activity);
        }
        self.destroyed.lock().retain(|stream| {
            let activity = counts(&stream.context, stream.id).then(|| stream.ask());
            most = most.max(activity.unwrap_or(most));
            activity != Some(Activity::Idle)
        });
        most
    }

    /// Among the unrecorded work of the contexts that `counts` accepts.
    pub(super) fn worst_blocker(&self, counts: impl Fn(&ContextState) -> bool) -> Option<Blocker> {
        let of_destroyed = (self.destroyed.lock().iter())
            .filter(|it| counts(&it.context))
            .filter_map(|it| it.blocker)
            .max();
        let state = self.state.lock();
        let live = state.active(|context, _| counts(context));
        live.filter_map(|it| it.blocker()).max().max(of_destroyed)
    }

    pub(super) fn forget_context(&self, key: u64) {
        self.destroyed.lock().retain(|it| it.context.key != key);
        let state = &mut *self.state();
        let all = state.clocks.end_of_context(key);
        state.clocks.finish(&all);
        for (_, stream) in state.streams.extract_if(|_, it| it.context.key == key) {
            state.clocks.close_stream(stream.id);
        }
    }

    pub(super) fn known(&self, key: Key) -> Option<Arc<TrackedStream>> {
        self.state().streams.get(&key).cloned()
    }

    pub(super) fn add(
        &self,
        key: Key,
        handle: Stream,
        context: Arc<ContextState>,
    ) -> Option<Arc<TrackedStream>> {
        let (role, marker) = match key {
            Key::Legacy { .. } => (Role::Legacy, None),
            Key::PerThread { .. } => {
                self.count.fetch_add(1, Relaxed);
                (Role::Blocking, Some(Event::new().ok()?))
            }
            _ if handle.is_blocking().ok()? => (Role::Blocking, None),
            _ => (Role::NonBlocking, None),
        };
        let state = &mut *self.state();
        let stream = state.streams.entry(key).or_insert_with(|| {
            let id = state
                .clocks
                .add_stream(context.key, context.device.ordinal, role);
            let blocker = AtomicU8::new(0);
            Arc::new(TrackedStream {
                context,
                handle,
                id,
                marker,
                blocker,
            })
        });
        Some(stream.clone())
    }

    pub fn create(&self, call: &Call) {
        self.count.fetch_add(call.forward().into(), Relaxed);
    }

    pub fn destroy(&self, handle: Stream, _: &Submitting) {
        count_down(&self.count);
        let captured = self.is_captured(handle);
        let state = &mut *self.state();
        let Some(stream) = state.streams.remove(&Key::Made(handle)) else {
            return;
        };
        if state.clocks.is_active(stream.id) && !captured {
            let _entered = stream.context.handle.enter_beside_capture();
            if let Ok(marker) = Event::new()
                && marker.record(handle).is_ok()
            {
                let mut destroyed = self.destroyed.lock();
                while destroyed.front().map(Destroyed::ask) == Some(Activity::Idle) {
                    destroyed.pop_front();
                }
                destroyed.push_back(Destroyed {
                    id: stream.id,
                    context: stream.context.clone(),
                    marker,
                    blocker: stream.blocker(),
                });
            }
        }
        state.clocks.close_stream(stream.id);
    }

    /// The kernels that may be waiting for the stream's next work, and that have not been seen to end.
    pub(super) fn pollers_beside(&self, stream: &TrackedStream, work: Work) -> Vec<Running> {
        let mut state = self.state();
        if state.clocks.overlap(stream.id, work).is_none() {
            return Vec::new();
        }
        let start = state.clocks.start(stream.id, work);
        state
            .pollers
            .beside(stream.id, stream.context.device.ordinal, &start)
    }

    pub(super) fn forget_poller(&self, over: &Running) {
        self.state().pollers.forget(over);
    }

    pub fn begin<'a>(&'a self, stream: &'a TrackedStream, work: Work, _: &Submitting) -> Begun<'a> {
        self.begin_ungated(stream, work)
    }

    fn begin_ungated<'a>(&'a self, stream: &'a TrackedStream, work: Work) -> Begun<'a> {
        let start = self.clocks().start(stream.id, work);
        Begun {
            streams: self,
            stream,
            work,
            start,
            overlap: self.issue(stream, work),
        }
    }

    fn issue(&self, stream: &TrackedStream, work: Work) -> Option<Scope> {
        let mut clocks = self.clocks();
        if !clocks.is_active(stream.id) {
            stream.blocker.store(0, Relaxed);
        }
        if clocks.repeats(stream.id, work) {
            return None;
        }
        let overlap = clocks.overlap(stream.id, work);
        let earlier = clocks.issue(stream.id, work, &[]);
        drop(clocks);
        if !earlier.is_empty() {
            self.journal.add_overlaps(&earlier, None);
        }
        overlap
    }

    /// Passes on work that no flag can link to any other. Returns [`Streams::uses`] as of then.
    pub fn pass(&self, stream: &TrackedStream, call: &Call, work: Work, _: &Submitting) -> u64 {
        self.issue(stream, work);
        call.forward();
        self.end_passed(stream, work)
    }

    pub fn end_passed(&self, stream: &TrackedStream, work: Work) -> u64 {
        stream.mark();
        let mut clocks = self.clocks();
        let uses = self.uses();
        if !clocks.repeats(stream.id, work) {
            let widened = clocks.issue(stream.id, work, &[]);
            drop(clocks);
            if !widened.is_empty() {
                self.journal.add_overlaps(&widened, None);
            }
        }
        uses
    }

    /// The call may block for long, so it does not hold the gate. Returns the work that is over after it,
    /// which is none unless it is sure to wait for its stream.
    pub fn pass_blocking_copy(
        &self,
        stream: &TrackedStream,
        call: &Call,
        piece: Piece,
        waits: bool,
    ) -> Clock {
        let begun = self.begin_ungated(stream, Work::BLOCKING_COPY);
        if !waits {
            call.forward();
        }
        begun.end(Content::of([piece], None));
        let over = waits.then(|| self.clocks().end_of(stream.id));
        call.forward();
        over.unwrap_or_default()
    }
}

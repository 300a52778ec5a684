//! Which work could have run beside which, by vector clocks over streams.
//!
//! It goes by the order that the program asked for, never by timing: work that happened to be over
//! still counts as running until something waited for it. An order that we miss only costs advice.

use rustc_hash::FxHashMap;
use scope_advice_core::model::Scope;
use scope_advice_core::shadow::KernelId;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(u64);

/// For each stream, the number of its last work that is known to be over.
#[derive(Clone, Debug, Default)]
pub struct Clock(BTreeMap<StreamId, u64>);

impl Clock {
    fn join(&mut self, other: &Clock) {
        for (&stream, &time) in &other.0 {
            let own = self.0.entry(stream).or_default();
            *own = time.max(*own);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Legacy,
    Blocking,
    NonBlocking,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Work {
    pub kernels: bool,
    /// A copy engine or a stream memory operation takes part, which gpu scope does not reach.
    pub copies: bool,
    /// The program treats it as over when the call returns.
    pub blocks: bool,
    /// It may start before the kernel ahead of it has ended.
    pub starts_early: bool,
}

impl Work {
    pub const WAIT: Work = Work {
        kernels: false,
        copies: false,
        blocks: false,
        starts_early: false,
    };
    pub const KERNEL: Work = Work {
        kernels: true,
        ..Work::WAIT
    };
    pub const COPY: Work = Work {
        copies: true,
        ..Work::WAIT
    };
    pub const BLOCKING_COPY: Work = Work {
        blocks: true,
        ..Work::COPY
    };

    /// The scope that a kernel needs to talk to this work.
    pub fn level(self) -> Option<Scope> {
        self.copies
            .then_some(Scope::Sys)
            .or(self.kernels.then_some(Scope::Gpu))
    }
}

/// A launch that later work may yet turn out to run beside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Open {
    pub kernel: KernelId,
    pub blocks_per_cluster: u32,
    /// The widest overlap that it is known to have.
    pub level: Option<Scope>,
    /// The widest memory that it may use, if its launch leaves no facts to say.
    pub reach: Scope,
}

struct Stream {
    context: u64,
    device: u32,
    role: Role,
    closed: bool,
    knows: Clock,
    last: u64,
    last_kernel: u64,
    last_copy: u64,
    /// The host has waited for its work up to here.
    over: u64,
    open: FxHashMap<KernelId, (u64, Open)>,
}

#[derive(Default)]
pub struct Order {
    streams: FxHashMap<StreamId, Stream>,
    /// Streams with work that the host has not waited for.
    active: BTreeSet<StreamId>,
    events: FxHashMap<usize, Clock>,
    now: u64,
}

impl Order {
    pub fn add_stream(&mut self, context: u64, device: u32, role: Role) -> StreamId {
        self.now += 1;
        let (knows, open) = Default::default();
        let stream = Stream {
            context,
            device,
            role,
            closed: false,
            knows,
            last: 0,
            last_kernel: 0,
            last_copy: 0,
            over: 0,
            open,
        };
        self.streams.insert(StreamId(self.now), stream);
        StreamId(self.now)
    }

    /// Its work still counts until the host has waited for it.
    pub fn close_stream(&mut self, id: StreamId) {
        match self.streams.get_mut(&id) {
            Some(stream) if self.active.contains(&id) => stream.closed = true,
            _ => drop(self.streams.remove(&id)),
        }
    }

    pub fn is_active(&self, id: StreamId) -> bool {
        self.active.contains(&id)
    }

    /// All work up to the end of the stream.
    pub fn end_of(&self, id: StreamId) -> Clock {
        let Some(stream) = self.streams.get(&id) else {
            return Clock::default();
        };
        let mut clock = stream.knows.clone();
        clock.0.insert(id, stream.last);
        clock
    }

    pub fn end_of_context(&self, context: u64) -> Clock {
        let mut clock = Clock::default();
        for &id in self
            .active
            .iter()
            .filter(|id| self.streams[id].context == context)
        {
            clock.join(&self.end_of(id));
        }
        clock
    }

    fn learn(&mut self, id: StreamId, clock: &Clock) {
        if let Some(stream) = self.streams.get_mut(&id) {
            stream.knows.join(clock);
            stream
                .knows
                .0
                .retain(|other, _| *other != id && self.active.contains(other));
        }
    }

    /// The legacy stream and the blocking streams of a context wait for each other.
    fn wait_implicitly(&mut self, id: StreamId) {
        let Some(own) = self.streams.get(&id) else {
            return;
        };
        let mut clock = Clock::default();
        for (&other_id, other) in self.active.iter().map(|id| (id, &self.streams[id])) {
            let linked = matches!(
                (own.role, other.role),
                (Role::Legacy, Role::Blocking) | (Role::Blocking, Role::Legacy)
            );
            if linked && other.context == own.context {
                clock.join(&self.end_of(other_id));
            }
        }
        if !clock.0.is_empty() {
            self.learn(id, &clock);
        }
    }

    /// How much of `other`'s work is over before new work in `id` starts.
    fn known(&self, id: StreamId, other: StreamId) -> u64 {
        let by_events = self
            .streams
            .get(&id)
            .and_then(|stream| stream.knows.0.get(&other));
        self.streams[&other]
            .over
            .max(by_events.copied().unwrap_or(0))
    }

    /// The streams that new work could run beside, each with how much of it is over by then.
    fn unordered(&mut self, id: StreamId, work: Work) -> Vec<(StreamId, u64)> {
        self.wait_implicitly(id);
        let Some(own) = self.streams.get(&id) else {
            return Vec::new();
        };
        let over = |&other: &StreamId| match other == id {
            true => work
                .starts_early
                .then(|| (id, own.over.max(own.last_kernel.saturating_sub(1)))),
            false => Some((other, self.known(id, other))),
        };
        self.active
            .iter()
            .filter_map(over)
            .filter(|(other, over)| self.streams[other].last > *over)
            .collect()
    }

    /// The scope that a kernel launched now would need to talk to what may still run. Kernels on other
    /// devices do not count: they can only meet it in memory whose kind says so. Their copies do.
    pub fn beside(&mut self, id: StreamId, work: Work) -> Option<Scope> {
        let unordered = self.unordered(id, work);
        let device = self.streams.get(&id)?.device;
        let level = |(other, over): (StreamId, u64)| {
            let stream = &self.streams[&other];
            let (kernels, copies) = (
                stream.last_kernel > over,
                stream.last_copy > over && other != id,
            );
            Work {
                kernels: kernels && stream.device == device,
                copies,
                ..Work::WAIT
            }
            .level()
        };
        unordered.into_iter().filter_map(level).max()
    }

    /// Adds work with its launches, and returns the earlier launches whose overlap this widens. Call it
    /// both before and after the driver has the work, so that no wait in between seems to cover it.
    pub fn issue(&mut self, id: StreamId, work: Work, launches: &[Open]) -> Vec<Open> {
        let mut overlapped = Vec::new();
        let device = self.streams.get(&id).map(|stream| stream.device);
        for (other, over) in self.unordered(id, work) {
            let Some(other) = self
                .streams
                .get_mut(&other)
                .filter(|other| work.copies || Some(other.device) == device)
            else {
                continue;
            };
            for (_, open) in other
                .open
                .values_mut()
                .filter(|(time, open)| *time > over && open.level < work.level())
            {
                open.level = work.level();
                overlapped.push(*open);
            }
        }
        self.append(id, work, launches);
        overlapped
    }

    /// Adds work to the only stream that has any, where it can overlap nothing, or else returns false.
    /// Most launches of most programs come this way.
    pub fn issue_alone(&mut self, id: StreamId, work: Work) -> bool {
        let is_alone =
            !work.starts_early && self.active.len() == 1 && self.active.first() == Some(&id);
        if is_alone {
            self.advance(id, work);
        }
        is_alone
    }

    fn advance(&mut self, id: StreamId, work: Work) -> Option<&mut Stream> {
        let stream = self.streams.get_mut(&id)?;
        self.now += 1;
        stream.last = self.now;
        if work.kernels {
            stream.last_kernel = self.now;
        }
        if work.copies && !work.blocks {
            stream.last_copy = self.now;
        }
        Some(stream)
    }

    fn append(&mut self, id: StreamId, work: Work, launches: &[Open]) {
        let Some(stream) = self.advance(id, work) else {
            return;
        };
        for &launch in launches {
            let entry = stream.open.entry(launch.kernel).or_insert((0, launch));
            // One entry stands for all the kernel's launches that are not over.
            let earlier = if entry.0 > stream.over {
                entry.1
            } else {
                launch
            };
            let blocks_per_cluster = earlier.blocks_per_cluster.max(launch.blocks_per_cluster);
            *entry = (
                stream.last,
                Open {
                    blocks_per_cluster,
                    reach: earlier.reach.max(launch.reach),
                    ..launch
                },
            );
        }
        self.active.insert(id);
    }

    pub fn record_event(&mut self, event: usize, id: StreamId) {
        self.wait_implicitly(id);
        self.events.insert(event, self.end_of(id));
    }

    pub fn forget_event(&mut self, event: usize) {
        self.events.remove(&event);
    }

    pub fn event(&self, event: usize) -> Clock {
        self.events.get(&event).cloned().unwrap_or_default()
    }

    /// The stream waits for an event with this clock.
    pub fn wait_for(&mut self, id: StreamId, clock: &Clock) {
        self.learn(id, clock);
        // The stream now passes the event's work on to those that wait for it implicitly.
        self.append(id, Work::WAIT, &[]);
    }

    /// The host has waited for all of `clock`.
    pub fn finish(&mut self, clock: &Clock) {
        for (id, &time) in &clock.0 {
            let Some(stream) = self.streams.get_mut(id) else {
                continue;
            };
            stream.over = stream.over.max(time);
            if stream.over >= stream.last {
                stream.open.clear();
                self.active.remove(id);
                if stream.closed {
                    self.streams.remove(id);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn streams<const N: usize>(roles: [Role; N]) -> (Order, [StreamId; N]) {
        let mut order = Order::default();
        let ids = roles.map(|role| order.add_stream(0, 0, role));
        (order, ids)
    }

    /// Returns the launch's own overlap, and that which it gives earlier launches.
    fn start(order: &mut Order, id: StreamId, work: Work) -> (Option<Scope>, Vec<Option<Scope>>) {
        let level = order.beside(id, work);
        let open = Open {
            kernel: KernelId::default(),
            blocks_per_cluster: 1,
            level,
            reach: Scope::Gpu,
        };
        let earlier = order.issue(id, work, work.kernels.then_some(open).as_slice());
        (level, earlier.iter().map(|open| open.level).collect())
    }

    const ALONE: (Option<Scope>, Vec<Option<Scope>>) = (None, Vec::new());

    #[test]
    fn unordered_kernels_overlap_both_ways() {
        let (mut order, [a, b]) = streams([Role::Blocking; 2]);
        assert_eq!(start(&mut order, a, Work::KERNEL), ALONE);
        assert_eq!(start(&mut order, a, Work::KERNEL), ALONE);
        assert_eq!(
            start(&mut order, b, Work::KERNEL),
            (Some(Scope::Gpu), vec![Some(Scope::Gpu)])
        );
    }

    #[test]
    fn events_order_streams_transitively_but_only_up_to_their_record() {
        let (mut order, [a, b, c]) = streams([Role::NonBlocking; 3]);
        start(&mut order, a, Work::KERNEL);
        order.record_event(1, a);
        order.wait_for(b, &order.event(1));
        order.record_event(2, b);
        order.wait_for(c, &order.event(2));
        assert_eq!(start(&mut order, c, Work::KERNEL), ALONE);
        assert_eq!(start(&mut order, a, Work::KERNEL).0, Some(Scope::Gpu));
    }

    #[test]
    fn the_legacy_stream_orders_blocking_streams_only() {
        let (mut order, [legacy, a, b, apart]) = streams([
            Role::Legacy,
            Role::Blocking,
            Role::Blocking,
            Role::NonBlocking,
        ]);
        for id in [a, legacy, b] {
            assert_eq!(start(&mut order, id, Work::KERNEL), ALONE);
        }
        assert_eq!(start(&mut order, apart, Work::KERNEL).0, Some(Scope::Gpu));
    }

    #[test]
    fn a_host_wait_covers_only_what_came_before_it() {
        let (mut order, [a, b]) = streams([Role::NonBlocking; 2]);
        start(&mut order, a, Work::KERNEL);
        let waited_for = order.end_of(a);
        start(&mut order, a, Work::KERNEL);
        order.finish(&waited_for);
        assert_eq!(order.beside(b, Work::KERNEL), Some(Scope::Gpu));
        order.close_stream(a);
        assert_eq!(order.beside(b, Work::KERNEL), Some(Scope::Gpu));
        order.finish(&order.end_of_context(0));
        assert_eq!(start(&mut order, b, Work::KERNEL), ALONE);
        assert_eq!(order.streams.len(), 1);
    }

    #[test]
    fn a_copy_beside_a_kernel_needs_sys_scope() {
        let (mut order, [a, b]) = streams([Role::NonBlocking; 2]);
        start(&mut order, a, Work::KERNEL);
        assert_eq!(start(&mut order, b, Work::COPY).1, [Some(Scope::Sys)]);
        assert_eq!(start(&mut order, a, Work::KERNEL).0, Some(Scope::Sys));
    }

    #[test]
    fn a_dependent_launch_overlaps_the_kernel_ahead_of_it() {
        let (mut order, [a]) = streams([Role::NonBlocking]);
        start(&mut order, a, Work::KERNEL);
        let early = Work {
            starts_early: true,
            ..Work::KERNEL
        };
        assert_eq!(
            start(&mut order, a, early),
            (Some(Scope::Gpu), vec![Some(Scope::Gpu)])
        );
    }

    #[test]
    fn only_copies_reach_across_devices() {
        let (mut order, [a]) = streams([Role::Legacy]);
        let b = order.add_stream(1, 1, Role::Legacy);
        start(&mut order, a, Work::KERNEL);
        assert_eq!(start(&mut order, b, Work::KERNEL), ALONE);
        assert_eq!(start(&mut order, b, Work::COPY).1, [Some(Scope::Sys)]);
    }
}

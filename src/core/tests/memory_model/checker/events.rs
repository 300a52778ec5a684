//! The events of one path for each thread, and the relations that do not depend on what is read.
//!
//! A read-modify-write is one event, as it is one operation in the ISA.

use super::paths::{Condition, Event, Path, Value};
use super::relation::{MAX_EVENTS, Relation, Set, bit, members};
use super::{Barrier, Code, Instruction, Start};
use scope_advice_core::model::{AccessKind, Order, Semantics};

pub struct Events<'a> {
    pub code: &'a Code,
    pub list: Vec<Event>,
    pub conditions: Vec<Condition>,
    pub registers: Vec<Vec<Value>>,
    pub stalled: Vec<usize>,
    /// The failed tries at which threads stall.
    pub polls: Set,
    pub all: Set,
    /// Events that take a value from memory, `red` too.
    pub reads: Set,
    pub writes: Set,
    pub sc_fences: Set,
    /// By location.
    pub accesses: Vec<Set>,
    pub program_order: Relation,
    pub same_location: Relation,
    pub morally_strong: Relation,
    /// From an event to those that it depends on.
    pub dependencies: Relation,
    /// From a write to the first operation of each release pattern that holds it.
    pub release_heads: Relation,
    /// From a read to the last operation of each acquire pattern that holds it.
    pub acquire_tails: Relation,
    /// The part of base causality order that program order and barriers give.
    pub fixed_order: Relation,
    /// The accesses of bulk copies, each with the event that issued it.
    pub asynchronous: Vec<(usize, usize)>,
}

impl Event {
    pub fn location(&self) -> Option<usize> {
        match self.instruction {
            Instruction::Access { location, .. } => Some(location),
            _ => None,
        }
    }

    fn kind(&self) -> Option<AccessKind> {
        match self.instruction {
            Instruction::Access { kind, .. } => Some(kind),
            _ => None,
        }
    }

    /// `None` if it is weak.
    fn semantics(&self) -> Option<Semantics> {
        let (barrier, order) = match self.instruction {
            Instruction::Access { semantics, .. } => return semantics,
            Instruction::Fence(semantics) => return Some(semantics),
            Instruction::Arrive { barrier, releases } => {
                (barrier, Order::from_halves(false, releases))
            }
            Instruction::Wait(barrier) => (barrier, Order::Acquire),
            _ => return None,
        };
        let scope = barrier.scope;
        Some(Semantics { scope, order })
    }

    fn has_order(&self, test: fn(Order) -> bool) -> bool {
        self.semantics().is_some_and(|own| test(own.order))
    }

    fn is_fence(&self) -> bool {
        matches!(self.instruction, Instruction::Fence(_))
    }
}

impl<'a> Events<'a> {
    /// `None` if there are too many.
    pub fn new(code: &'a Code, paths: &[&Path]) -> Option<Events<'a>> {
        let (lengths, meetings) = run_barriers(code, paths);
        if lengths.iter().sum::<usize>() >= MAX_EVENTS {
            return None;
        }
        let mut events = Events {
            code,
            list: Vec::new(),
            conditions: Vec::new(),
            registers: Vec::new(),
            stalled: Vec::new(),
            polls: 0,
            all: 0,
            reads: 0,
            writes: 0,
            sc_fences: 0,
            accesses: vec![0; code.memory.len()],
            program_order: Relation::EMPTY,
            same_location: Relation::EMPTY,
            morally_strong: Relation::EMPTY,
            dependencies: Relation::EMPTY,
            release_heads: Relation::EMPTY,
            acquire_tails: Relation::EMPTY,
            fixed_order: Relation::EMPTY,
            asynchronous: Vec::new(),
        };
        let mut firsts = Vec::new();
        for (path, &length) in paths.iter().zip(&lengths) {
            firsts.push(events.list.len());
            events.add_thread(path, length);
        }
        events.relate_pairs();
        events.fixed_order = events.program_order.clone();
        for meeting in meetings {
            let wait = firsts[meeting.thread] + meeting.wait;
            let first = firsts[meeting.peer];
            if let Some(arrival) = meeting.arrival {
                events.synchronize(first + arrival, wait);
            } else {
                // An exit lets the barrier go on, but orders no memory.
                for (reads, _) in &paths[meeting.peer].controls {
                    events.dependencies.0[wait] |= reads << first;
                }
            }
        }
        events.add_copies_and_exits(paths, &firsts, &lengths);
        Some(events)
    }

    fn add_copies_and_exits(&mut self, paths: &[&Path], firsts: &[usize], lengths: &[usize]) {
        let of = |thread: usize| firsts[thread]..firsts[thread] + lengths[thread];
        for (id, thread) in self
            .code
            .threads
            .iter()
            .enumerate()
            .filter(|it| lengths[it.0] > 0)
        {
            let first = firsts[id];
            if let Start::Issue(at) = thread.start {
                let issue = of(at.thread)
                    .find(|&it| self.list[it].position == at)
                    .expect("it has started");
                self.asynchronous
                    .extend([(first, issue), (first + 1, issue)]);
                of(id).for_each(|it| self.dependencies.0[it] |= bit(issue));
                for wait in (issue..of(at.thread).end).filter(|_| lengths[id] == 2) {
                    if let Instruction::WaitForCopies { source_only } = self.list[wait].instruction
                    {
                        let last = first + usize::from(!source_only);
                        self.dependencies.0[wait] |= bit(last);
                        assert!(
                            self.fixed_order.order(last, wait, self.all),
                            "nothing precedes a copy"
                        );
                    }
                }
            }
            let is_member =
                |&it: &usize| thread.start == Start::BlockExit && is_in_block(self.code, it, id);
            for member in (0..paths.len()).filter(is_member) {
                for (reads, _) in &paths[member].controls {
                    self.dependencies.0[first] |= reads << firsts[member];
                }
                if let Some(last) = of(member).last() {
                    assert!(
                        self.fixed_order.order(last, first, self.all),
                        "nothing follows an exit"
                    );
                }
            }
        }
    }

    fn add_thread(&mut self, path: &Path, length: usize) {
        let first = self.list.len();
        let is_launched = self.code.threads[self.registers.len()].start == Start::Launch;
        if is_launched && (path.stalls || length < path.events.len()) {
            self.stalled.push(self.registers.len());
        }
        if path.stalls && path.polls && length == path.events.len() {
            self.polls |= bit(first + length - 1);
        }
        for (id, event) in (first..).zip(&path.events[..length]) {
            self.all |= bit(id);
            self.program_order.0[id] = bit(first + length) - bit(id + 1);
            self.dependencies.0[id] = event.depends_on << first;
            if let Instruction::Access { kind, location, .. } = event.instruction {
                self.accesses[location] |= bit(id);
                self.reads |= Set::from(kind != AccessKind::Store) << id;
                self.writes |= Set::from(kind.writes()) << id;
            } else if event.has_order(|order| order == Order::Sc) {
                self.sc_fences |= bit(id);
            }
            let operand = event.operand.moved_to(first);
            self.list.push(Event { operand, ..*event });
        }
        for condition in &path.conditions {
            if condition.events_before <= length {
                self.conditions.push(Condition {
                    left: condition.left.moved_to(first),
                    right: condition.right.moved_to(first),
                    ..*condition
                });
            }
        }
        let registers = path.registers.iter().map(|value| match value.read {
            Some(read) if read >= length => Value::default(),
            _ => value.moved_to(first),
        });
        self.registers.push(registers.collect());
    }

    fn relate_pairs(&mut self) {
        let seat = |event: &Event| self.code.threads[event.position.thread].seat;
        for (a, event) in self.list.iter().enumerate() {
            let (own, location) = (event.semantics(), event.location());
            let is_strong_read = own.is_some() && event.kind().is_some_and(AccessKind::reads);
            let is_strong_write = own.is_some() && self.writes & bit(a) != 0;
            let can_signal =
                is_strong_write || matches!(event.instruction, Instruction::Arrive { .. });
            for (b, other) in self.list.iter().enumerate() {
                let same_thread = event.position.thread == other.position.thread;
                let same_location = location.is_some() && location == other.location();
                let level = seat(event).level_with(seat(other));
                let in_scope = [own, other.semantics()]
                    .iter()
                    .all(|each| each.is_some_and(|each| each.scope >= level));
                let apart = location.is_some() && other.location().is_some() && !same_location;
                if a != b {
                    self.same_location.0[a] |= Set::from(same_location) << b;
                    self.morally_strong.0[a] |= Set::from((same_thread || in_scope) && !apart) << b;
                }
                if same_thread && (a == b || same_location || other.is_fence()) {
                    if can_signal && b <= a && other.has_order(Order::releases) {
                        self.release_heads.0[a] |= bit(b);
                    }
                    let is_red = other.kind() == Some(AccessKind::Reduction);
                    if is_strong_read && b >= a && !is_red && other.has_order(Order::acquires) {
                        self.acquire_tails.0[a] |= bit(b);
                    }
                }
            }
        }
    }

    /// A relaxed arrival orders memory only as the end of a release pattern.
    fn synchronize(&mut self, arrival: usize, wait: usize) {
        self.dependencies.0[wait] |= bit(arrival);
        for head in members(self.release_heads.0[arrival] & self.morally_strong.0[wait]) {
            let ordered = self.fixed_order.order(head, wait, self.all);
            assert!(ordered, "barriers that all complete form no cycle");
        }
    }
}

/// A wait that ended, and the arrival of one peer, or `None` if the peer exited instead.
struct Meeting {
    thread: usize,
    wait: usize,
    peer: usize,
    arrival: Option<usize>,
}

/// How many events of each path happen before a barrier blocks it for good, and who met whom.
fn run_barriers(code: &Code, paths: &[&Path]) -> (Vec<usize>, Vec<Meeting>) {
    let mut lengths = vec![0; paths.len()];
    let mut meetings = Vec::new();
    let mut moved = true;
    while std::mem::take(&mut moved) {
        for (thread, path) in paths.iter().enumerate() {
            if !has_started(code, paths, &lengths, thread) {
                continue;
            }
            while let Some(event) = path.events.get(lengths[thread]) {
                if let Instruction::Wait(barrier) = event.instruction {
                    match meet(code, paths, &lengths, thread, barrier) {
                        Some(met) => meetings.extend(met),
                        None => break,
                    }
                }
                lengths[thread] += 1;
                moved = true;
            }
        }
    }
    (lengths, meetings)
}

fn is_in_block(code: &Code, thread: usize, of: usize) -> bool {
    code.threads[thread].start == Start::Launch
        && code.threads[thread].seat == code.threads[of].seat
}

fn has_started(code: &Code, paths: &[&Path], lengths: &[usize], thread: usize) -> bool {
    match code.threads[thread].start {
        Start::Launch => true,
        Start::Issue(at) => paths[at.thread].events[..lengths[at.thread]]
            .iter()
            .any(|it| it.position == at),
        Start::BlockExit => (0..paths.len())
            .filter(|&it| is_in_block(code, it, thread))
            .all(|it| !paths[it].stalls && lengths[it] == paths[it].events.len()),
    }
}

/// `None` while the wait that `thread` stands at cannot end.
fn meet(
    code: &Code,
    paths: &[&Path],
    lengths: &[usize],
    thread: usize,
    barrier: Barrier,
) -> Option<Vec<Meeting>> {
    let arrives = |instruction: &Instruction| matches!(instruction, Instruction::Arrive { barrier: other, .. } if *other == barrier);
    let arrivals = |peer: usize| {
        let events = &paths[peer].events;
        (0..events.len()).filter(move |&event| arrives(&events[event].instruction))
    };
    let wait = lengths[thread];
    let round = arrivals(thread).filter(|&own| own < wait).count();
    let round = round.checked_sub(1)?;
    let mut met = Vec::new();
    for (peer, other) in code.threads.iter().enumerate() {
        if peer == thread
            || other.start != Start::Launch
            || other.seat.level_with(code.threads[thread].seat) > barrier.scope
        {
            continue;
        }
        let (path, arrival) = (paths[peer], arrivals(peer).nth(round));
        let is_awaited = match arrival {
            Some(arrival) => arrival >= lengths[peer],
            None if barrier.everyone => path.stalls || lengths[peer] < path.events.len(),
            None => path.stalls && other.instructions.iter().any(arrives),
        };
        if is_awaited {
            return None;
        }
        if arrival.is_some() || barrier.everyone {
            met.push(Meeting {
                thread,
                wait,
                peer,
                arrival,
            });
        }
    }
    Some(met)
}

//! The search over what each read reads and how writes and `sc` fences are ordered, under the axioms.
//!
//! An order that breaks an axiom still breaks it with more pairs, so partial orders are checked too.

use super::events::Events;
use super::paths::Value;
use super::relation::{MAX_EVENTS, Relation, Set, bit, members};
use super::{Behaviour, Instruction, Limits, Outcome, Update, proxies};

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Open,
    Initial,
    Write(usize),
}

/// One choice of a source for each read.
struct Reads<'a> {
    events: &'a Events<'a>,
    sources: [Source; MAX_EVENTS],
    /// Observation order, from a write to reads. Set once no source is open.
    observation: Relation,
}

#[derive(Clone)]
struct Orders {
    base_causality: Relation,
    coherence: Relation,
}

pub struct Search {
    behaviour: Behaviour,
    limits: Limits,
}

impl Search {
    pub fn new(limits: Limits) -> Search {
        let behaviour = Behaviour::default();
        Search { behaviour, limits }
    }

    pub fn has_stopped(&self) -> bool {
        self.limits.steps == 0 || (self.limits.stop_at_race && self.behaviour.race.is_some())
    }

    pub fn finish(self) -> Option<Behaviour> {
        (self.limits.steps > 0).then_some(self.behaviour)
    }

    pub fn run(&mut self, events: &Events) {
        let mut reads = Reads {
            events,
            sources: [Source::Open; MAX_EVENTS],
            observation: Relation::EMPTY,
        };
        if self.choose_sources(&mut reads, events.reads) {
            let positions = events.list.iter().map(|event| event.position);
            self.behaviour.reached.extend(positions);
        }
    }

    fn take_step(&mut self) -> bool {
        self.limits.steps = self.limits.steps.saturating_sub(1);
        !self.has_stopped()
    }

    /// Whether some execution is allowed.
    fn choose_sources(&mut self, reads: &mut Reads, open: Set) -> bool {
        if !self.take_step() || !reads.can_take_paths() {
            return false;
        }
        let Some(read) = members(open).next() else {
            let orders = reads.synchronize();
            return orders.is_some_and(|orders| self.choose_orders(reads, orders));
        };
        let events = reads.events;
        let writes = members(events.same_location.0[read] & events.writes);
        let mut allowed = false;
        for source in writes.map(Source::Write).chain([Source::Initial]) {
            if reads.may_read(read, source) {
                reads.sources[read] = source;
                allowed |= self.choose_sources(reads, open & !bit(read));
                reads.sources[read] = Source::Open;
            }
        }
        allowed
    }

    /// Whether some way to complete the orders is allowed.
    fn choose_orders(&mut self, reads: &Reads, mut orders: Orders) -> bool {
        let events = reads.events;
        let causality = reads.causality(&orders.base_causality);
        if !self.take_step() || !reads.obey_axioms(&causality, &mut orders) {
            return false;
        }
        if let Some((a, b)) = unordered_pair(events, events.writes, &orders.coherence) {
            let mut allowed = false;
            for (first, second) in [(a, b), (b, a)] {
                let mut next = orders.clone();
                allowed |= next.coherence.order(first, second, events.writes)
                    && self.choose_orders(reads, next);
            }
            return allowed;
        }
        let race = race(events, &causality);
        if let Some((a, b)) = unordered_pair(events, events.sc_fences, &orders.base_causality) {
            let mut allowed = false;
            for (first, second) in [(a, b), (b, a)] {
                // With no race left, every Fence-SC order gives the same outcome.
                if !allowed || race.is_some() {
                    let mut next = orders.clone();
                    allowed |= next.base_causality.order(first, second, events.all)
                        && self.choose_orders(reads, next);
                }
            }
            return allowed;
        }
        let race = race.map(|pair| pair.map(|event| events.list[event].position));
        self.behaviour.race = self.behaviour.race.or(race);
        self.record(reads, &orders.coherence);
        true
    }

    fn record(&mut self, reads: &Reads, coherence: &Relation) {
        let events = reads.events;
        let known = |value: Option<i32>| value.expect("no value comes out of thin air");
        let values = |registers: &Vec<Value>| -> Vec<i32> {
            let values = registers.iter().map(|&value| reads.value(value, 0));
            values.map(known).collect()
        };
        if members(events.polls).any(|poll| reads.would_try_again(poll, coherence)) {
            return;
        }
        let mut memories = vec![Vec::new()];
        for &location in &events.code.results {
            if !events.stalled.is_empty() {
                break;
            }
            // Racing writes are not ordered, so there may be several last ones.
            let mut last: Vec<i32> = members(events.accesses[location] & events.writes)
                .filter(|&write| coherence.0[write] == 0)
                .map(|write| known(reads.written(write, 0)))
                .collect();
            if last.is_empty() {
                last.push(events.code.memory[location]);
            }
            for index in 0..memories.len() {
                for &other in &last[1..] {
                    memories.push([&memories[index][..], &[other]].concat());
                }
                memories[index].push(last[0]);
            }
        }
        for memory in memories {
            self.behaviour.outcomes.insert(Outcome {
                stalled: events.stalled.clone(),
                registers: events.registers.iter().map(values).collect(),
                memory,
            });
        }
    }
}

/// Two morally strong events of the set that the order has yet to relate.
fn unordered_pair(events: &Events, set: Set, order: &Relation) -> Option<(usize, usize)> {
    members(set).find_map(|a| {
        let mut others = members(set & events.morally_strong.0[a] & !order.0[a]);
        others.find(|&b| !order.has(b, a)).map(|b| (a, b))
    })
}

fn race(events: &Events, causality: &Relation) -> Option<[usize; 2]> {
    members(events.writes).find_map(|write| {
        members(events.same_location.0[write] & !events.morally_strong.0[write])
            .find(|&other| !causality.relates(write, other))
            .map(|other| [write, other])
    })
}

impl Reads<'_> {
    /// `None` while it hangs on an open read, or on itself.
    fn value(&self, value: Value, depth: usize) -> Option<i32> {
        let read = value.read.map_or(Some(0), |read| self.read(read, depth))?;
        Some(read + value.constant)
    }

    fn read(&self, read: usize, depth: usize) -> Option<i32> {
        match self.sources[read] {
            Source::Initial => Some(self.events.code.memory[self.events.list[read].location()?]),
            Source::Write(write) if depth < self.events.list.len() => {
                self.written(write, depth + 1)
            }
            _ => None,
        }
    }

    fn written(&self, write: usize, depth: usize) -> Option<i32> {
        let event = &self.events.list[write];
        let Instruction::Access { update, .. } = event.instruction else {
            return None;
        };
        let operand = self.value(event.operand, depth)?;
        Some(match update {
            Update::Exchange => operand,
            Update::Add => self.read(write, depth)? + operand,
            Update::Subtract => self.read(write, depth)? - operand,
            Update::SwapIf(expected) => match self.read(write, depth)? {
                old if old == expected => operand,
                old => old,
            },
        })
    }

    /// Whether a failed try changed nothing, and read a value that the word does not end with.
    fn would_try_again(&self, poll: usize, coherence: &Relation) -> bool {
        let (events, read) = (self.events, self.read(poll, 0));
        let writes = (events.same_location.0[poll] | bit(poll)) & events.writes;
        let mut last = members(writes).filter(|&write| coherence.0[write] == 0);
        (writes & bit(poll) == 0 || self.written(poll, 0) == read)
            && writes != 0
            && last.all(|write| self.written(write, 0) != read)
    }

    fn can_take_paths(&self) -> bool {
        self.events.conditions.iter().all(|condition| {
            let sides = self
                .value(condition.left, 0)
                .zip(self.value(condition.right, 0));
            sides.is_none_or(|(left, right)| (left == right) == condition.equal)
        })
    }

    /// A shortcut: false only where the axioms would reject every execution with this choice.
    fn may_read(&self, read: usize, source: Source) -> bool {
        let events = self.events;
        let (order, strong) = (&events.fixed_order, &events.morally_strong);
        let writes = events.same_location.0[read] & events.writes;
        let (mut newer, mut rivals) = (writes, writes & events.reads & strong.0[read]);
        if let Source::Write(write) = source {
            if order.has(read, write) || self.sources[write] == Source::Write(read) {
                return false;
            }
            newer &= order.0[write];
            rivals &= if strong.has(write, read) {
                strong.0[write]
            } else {
                0
            };
        }
        let is_atomic = events.writes & bit(read) != 0;
        let is_taken = is_atomic && members(rivals).any(|rival| self.sources[rival] == source);
        !is_taken && !members(newer).any(|write| order.has(write, read))
    }

    /// Checks No Thin Air, and joins release patterns to the acquire patterns that observe them.
    fn synchronize(&mut self) -> Option<Orders> {
        let events = self.events;
        let mut needs = events.dependencies.clone();
        for read in members(events.reads) {
            if let Source::Write(write) = self.sources[read] {
                needs.0[read] |= bit(write);
            }
        }
        if !needs.is_acyclic(events.all) {
            return None;
        }
        self.observation = Relation::EMPTY;
        let mut base_causality = events.fixed_order.clone();
        for read in members(events.reads) {
            let mut link = read;
            while let Source::Write(write) = self.sources[link]
                && events.morally_strong.has(write, link)
            {
                self.observation.0[write] |= bit(read);
                for head in members(events.release_heads.0[write]) {
                    for tail in
                        members(events.acquire_tails.0[read] & events.morally_strong.0[head])
                    {
                        if !base_causality.order(head, tail, events.all) {
                            return None;
                        }
                    }
                }
                link = write;
            }
        }
        Some(Orders {
            base_causality,
            coherence: Relation::EMPTY,
        })
    }

    /// Causality order between accesses to one location.
    fn causality(&self, base: &Relation) -> Relation {
        let events = self.events;
        let mut causality = Relation::EMPTY;
        for access in members(events.reads | events.writes) {
            let observers = members(self.observation.0[access]);
            let after =
                |event: usize| base.0[event] | proxies::copies_after(events, base, event, access);
            let later = observers.fold(after(access), |later, read| later | after(read));
            causality.0[access] = later & (events.same_location.0[access] | bit(access));
        }
        causality
    }

    /// Extends coherence order as the Coherence axiom demands, then checks Causality and Sequential
    /// Consistency Per Location. With one event for each atomic, the last implies Atomicity.
    fn obey_axioms(&self, causality: &Relation, orders: &mut Orders) -> bool {
        let (events, coherence) = (self.events, &mut orders.coherence);
        for write in members(events.writes) {
            for later in members(causality.0[write] & events.writes) {
                if !coherence.order(write, later, events.writes) {
                    return false;
                }
            }
        }
        let mut communication = coherence.clone();
        for read in members(events.reads) {
            let mut missed = events.same_location.0[read] & events.writes;
            if let Source::Write(write) = self.sources[read] {
                // Observing an atomic orders its write, not its read.
                let is_copy = events.asynchronous.iter().any(|it| it.0 == write);
                if orders.base_causality.has(read, write) || (is_copy && causality.has(read, write))
                {
                    return false;
                }
                communication.0[write] |= bit(read);
                missed &= coherence.0[write];
            }
            if members(missed).any(|write| causality.has(write, read)) {
                return false;
            }
            communication.0[read] |= missed;
        }
        let accesses = events.reads | events.writes;
        for access in members(accesses) {
            communication.0[access] &= events.morally_strong.0[access];
            communication.0[access] |=
                events.program_order.0[access] & events.same_location.0[access];
        }
        communication.is_acyclic(accesses)
    }
}

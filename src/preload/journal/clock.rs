//! Vector clocks that share their memory, so that thousands of streams cost no more each than a few.
//!
//! A clock is a tree, and copying it copies a pointer. Each node bears the moment at which it was last
//! changed. Whoever knows that moment knows all that the node holds, so a join visits only what is news.

use std::sync::Arc;

const WIDTH: usize = 8;

/// A place in every clock.
pub type Slot = usize;

/// A time of one slot. Times come from one counter, so a slot can pass to a new owner.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    pub slot: Slot,
    pub time: u64,
}

#[derive(Clone, Debug, Default)]
struct Node {
    changed: Moment,
    times: [u64; WIDTH],
    children: [Tree; WIDTH],
}

type Tree = Option<Arc<Node>>;

/// For each slot, the last time that is known to be over.
#[derive(Clone, Debug, Default)]
pub struct Clock(Tree);

#[cfg(test)]
thread_local! {
    /// Nodes read or made, which bounds both time and memory.
    pub static STEPS: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

fn count_step() {
    #[cfg(test)]
    STEPS.set(STEPS.get() + 1);
}

/// For a slot that is not in a node itself: the child that has it, and its slot there.
fn below(slot: Slot) -> (usize, Slot) {
    (slot % WIDTH, slot / WIDTH - 1)
}

impl Clock {
    pub fn time_of(&self, mut slot: Slot) -> u64 {
        let mut tree = &self.0;
        while let Some(node) = tree {
            count_step();
            if slot < WIDTH {
                return node.times[slot];
            }
            let child;
            (child, slot) = below(slot);
            tree = &node.children[child];
        }
        0
    }

    pub fn knows(&self, moment: Moment) -> bool {
        self.time_of(moment.slot) >= moment.time
    }

    fn set(&mut self, mut slot: Slot, time: u64, now: Moment) {
        let mut tree = &mut self.0;
        loop {
            count_step();
            let node = Arc::make_mut(tree.get_or_insert_default());
            node.changed = now;
            if slot < WIDTH {
                node.times[slot] = time;
                return;
            }
            let child;
            (child, slot) = below(slot);
            tree = &mut node.children[child];
        }
    }
}

fn join([own, other]: [&Tree; 2], clocks: [&Clock; 2], now: Moment) -> Tree {
    let (Some(a), Some(b)) = (own, other) else {
        return own.clone().or_else(|| other.clone());
    };
    if Arc::ptr_eq(a, b) || clocks[0].knows(b.changed) {
        return own.clone();
    }
    if clocks[1].knows(a.changed) {
        return other.clone();
    }
    let child = |index: usize| join([&a.children[index], &b.children[index]], clocks, now);
    Some(Arc::new(Node {
        changed: now,
        times: std::array::from_fn(|index| a.times[index].max(b.times[index])),
        children: std::array::from_fn(child),
    }))
}

/// A clock with the slot that it owns. Every change is a new moment of that slot.
pub struct Timeline {
    last: Moment,
    clock: Clock,
}

impl Timeline {
    pub fn new(slot: Slot) -> Timeline {
        Timeline {
            last: Moment { slot, time: 0 },
            clock: Clock::default(),
        }
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    pub fn last(&self) -> Moment {
        self.last
    }

    pub fn tick(&mut self, counter: &mut u64) -> Moment {
        *counter += 1;
        self.last.time = *counter;
        self.clock.set(self.last.slot, self.last.time, self.last);
        self.last
    }

    pub fn learn(&mut self, other: &Clock, counter: &mut u64) {
        if (other.0.as_ref()).is_some_and(|root| !self.clock.knows(root.changed)) {
            let next = Moment {
                time: *counter + 1,
                ..self.last
            };
            self.clock = Clock(join([&self.clock.0, &other.0], [&self.clock, other], next));
            self.tick(counter);
        }
    }

    /// Raises a slot that no timeline owns.
    pub fn note(&mut self, slot: Slot, time: u64, counter: &mut u64) {
        let now = self.tick(counter);
        self.clock.set(slot, time, now);
    }
}

/// Where some work stands to a piece that is about to start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Before,
    /// A query, or another thread's wait, found it over. That orders it only if the program acts on it.
    SeemsBefore,
    Beside,
}

/// What is over when a piece of work starts.
#[derive(Clone, Default)]
pub struct Start {
    pub stream: Clock,
    /// What its thread has been blocked for.
    pub thread: Clock,
    pub host: Clock,
    /// For a dependent launch: its own stream's work after this moment may still run.
    pub early: Option<Moment>,
}

impl Start {
    pub fn place_of(&self, moment: Moment) -> Place {
        let is_overtaken = self
            .early
            .is_some_and(|it| it.slot == moment.slot && it.time < moment.time);
        if (!is_overtaken && self.stream.knows(moment)) || self.thread.knows(moment) {
            Place::Before
        } else if self.host.knows(moment) {
            Place::SeemsBefore
        } else {
            Place::Beside
        }
    }
}

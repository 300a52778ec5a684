//! Sets of events and relations between them, one bit for each event.

pub const MAX_EVENTS: usize = 64;

pub type Set = u64;

pub fn bit(event: usize) -> Set {
    1 << event
}

pub fn members(mut set: Set) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let first = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(first)
    })
}

/// Row `a` holds every `b` that `a` is related to.
#[derive(Clone)]
pub struct Relation(pub [Set; MAX_EVENTS]);

impl Relation {
    pub const EMPTY: Relation = Relation([0; MAX_EVENTS]);

    pub fn has(&self, from: usize, to: usize) -> bool {
        self.0[from] & bit(to) != 0
    }

    pub fn relates(&self, a: usize, b: usize) -> bool {
        self.has(a, b) || self.has(b, a)
    }

    /// Adds a pair to a strict order on `events`, keeping it transitive. False if that would close a cycle.
    #[must_use]
    pub fn order(&mut self, from: usize, to: usize, events: Set) -> bool {
        if from == to || self.has(to, from) {
            return false;
        }
        if !self.has(from, to) {
            let later = self.0[to] | bit(to);
            for event in members(events) {
                if event == from || self.has(event, from) {
                    self.0[event] |= later;
                }
            }
        }
        true
    }

    pub fn is_acyclic(&self, mut events: Set) -> bool {
        while events != 0 {
            let before = events;
            for event in members(before) {
                if self.0[event] & events == 0 {
                    events &= !bit(event);
                }
            }
            if events == before {
                return false;
            }
        }
        true
    }
}

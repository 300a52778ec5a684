//! The device memory that holds a context's shadow, and how it grows within its budget.

use crate::journal::Journal;
use crate::sys::driver::{self, Current, Idle};
use scope_advice_core::shadow::Geometry;
use scope_advice_core::shadow::layout::{SA_CHUNK_BYTES, SA_CHUNKS_OFFSET, SA_COUNTER_CELLS};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A context that could not have its arena asks for memory this seldom.
const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Arena {
    pub(super) base: u64,
    pub chunks: u64,
}

impl Arena {
    /// One chunk's bytes are for aligning the head.
    fn bytes_for(chunks: u64) -> u64 {
        let fixed = u64::from(SA_CHUNKS_OFFSET + SA_CHUNK_BYTES);
        (fixed + chunks * Geometry::BYTES_PER_CHUNK).next_multiple_of(16)
    }

    pub(super) fn bytes(self) -> u64 {
        Arena::bytes_for(self.chunks)
    }

    fn chunks_in(bytes: u64) -> u64 {
        bytes.saturating_sub(Arena::bytes_for(0) + 16) / Geometry::BYTES_PER_CHUNK
    }

    /// The chunks that it takes to be split into parts of these sizes.
    pub fn chunks_for(parts: &[u64]) -> u64 {
        let each = Arena::bytes_for(0).div_ceil(Geometry::BYTES_PER_CHUNK) + 1;
        parts.iter().sum::<u64>() + each * parts.len().saturating_sub(1) as u64
    }

    /// Into arenas of about these sizes, for launches that run side by side. `None` if it is too small.
    pub fn split(self, parts: &[u64]) -> Option<Vec<Arena>> {
        let wanted: u64 = parts.iter().sum();
        let spare = self.chunks.checked_sub(Arena::chunks_for(parts) - wanted)?;
        let mut base = self.base;
        let part = |&chunks: &u64| {
            let chunks =
                (u128::from(spare) * u128::from(chunks) / u128::from(wanted.max(1))) as u64;
            let part = Arena { base, chunks };
            base += part.bytes();
            (chunks >= Geometry::SMALLEST.chunks()).then_some(part)
        };
        parts.iter().map(part).collect()
    }

    /// What the device code takes: the tags lie below it.
    pub fn head(self) -> u64 {
        (self.base + 8 * self.chunks).next_multiple_of(SA_CHUNK_BYTES.into())
    }

    pub fn cells(self, chunk: u64) -> u64 {
        self.head() + u64::from(SA_CHUNKS_OFFSET) + chunk * u64::from(SA_CHUNK_BYTES)
    }

    pub fn tag(self, chunk: u64) -> u64 {
        self.head() - 8 - 8 * chunk
    }
}

pub struct Arenas {
    journal: &'static Journal,
    newest: Option<Arena>,
    /// Those that were outgrown while launches could still be using them.
    outgrown: Vec<Arena>,
    /// What they take in all, for readers that hold no lock.
    published_bytes: Arc<AtomicU64>,
    /// When we last got less than we wanted, and how many chunks the budget had room for.
    refused: Option<(Instant, u64)>,
    pub last_used: Instant,
    /// An instrumented graph holds the arena's address.
    pub serves_graph: bool,
    /// The arena may hold something other than zero.
    pub dirty: bool,
}

impl Arenas {
    pub fn new(journal: &'static Journal, published_bytes: Arc<AtomicU64>) -> Arenas {
        Arenas {
            journal,
            newest: None,
            outgrown: Vec::new(),
            published_bytes,
            refused: None,
            last_used: Instant::now(),
            serves_graph: false,
            dirty: false,
        }
    }

    pub fn newest(&self) -> Option<Arena> {
        self.newest
    }

    fn chunks(&self) -> u64 {
        self.newest.map_or(0, |arena| arena.chunks)
    }

    /// A launch is about to use the arena. Returns whether that should grow first.
    pub fn note_need(&mut self, wanted: u64) -> bool {
        self.last_used = Instant::now();
        self.should_grow(wanted)
    }

    fn should_grow(&self, wanted: u64) -> bool {
        // Even then only if the last try left room, or left us nothing: each try waits for the GPU.
        let worth_a_try = |(when, room): (Instant, u64)| {
            when.elapsed() > RETRY_AFTER && (room > self.chunks() || self.newest.is_none())
        };
        wanted > self.chunks() && self.refused.is_none_or(worth_a_try)
    }

    fn held_bytes(&self) -> u64 {
        let arenas = self.newest.iter().chain(&self.outgrown);
        arenas.map(|arena| arena.bytes()).sum()
    }

    /// Growing by half at least keeps the changes of arena few.
    fn next_size(&self, wanted: u64) -> u64 {
        wanted.max(self.chunks() * 3 / 2)
    }

    /// The chunks that the budget has for a further arena.
    fn room(&self) -> u64 {
        let budget = (self.journal.config.recording.budget_bytes)
            .or_else(|| Some((driver::free_bytes().ok()? + self.held_bytes()) / 4));
        Arena::chunks_in(budget.unwrap_or(0).saturating_sub(self.held_bytes()))
    }

    pub fn replace(&mut self, wanted: u64, idle: &Idle) {
        if self.should_grow(wanted) {
            let wanted = self.next_size(wanted);
            self.release(idle);
            self.allocate(wanted);
        }
    }

    /// Grows with nothing freed. Returns false if that would give less than [`Arenas::replace`].
    pub fn add(&mut self, wanted: u64, _: &Current) -> bool {
        if !self.should_grow(wanted) {
            return true;
        }
        let wanted = self.next_size(wanted);
        if self.held_bytes() > 0 && wanted > self.room() {
            return false;
        }
        self.outgrown.extend(self.newest.take());
        self.allocate(wanted);
        true
    }

    fn allocate(&mut self, wanted: u64) {
        let room = self.room();
        let halves = std::iter::successors(Some(wanted.min(room)), |chunks| Some(chunks / 2));
        self.newest = (halves.take_while(|&chunks| chunks >= 2)).find_map(|chunks| {
            let base = driver::allocate(Arena::bytes_for(chunks)).ok()?;
            Some(Arena { base, chunks })
        });
        self.refused = (self.chunks() < wanted).then(|| (Instant::now(), room));
        self.dirty = true;
        let Some(arena) = self.newest else { return };
        self.published_bytes.store(self.held_bytes(), Relaxed);
        let costs = &mut self.journal.run.lock().costs;
        costs.tool_bytes = costs.tool_bytes.max(self.held_bytes());
        costs.cell_bytes = costs
            .cell_bytes
            .max(arena.chunks * Geometry::BYTES_PER_CHUNK);
        costs.counter_bytes = u64::from(SA_COUNTER_CELLS) * 8;
    }

    /// Frees all arenas.
    pub fn release(&mut self, idle: &Idle) {
        self.published_bytes.store(0, Relaxed);
        (self.refused, self.serves_graph) = (None, false);
        for arena in self.outgrown.drain(..).chain(self.newest.take()) {
            driver::free(arena.base, idle);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_lie_side_by_side_within_their_arena() {
        let parts = [Geometry::SMALLEST.chunks(), 5000, 77];
        let whole = Arena {
            base: 1 << 20,
            chunks: Arena::chunks_for(&parts),
        };
        let split = whole.split(&parts).unwrap();
        assert_eq!(Vec::from_iter(split.iter().map(|it| it.chunks)), parts);
        let ends = split.iter().map(|it| it.cells(it.chunks));
        let starts = split[1..].iter().map(|it| it.tag(it.chunks - 1));
        assert!(
            ends.zip(starts.chain([whole.base + whole.bytes()]))
                .all(|(end, next)| end <= next)
        );
        assert!(
            Arena {
                chunks: 400,
                ..whole
            }
            .split(&parts)
            .is_none()
        );
        assert!(whole.split(&[3]) == Some(vec![whole]));
    }
}

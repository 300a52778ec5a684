//! A copy of all the program's memory on one GPU, so that a launch can be run again.

use crate::sys::driver::{self, Idle, Stream};
use scope_advice_core::model::MemoryKind;
use scope_advice_core::shadow::Allocations;
use std::ops::Range;

const ALIGNMENT: u64 = 512;

pub struct Snapshot {
    buffer: u64,
    /// Each allocation, and the address of its copy.
    saved: Vec<(Range<u64>, u64)>,
    stream: Stream,
}

impl Snapshot {
    /// Of the memory that only this device can reach. `None` if it would take over half of what is free, or cannot be
    /// copied both ways.
    pub fn take(
        allocations: &Allocations,
        device: u32,
        stream: Stream,
        idle: &Idle,
    ) -> Option<Snapshot> {
        let own =
            (allocations.all()).filter(|it| allocations.kind(it, device) == MemoryKind::Device);
        let (mut saved, mut bytes) = (Vec::new(), 0);
        for region in own {
            saved.push((region.span(), bytes));
            bytes += region.bytes.next_multiple_of(ALIGNMENT);
        }
        if bytes > driver::free_bytes().ok()? / 2 {
            return None;
        }
        let buffer = driver::allocate(bytes).ok()?;
        saved.iter_mut().for_each(|it| it.1 += buffer);
        let save = |(span, copy): &(Range<u64>, u64)| {
            driver::copy(*copy, span.start, span.end - span.start, stream)
        };
        let is_saved = saved.iter().try_for_each(save).is_ok();
        let snapshot = Snapshot {
            buffer,
            saved,
            stream,
        };
        if is_saved && snapshot.restore(None).is_ok() {
            return Some(snapshot);
        }
        snapshot.free(idle);
        None
    }

    pub fn holds(&self, base: u64) -> bool {
        self.saved.iter().any(|it| it.0.start == base)
    }

    /// Queues the copies back, of the allocations that start at `bases`, or of all.
    pub fn restore(&self, bases: Option<&[u64]>) -> driver::Result<()> {
        (self.saved.iter())
            .filter(|it| bases.is_none_or(|bases| bases.contains(&it.0.start)))
            .try_for_each(|(span, copy)| {
                driver::copy(span.start, *copy, span.end - span.start, self.stream)
            })
    }

    /// The stream has nothing but copies left to do.
    pub fn free(self, idle: &Idle) {
        let _ = self.stream.synchronize(idle);
        driver::free(self.buffer, idle);
    }
}

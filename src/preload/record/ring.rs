//! The host's end of a ring that the GPU writes to.

use crate::sys::driver::{self, Current};
use memmap2::{Advice, MmapOptions, MmapRaw};
use scope_advice_core::shadow::layout::{SA_RING_HEADER_BYTES, SaRing};
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Release};

/// The memory is our own mapping, so it can still be read once the context has faulted or is gone.
pub struct Ring {
    memory: MmapRaw,
    /// In entries, and a power of two.
    capacity: u64,
    entry_words: u64,
}

impl Ring {
    /// With the device's end, for the current context. The ring must outlive that context.
    pub fn new(bytes: u64, entry_bytes: usize, current: &Current) -> io::Result<(Ring, SaRing)> {
        let capacity = 1u64 << (bytes / entry_bytes as u64).ilog2();
        let length = (SA_RING_HEADER_BYTES as usize + capacity as usize * entry_bytes)
            .next_multiple_of(1 << 16);
        let memory = MmapRaw::from(MmapOptions::new().len(length).populate().map_anon()?);
        // After a fork, copy-on-write could leave the GPU with the child's pages.
        let _ = memory.advise(Advice::DontFork);
        // SAFETY: the caller keeps the ring for as long as the context lives.
        let host_address = unsafe { driver::map_host(memory.as_mut_ptr(), length, current) }
            .map_err(io::Error::other)?;
        let ring = Ring {
            memory,
            capacity,
            entry_words: entry_bytes as u64 / 8,
        };
        let device_end = SaRing {
            host_address,
            capacity,
            head: 0,
            seen_tail: 0,
        };
        Ok((ring, device_end))
    }

    fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned and this long, and is only ever reached through atomics.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr().cast(), self.memory.len() / 8) }
    }

    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    pub fn entry(&self, position: u64) -> &[AtomicU64] {
        let first = u64::from(SA_RING_HEADER_BYTES) / 8
            + (position & (self.capacity - 1)) * self.entry_words;
        &self.words()[first as usize..][..self.entry_words as usize]
    }

    /// The GPU may overwrite all before this position.
    pub fn free_until(&self, position: u64) {
        self.words()[0].store(position, Release);
    }
}

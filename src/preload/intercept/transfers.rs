//! Copies, fills and stream memory operations, as pieces of work with the words that they touch.

use crate::journal::{Piece, Touched};
use crate::sys::arguments::{Count, In};
use crate::sys::call::Call;
use crate::sys::driver::{self, Copy2d, Copy3d, MemoryOperation};
use scope_advice_core::recording::Party;
use scope_advice_core::shadow::StrongWords;
use std::ops::Range;

/// For an end of a copy that is in the host's memory or in an array. A flag there is open to any other party anyway.
pub const ELSEWHERE: u64 = 0;

fn piece(party: Party, ranges: impl IntoIterator<Item = (Range<u64>, bool)>) -> Piece {
    let ranges = ranges.into_iter().filter(|it| it.0.start != ELSEWHERE);
    Piece::new(party, Touched::known(StrongWords::of_transfer(ranges)))
}

fn between([to, from]: [Range<u64>; 2]) -> Piece {
    piece(Party::Copy, [(to, true), (from, false)])
}

pub fn copy(to: u64, from: u64, bytes: usize) -> Piece {
    between([to, from].map(|start| driver::bytes(start, bytes)))
}

pub fn copy_2d(copy: Option<&Copy2d>) -> Piece {
    copy.map_or_else(unknown_copy, |it| between(it.ends()))
}

pub fn copy_3d(copy: Option<&Copy3d>) -> Piece {
    copy.map_or_else(unknown_copy, |it| between(it.ends()))
}

pub fn copies(call: &Call, [to, from, sizes]: [In<u64>; 3], count: Count) -> Piece {
    let sizes = sizes.read_by(call, count);
    let ends = [(&to, true), (&from, false)].map(|(starts, writes)| {
        let each = starts.read_by(call, count).iter().zip(sizes);
        each.map(move |(&start, &size)| (driver::bytes(start, size as usize), writes))
    });
    piece(Party::Copy, ends.into_iter().flatten())
}

pub fn unknown_copy() -> Piece {
    Piece::new(Party::Copy, Touched::unknown())
}

pub fn fill(bytes: Range<u64>) -> Piece {
    piece(Party::Fill, [(bytes, true)])
}

/// `element` is in bytes, and `width` in elements.
pub fn fill_rows(start: u64, pitch: usize, element: usize, width: usize, height: usize) -> Piece {
    let bytes = element.saturating_mul(width);
    fill(driver::rows(start, pitch, bytes, height))
}

pub fn fill_row(start: u64, element: usize, width: usize) -> Piece {
    fill_rows(start, 0, element, width, 1)
}

pub fn write_value(address: u64, bytes: usize) -> Piece {
    let bytes = driver::bytes(address, bytes);
    piece(Party::StreamMemoryOperation, [(bytes, true)])
}

pub fn wait_for_value(address: u64, bytes: usize) -> Piece {
    let bytes = driver::bytes(address, bytes);
    piece(Party::StreamMemoryOperation, [(bytes, false)])
}

pub fn memory_operations(all: &[MemoryOperation]) -> Piece {
    let ranges: Option<Vec<_>> = all.iter().map(MemoryOperation::access).collect();
    ranges.map_or_else(unknown_memory_operations, |it| {
        piece(Party::StreamMemoryOperation, it)
    })
}

pub fn unknown_memory_operations() -> Piece {
    Piece::new(Party::StreamMemoryOperation, Touched::unknown())
}

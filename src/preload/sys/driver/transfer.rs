//! The bytes that the driver's descriptions of copies and stream memory operations stand for.
//!
//! The structures are declared here with integers for their enumerations, as a program may leave any value there.

use cudarc::driver::sys;
use std::ops::Range;

/// `CUmemorytype`.
const HOST: u32 = 1;
const ARRAY: u32 = 3;

pub fn bytes(start: u64, count: usize) -> Range<u64> {
    start..start.saturating_add(count as u64)
}

/// With the bytes between the rows.
pub fn rows(start: u64, pitch: usize, width: usize, height: usize) -> Range<u64> {
    let before_last = height.checked_sub(1).map(|rows| rows.saturating_mul(pitch));
    bytes(start, before_last.map_or(0, |it| it.saturating_add(width)))
}

/// Where one end of a copy starts. No kernel accesses an array strongly, so that is nowhere.
fn start(kind: u32, host: u64, device: u64) -> Option<u64> {
    (kind != ARRAY).then_some(if kind == HOST { host } else { device })
}

#[repr(C)]
struct End2d {
    x: usize,
    y: usize,
    kind: u32,
    host: u64,
    device: u64,
    _array: usize,
    pitch: usize,
}

/// A `CUDA_MEMCPY2D`.
#[repr(C)]
pub struct Copy2d {
    from: End2d,
    to: End2d,
    width: usize,
    height: usize,
}

#[repr(C)]
#[derive(Default)]
struct End3d {
    x: usize,
    y: usize,
    z: usize,
    _level: usize,
    kind: u32,
    host: u64,
    device: u64,
    _array_and_context: [usize; 2],
    pitch: usize,
    height: usize,
}

/// A `CUDA_MEMCPY3D`, or a `CUDA_MEMCPY3D_PEER`.
#[repr(C)]
#[derive(Default)]
pub struct Copy3d {
    from: End3d,
    to: End3d,
    width: usize,
    height: usize,
    depth: usize,
}

/// A `CUstreamBatchMemOpParams`.
#[repr(C)]
pub struct MemoryOperation {
    operation: u32,
    address: u64,
    _rest: [u64; 4],
}

const _: () = {
    assert!(size_of::<Copy2d>() == size_of::<sys::CUDA_MEMCPY2D>());
    assert!(size_of::<Copy3d>() == size_of::<sys::CUDA_MEMCPY3D>());
    assert!(size_of::<Copy3d>() == size_of::<sys::CUDA_MEMCPY3D_PEER>());
    assert!(size_of::<MemoryOperation>() == size_of::<sys::CUstreamBatchMemOpParams>());
};

impl Copy2d {
    /// What it writes, and what it reads.
    pub fn ends(&self) -> [Range<u64>; 2] {
        [&self.to, &self.from].map(|it| {
            let offset = it.y.wrapping_mul(it.pitch).wrapping_add(it.x) as u64;
            let rows = |start: u64| {
                rows(
                    start.wrapping_add(offset),
                    it.pitch,
                    self.width,
                    self.height,
                )
            };
            start(it.kind, it.host, it.device).map_or(0..0, rows)
        })
    }
}

impl Copy3d {
    /// What it writes, and what it reads.
    pub fn ends(&self) -> [Range<u64>; 2] {
        [&self.to, &self.from].map(|it| {
            let first_row = it.z.wrapping_mul(it.height).wrapping_add(it.y);
            let offset = first_row.wrapping_mul(it.pitch).wrapping_add(it.x) as u64;
            let height = (self.depth.saturating_sub(1).saturating_mul(it.height))
                .saturating_add(self.height);
            let rows = |start: u64| rows(start.wrapping_add(offset), it.pitch, self.width, height);
            start(it.kind, it.host, it.device).map_or(0..0, rows)
        })
    }
}

impl MemoryOperation {
    /// Its bytes, and whether it writes them. `None` for a kind of a later CUDA.
    pub fn access(&self) -> Option<(Range<u64>, bool)> {
        use sys::CUstreamBatchMemOpType::*;
        let kinds = [
            (CU_STREAM_MEM_OP_WAIT_VALUE_32, 4, false),
            (CU_STREAM_MEM_OP_WRITE_VALUE_32, 4, true),
            (CU_STREAM_MEM_OP_WAIT_VALUE_64, 8, false),
            (CU_STREAM_MEM_OP_WRITE_VALUE_64, 8, true),
            (CU_STREAM_MEM_OP_BARRIER, 0, false),
            (CU_STREAM_MEM_OP_FLUSH_REMOTE_WRITES, 0, false),
        ];
        let (_, count, writes) = kinds.into_iter().find(|it| it.0 as u32 == self.operation)?;
        Some((bytes(self.address, count), writes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_box_runs_from_its_first_byte_to_its_last() {
        let to = End3d {
            x: 4,
            y: 1,
            z: 2,
            kind: 2,
            device: 0x1000,
            pitch: 64,
            height: 8,
            ..End3d::default()
        };
        let from = End3d {
            kind: ARRAY,
            device: 0x9000,
            ..End3d::default()
        };
        let copy = Copy3d {
            from,
            to,
            width: 16,
            height: 3,
            depth: 2,
        };
        let at = |x: u64, y: u64, z: u64| 0x1000 + x + 64 * (y + 8 * z);
        assert_eq!(copy.ends(), [at(4, 1, 2)..at(20, 3, 3), 0..0]);
    }
}

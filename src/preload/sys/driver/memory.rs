//! Device memory, and what the driver knows of an address.

use super::{Current, Idle, Result, Stream};
use cudarc::driver::sys::CUpointer_attribute::*;
use memmap2::{Advice, MmapMut};
use scope_advice_core::model::MemoryKind;
use std::ffi::c_void;
use std::sync::atomic::AtomicU64;

pub fn allocate(bytes: u64) -> Result<u64> {
    query!(cuMemAlloc_v2(bytes as usize) -> u64)
}

pub fn free(address: u64, _: &Idle) {
    let _ = cu!(cuMemFree_v2(address));
}

pub fn free_bytes() -> Result<u64> {
    let mut total = 0;
    query!(cuMemGetInfo_v2(&mut total) -> u64)
}

pub fn upload(address: u64, bytes: &[u8], stream: Stream, idle: &Idle) -> Result<()> {
    cu!(cuMemcpyHtoDAsync_v2(
        address,
        bytes.as_ptr().cast(),
        bytes.len(),
        stream.0 as _
    ))?;
    stream.synchronize(idle)
}

/// Between two places on the device.
pub fn copy(to: u64, from: u64, bytes: u64, stream: Stream) -> Result<()> {
    cu!(cuMemcpyDtoDAsync_v2(to, from, bytes as _, stream.0 as _))
}

/// A word of host memory that is never freed, and its address on the GPU.
pub fn host_word(current: &Current) -> Option<(&'static AtomicU64, u64)> {
    const BYTES: usize = 1 << 16;
    let memory = Box::leak(Box::new(MmapMut::map_anon(BYTES).ok()?));
    // After a fork, copy-on-write could leave the GPU with the child's page.
    let _ = memory.advise(Advice::DontFork);
    let start = memory.as_mut_ptr();
    // SAFETY: the memory stays mapped.
    let address = unsafe { map_host(start, BYTES, current) }.ok()?;
    // SAFETY: it is also aligned, and is used through nothing else.
    Some((unsafe { AtomicU64::from_ptr(start.cast()) }, address))
}

/// Lets the GPU reach host memory, and returns its address there.
///
/// # Safety
/// The memory must stay mapped for as long as the current context lives.
pub unsafe fn map_host(memory: *mut u8, bytes: usize, _: &Current) -> Result<u64> {
    const DEVICE_MAP: u32 = 2;
    let memory = memory.cast::<c_void>();
    cu!(cuMemHostRegister_v2(memory, bytes, DEVICE_MAP))?;
    query!(cuMemHostGetDevicePointer_v2(memory, 0) -> u64)
}

pub struct Pointer {
    pub kind: MemoryKind,
    pub device: u32,
    pub base: u64,
    pub bytes: u64,
}

/// `None` for an address that the driver does not know.
pub fn describe(address: u64) -> Option<Pointer> {
    const HOST: u64 = 1;
    const DEVICE: u64 = 2;
    let mut attributes = [
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
    ];
    let mut values = [0u64; 5];
    let mut pointers = values.each_mut().map(|it| (&raw mut *it).cast::<c_void>());
    cu!(cuPointerGetAttributes(
        5,
        attributes.as_mut_ptr(),
        pointers.as_mut_ptr(),
        address
    ))
    .ok()?;
    let [memory_type, managed, device, base, bytes] = values;
    let kind = match memory_type {
        _ if managed != 0 => MemoryKind::Managed,
        HOST => MemoryKind::Host,
        DEVICE => MemoryKind::Device,
        _ => return None,
    };
    Some(Pointer {
        kind,
        device: device as u32,
        base,
        bytes,
    })
}

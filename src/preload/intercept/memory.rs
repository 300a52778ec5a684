//! Follows the program's allocations, and what it shares of them.

use crate::record::regions::described;
use crate::state::{Program, collect_results};
use crate::sys::arguments::{Count, In, Out};
use crate::sys::call::Call;
use crate::sys::driver::{self, Context};
use scope_advice_core::model::{GapEffect, MemoryKind, Scope};
use scope_advice_core::shadow::{Backing, Region};

pub struct Allocator(&'static str, MemoryKind, Backing);

pub const DEVICE: Allocator = Allocator("cudaMalloc", MemoryKind::Device, Backing::Own);
pub const MANAGED: Allocator = Allocator("cudaMallocManaged", MemoryKind::Managed, Backing::Own);
pub const HOST: Allocator = Allocator("pinned host memory", MemoryKind::Host, Backing::Own);
pub const POOLED: Allocator = Allocator("cudaMallocAsync", MemoryKind::Device, Backing::Pool);
const MAPPED: Allocator = Allocator("cuMemMap", MemoryKind::Device, Backing::Mapping);

/// A `CUipcMemHandle`, which is passed by value.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct IpcHandle([u8; 64]);

/// A `CUmemAccessDesc`.
#[repr(C)]
pub struct Grant {
    location_type: u32,
    location: u32,
    flags: u32,
}

/// For a call that gives the address.
pub fn allocate(program: &Program, call: &Call, allocator: &Allocator, base: Out, bytes: usize) {
    if let Some(base) = base.after(call) {
        add(program, call, allocator, base, bytes);
    }
}

pub fn add(program: &Program, call: &Call, allocator: &Allocator, base: usize, bytes: usize) {
    if !call.forward() {
        return;
    }
    let &Allocator(made_by, kind, backing) = allocator;
    // A pool or a mapping can be of the host's memory, or another device's.
    let pointer = (backing != Backing::Own).then(|| driver::describe(base as u64));
    let current_device = || program.current_context().map_or(0, |it| it.device.ordinal);
    let (kind, device) = match pointer.flatten() {
        Some(pointer) => (pointer.kind, pointer.device),
        None => (kind, current_device()),
    };
    let mut all = program.journal.allocations.lock();
    let name = all.next_name(made_by);
    all.insert(Region {
        base: base as u64,
        bytes: bytes as u64,
        kind,
        device,
        backing,
        name,
    });
}

/// `memory` is a handle and an offset.
pub fn map(program: &Program, call: &Call, base: usize, bytes: usize, memory: (u64, u64)) {
    add(program, call, &MAPPED, base, bytes);
    let journal = program.journal;
    if call.forward() && journal.allocations.lock().is_alias(base as u64, memory) {
        let reason = "the same memory is mapped at two addresses";
        journal.add_gap_to_all(GapEffect::WorstCase(Scope::Sys), reason);
    }
}

/// It counts as free to the program, which gets it back when it asks for it.
pub fn held_by_us(program: &Program) -> usize {
    program
        .current_context()
        .map_or(0, |it| it.shadow.bytes() as usize)
}

pub fn free(program: &'static Program, call: &Call, base: usize, bytes: Option<usize>) {
    let base = base as u64;
    // Another thread may get the address as soon as the driver has it back.
    let freed = program.journal.allocations.lock().holding(base).cloned();
    if call.forward() {
        // Results that name the memory must be read while we know it.
        collect_results(program);
        let mut all = program.journal.allocations.lock();
        if bytes.is_some() || all.holding(base) == freed.as_ref() {
            all.remove(base..base.saturating_add(bytes.unwrap_or(1) as u64));
        }
    }
}

/// Launches that are still to end keep their own copy of what they were given.
pub fn free_later(program: &Program, base: usize) {
    program.journal.allocations.lock().take(base as u64);
}

/// For a call that gives the address of memory which another process or API has too.
pub fn import(program: &Program, call: &Call, base: Out) {
    if let Some(base) = base.after(call) {
        export(program, base);
    }
}

pub fn export(program: &Program, address: usize) {
    let (address, allocations) = (address as u64, &program.journal.allocations);
    if !allocations.lock().share(address, MemoryKind::Exported) {
        match described(address) {
            Some(region) => allocations.lock().insert(Region {
                kind: MemoryKind::Exported,
                name: "memory shared with another process or API".into(),
                ..region
            }),
            None => share_handles(program, MemoryKind::Exported),
        }
    }
}

pub fn grant(program: &Program, call: &Call, base: usize, grants: In<Grant>, count: Count) {
    const ON_DEVICE: u32 = 1;
    let grants = grants.read_by(call, count);
    if grants.is_empty() {
        return;
    }
    let is_foreign = |it: &Grant, device| {
        it.flags != 0 && (it.location_type, it.location) != (ON_DEVICE, device)
    };
    let kind = match driver::describe(base as u64) {
        None => MemoryKind::Unknown,
        Some(pointer) if grants.iter().any(|it| is_foreign(it, pointer.device)) => MemoryKind::Peer,
        Some(pointer) => pointer.kind,
    };
    // The range can span several mappings, and a handle can be mapped again elsewhere.
    if kind != MemoryKind::Device {
        share_handles(program, kind);
    }
}

pub fn share_handles(program: &Program, kind: MemoryKind) {
    program.journal.allocations.lock().share_handles(kind);
}

pub fn open_to_peers(program: &Program, peer: usize) {
    if let Ok(device) = Context(peer).device() {
        program.journal.allocations.lock().open_to_peers(device);
    }
}

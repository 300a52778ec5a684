//! Memory that the program was not seen to allocate.

use crate::sys::driver;
use crate::sys::objects::Mappings;
use parking_lot::Mutex;
use scope_advice_core::model::MemoryKind;
use scope_advice_core::shadow::layout::SA_PAGE_SHIFT;
use scope_advice_core::shadow::{Backing, Region};
use std::collections::BTreeMap;

/// As the driver describes it.
pub fn described(address: u64) -> Option<Region> {
    let driver::Pointer {
        kind,
        device,
        base,
        bytes,
    } = driver::describe(address)?;
    Some(Region {
        base,
        bytes,
        kind,
        device,
        backing: Backing::Variable,
        name: "module data".into(),
    })
}

/// For an address that the driver does not describe: the driver's own device memory, such as the word
/// behind `grid.sync()`, lies in address space that it reserves and that the CPU cannot touch.
pub fn of_driver(address: u64, device: u32) -> Option<Region> {
    static PAGES: Mutex<BTreeMap<u64, bool>> = Mutex::new(BTreeMap::new());
    let is_reserved = || {
        Mappings::read().and_then(|all| all.protection(address as usize)) == Some(libc::PROT_NONE)
    };
    let page = address >> SA_PAGE_SHIFT;
    (*PAGES.lock().entry(page).or_insert_with(is_reserved)).then(|| Region {
        base: page << SA_PAGE_SHIFT,
        bytes: 1 << SA_PAGE_SHIFT,
        kind: MemoryKind::Device,
        device,
        backing: Backing::Variable,
        name: "the driver's own memory".into(),
    })
}

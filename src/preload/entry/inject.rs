//! Loading through `CUDA_INJECTION64_PATH`. The driver then opens this library inside `cuInit`, when the
//! program already holds the driver's own entry points. So we replace those pointers in the loaded
//! objects' data, and the driver's symbol table for objects that are loaded later. No code is changed.

use super::list::HOOKS;
use super::session::Session;
use crate::sys::objects::{self, Mappings, Object};
use crate::sys::symbols::{in_driver, watch};
use crate::sys::threads::{inside, is_inside};
use scope_advice_core::code::image::Linkage;
use std::collections::HashMap;
use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const WORD: usize = size_of::<usize>();
/// Tables of entry points are small. Reading through a huge static array would only page it in.
const MOST_SCANNED_BYTES: usize = 1 << 30;

/// # Safety
/// `address` is an aligned word of a loaded object's data.
unsafe fn overwrite(maps: &Mappings, address: usize, value: usize) {
    let Some(protection) = maps.protection(address) else {
        return;
    };
    // SAFETY: the page is mapped, is writable for the store, and gets its protection back.
    unsafe {
        let page = (address & !(libc::sysconf(libc::_SC_PAGESIZE) as usize - 1)) as *mut c_void;
        if libc::mprotect(page, 1, protection | libc::PROT_WRITE) == 0 {
            AtomicUsize::from_ptr(address as *mut usize).store(value, Relaxed);
            libc::mprotect(page, 1, protection);
        }
    }
}

/// Where the driver's dynamic symbol table holds this function's address, as linked.
fn symbol_value(driver: &Object, function: usize, name: &CStr) -> Option<usize> {
    const DT_STRTAB: usize = 5;
    const DT_SYMTAB: usize = 6;
    // SAFETY: these are the loader's own tables, which stay mapped: the dynamic section ends with a zero
    // tag, and the symbols lie before their strings.
    unsafe {
        let entries = (0..).map(|index| *(driver.dynamic as *const [usize; 2]).add(index));
        let entries = entries.take_while(|entry| entry[0] != 0);
        let tables: HashMap<_, _> = entries.map(|[tag, at]| (tag, at)).collect();
        let (symbols, strings) = (*tables.get(&DT_SYMTAB)?, *tables.get(&DT_STRTAB)?);
        let count = strings.checked_sub(symbols)? / size_of::<libc::Elf64_Sym>();
        let symbols = std::slice::from_raw_parts(symbols as *const libc::Elf64_Sym, count);
        let symbol = symbols.iter().find(|symbol| {
            symbol.st_value as usize == function.wrapping_sub(driver.bias)
                && CStr::from_ptr((strings + symbol.st_name as usize) as *const _) == name
        })?;
        Some(&raw const symbol.st_value as usize)
    }
}

fn redirect() -> Option<()> {
    let maps = Mappings::read()?;
    let objects = objects::loaded();
    let driver = objects.iter().find(|it| it.holds(in_driver(c"cuInit")))?;
    let mut ours_for = HashMap::new();
    let mut symbols = Vec::new();
    for hook in HOOKS.0.iter().filter(|hook| hook.real() != 0) {
        let exported = in_driver(hook.symbol);
        ours_for.extend([HOOKS.entry_point_of(hook), exported].map(|real| (real, (hook.ours)())));
        symbols.extend(symbol_value(driver, exported, hook.symbol).map(|at| (at, (hook.ours)())));
    }
    let newest = crate::sys::driver::version();
    for name in HOOKS.unknown_symbols(driver, Linkage::Exported) {
        let exported = in_driver(&name);
        let [legacy, per_thread] =
            [false, true].map(|per_thread| HOOKS.entry_point(&name, newest, per_thread));
        let addresses = [exported, legacy, per_thread];
        for real in addresses.into_iter().filter(|&real| real != 0) {
            ours_for.entry(real).or_insert_with(|| watch(&name, real));
        }
        symbols.extend(symbol_value(driver, exported, &name).zip(ours_for.get(&exported).copied()));
    }
    ours_for.remove(&0);
    let span = *ours_for.keys().min()?..=*ours_for.keys().max()?;
    let others = objects
        .iter()
        .filter(|it| it.bias != driver.bias && !it.is_ours());
    for segment in others.flat_map(|it| &it.segments).filter(|it| it.writable) {
        let start = segment.range.start;
        let end = segment.range.end.min(start + MOST_SCANNED_BYTES);
        for address in (start.next_multiple_of(WORD)..end / WORD * WORD).step_by(WORD) {
            // SAFETY: the word is aligned and lies in a loaded data segment.
            let value = unsafe { (address as *const usize).read_volatile() };
            if span.contains(&value)
                && let Some(&ours) = ours_for.get(&value)
            {
                // SAFETY: as above.
                unsafe { overwrite(&maps, address, ours) };
            }
        }
    }
    for (address, ours) in symbols {
        // SAFETY: the word is a symbol's value. The loader adds the driver's bias back, wrapping round.
        unsafe { overwrite(&maps, address, ours.wrapping_sub(driver.bias)) };
    }
    Some(())
}

/// The driver calls this once it has opened the library.
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> c_int {
    // If the call to `cuInit` came through our hook, we are preloaded as well.
    if !is_inside() {
        let _ = inside(|| {
            if let (Some(session), None) = (Session::start(HOOKS), redirect()) {
                let reason = "the driver's entry points could not be redirected: use LD_PRELOAD";
                session.journal.fault(reason);
            }
        });
    }
    1
}

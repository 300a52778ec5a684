//! Asks the loader for symbols, past our own `dlsym`.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

unsafe extern "C" {
    fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> *mut c_void;
}

/// The one that `dlsym` had in libdl, and keeps in the C library from glibc 2.34 on. To try a later one first
/// would allocate where it fails, and an allocator that calls `dlsym` would come back here without end.
const VERSION: &CStr = match cfg!(target_arch = "x86_64") {
    true => c"GLIBC_2.2.5",
    false => c"GLIBC_2.17",
};

/// Runs before any constructor may have, so it neither allocates nor locks.
pub fn real_dlsym() -> usize {
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    if ADDRESS.load(Relaxed) == 0 {
        // SAFETY: both strings end in NUL.
        let address = unsafe { dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), VERSION.as_ptr()) };
        ADDRESS.store(address as usize, Relaxed);
    }
    ADDRESS.load(Relaxed)
}

pub fn symbol_in(handle: *mut c_void, name: &CStr) -> usize {
    // SAFETY: the address is the C library's `dlsym`, and the handle is one that it takes.
    unsafe { std::mem::transmute::<usize, Dlsym>(real_dlsym())(handle, name.as_ptr()) as usize }
}

/// The symbol in the driver that the program has loaded, or 0. This never loads the driver.
pub fn in_driver(name: &CStr) -> usize {
    static DRIVER: AtomicUsize = AtomicUsize::new(0);
    if DRIVER.load(Relaxed) == 0 {
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
        // SAFETY: the name ends in NUL, and with RTLD_NOLOAD no code runs. The handle is never closed.
        let handle = unsafe { libc::dlopen(c"libcuda.so.1".as_ptr(), flags) };
        DRIVER.store(handle as usize, Relaxed);
    }
    match DRIVER.load(Relaxed) {
        0 => 0,
        handle => symbol_in(handle as *mut c_void, name),
    }
}

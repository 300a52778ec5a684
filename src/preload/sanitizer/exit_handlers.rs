//! At exit the Sanitizer's library waits for all running kernels, and a program may leave one that never
//! ends. We need nothing of the library by then, so its exit handlers are not registered, and it ends as
//! by `_exit`. Everyone else's are passed on.

use crate::sys::next::Next;
use crate::sys::objects;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

static LIBRARY: OnceLock<PathBuf> = OnceLock::new();
/// Its addresses, once it has registered a handler.
static SPAN: OnceLock<Range<usize>> = OnceLock::new();

/// Before the library is loaded. One that is there already is another tool's.
pub fn leave_out_those_of(library: &Path) {
    if objects::loaded().iter().all(|it| it.path != library) {
        let _ = LIBRARY.set(library.into());
    }
}

fn is_in_library(address: usize) -> bool {
    let find = || {
        let library = LIBRARY.get()?;
        let object = objects::holding(address).filter(|object| object.path == *library)?;
        let span = object.segments.first()?.range.start..object.segments.last()?.range.end;
        Some(SPAN.get_or_init(|| span))
    };
    (SPAN.get().or_else(find)).is_some_and(|span| span.contains(&address))
}

/// `atexit` and the destructors of C++ come here. `owner` is an address in the object that asks.
#[unsafe(no_mangle)]
unsafe extern "C" fn __cxa_atexit(handler: usize, argument: *mut c_void, owner: usize) -> c_int {
    type Register = unsafe extern "C" fn(usize, *mut c_void, usize) -> c_int;
    static NEXT: Next = Next::new(c"__cxa_atexit");
    if is_in_library(owner) {
        return 0;
    }
    // SAFETY: every C library has this function, and the caller keeps its contract.
    unsafe { std::mem::transmute::<usize, Register>(NEXT.address())(handler, argument, owner) }
}

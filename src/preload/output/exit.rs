//! Finishes when the process ends, by `exit` or by `_exit`.

use crate::hooks;
use crate::session::Session;
use scope_advice_core::config::Format;
use std::ffi::{c_int, c_void};
use std::time::Duration;

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

const AT_EXIT: Duration = Duration::from_secs(600);
/// The thread may then hold a lock that the keeper needs, ours or the allocator's.
const IN_SIGNAL_HANDLER: Duration = Duration::from_secs(10);

/// Returns the status to end with.
fn finish(status: c_int, patience: Duration) -> c_int {
    // A child of `vfork` shares our memory, but not our threads.
    let Some(s) = Session::running().filter(|s| s.pid == std::process::id()) else {
        return status;
    };
    s.stop();
    let patience = if hooks::is_inside() {
        IN_SIGNAL_HANDLER
    } else {
        patience
    };
    if s.keeper.finish(patience) && status == 0 {
        1
    } else {
        status
    }
}

extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    if Session::running().is_some_and(|s| {
        s.config.reporting.format == Format::Classic || s.config.reporting.fail_on.is_some()
    }) {
        // SAFETY: `exit` would do the same next, but the report may follow on stdout, or end the process.
        unsafe { libc::fflush(std::ptr::null_mut()) };
    }
    let ours = finish(status, AT_EXIT);
    if ours != status {
        _exit(ours);
    }
}

/// Handlers run last to first, so ours comes after the program's, which may still launch kernels.
#[used]
#[unsafe(link_section = ".init_array")]
static REGISTER: extern "C" fn() = {
    extern "C" fn register() {
        // SAFETY: the library is never unloaded while it hooks the driver.
        unsafe { on_exit(at_exit, std::ptr::null_mut()) };
    }
    register
};

#[unsafe(no_mangle)]
pub extern "C" fn _exit(status: c_int) -> ! {
    let status = finish(status, IN_SIGNAL_HANDLER);
    loop {
        // SAFETY: this is all that the C library's `_exit` does.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}

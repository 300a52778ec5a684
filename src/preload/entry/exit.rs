//! Finishes when the process ends, by `exit` or by `_exit`.

use super::session::{self, Session};
use crate::output::{Delivery, IN_SIGNAL_HANDLER, unstarted};
use crate::sys::threads;
use scope_advice_core::config::Format;
use std::ffi::{c_int, c_void};
use std::time::Duration;

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

const AT_EXIT: Duration = Duration::from_secs(600);

/// As the command's.
const FAIL_ON_IS_MET: c_int = 1;
const NO_REPORT: c_int = 2;

/// Returns the status to end with. Only `--fail-on` changes it, and only after a success.
fn finish(status: c_int, timeout: Duration) -> c_int {
    let unless_failed = |ours| if status as u8 == 0 { ours } else { status };
    let Some(session) = Session::of_this_process() else {
        return match unstarted::must_fail() {
            true => unless_failed(NO_REPORT),
            false => status,
        };
    };
    session::stop();
    let delivery = session.writer.finish(match threads::is_inside() {
        true => IN_SIGNAL_HANDLER,
        false => timeout,
    });
    if delivery.is_none() {
        say_without_locks("scope-advice: the process ended before its report was made.\n");
    }
    let journal = session.journal;
    // The command judges all processes together.
    let decides = journal.config.reporting.fail_on.is_some() && !journal.destination.has_command();
    match delivery {
        Some(Delivery::FailOnIsMet) if decides => unless_failed(FAIL_ON_IS_MET),
        Some(Delivery::Failed) | None if decides => unless_failed(NO_REPORT),
        _ => status,
    }
}

fn say_without_locks(line: &str) {
    // SAFETY: the call reads that many bytes.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}

extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    let may_follow = |session: &Session| {
        let reporting = &session.journal.config.reporting;
        reporting.format == Format::Classic || reporting.fail_on.is_some()
    };
    if Session::running().is_some_and(may_follow) || unstarted::must_fail() {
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

#[unsafe(no_mangle)]
#[allow(non_snake_case)]
pub extern "C" fn _Exit(status: c_int) -> ! {
    _exit(status)
}

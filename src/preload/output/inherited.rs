//! What this process recorded before an `exec`, where no command is there to merge it.
//!
//! It crosses the `exec` in a file in memory that stays open, so nothing is left over if the next program
//! has no use for it.

use crate::journal::Journal;
use crate::sys::say;
use parking_lot::Mutex;
use scope_advice_core::model::{GapEffect, Outcome, Recording};
use scope_advice_core::recording;
use std::borrow::Cow;
use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

const NAME: &CStr = c"scope-advice-before-exec";
/// Above the numbers that programs and scripts choose for themselves.
const LOWEST_DESCRIPTOR: RawFd = 700;

static EARLIER: OnceLock<Recording> = OnceLock::new();
static PASSED_ON: Mutex<Option<OwnedFd>> = Mutex::new(None);

/// `own`, after all that the process recorded earlier.
pub(super) fn before(own: &Recording) -> Cow<'_, Recording> {
    let Some(earlier) = EARLIER.get() else {
        return Cow::Borrowed(own);
    };
    let parts = [("the run before exec", earlier), ("the run after it", own)];
    let merged = recording::merge(parts.map(|(name, part)| (name.into(), part.clone())));
    Cow::Owned(merged.noting_conflicts())
}

fn own(descriptor: RawFd) -> io::Result<OwnedFd> {
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: each caller has just made the descriptor, or has found it to be one that we left open.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}

pub(super) fn pass_on(recording: &Recording) {
    let write = || {
        // SAFETY: the name ends in NUL.
        let file = own(unsafe { libc::memfd_create(NAME.as_ptr(), libc::MFD_CLOEXEC) })?;
        let mut file = File::from(file);
        recording::encode(recording, &mut file)?;
        // SAFETY: the call takes no pointers. Its copy is not closed by `exec`.
        let copy =
            |lowest: RawFd| own(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD, lowest) });
        copy(LOWEST_DESCRIPTOR).or_else(|_| copy(3))
    };
    *PASSED_ON.lock() = write()
        .inspect_err(|cause| say(format_args!("the next report will lack this run: {cause}")))
        .ok();
}

pub(super) fn take_back() {
    PASSED_ON.lock().take();
}

pub(super) fn take(journal: &Journal) {
    match passed_to_us() {
        Some(Ok(earlier)) => drop(EARLIER.set(earlier)),
        Some(Err(error)) => journal.add_gap_to_all(
            GapEffect::Untypical,
            format!("what ran before an exec was lost: {error}"),
        ),
        None => drop(last_checkpoint(journal).map(|earlier| EARLIER.set(earlier))),
    }
}

fn passed_to_us() -> Option<Result<Recording, recording::Error>> {
    let wanted = format!("/memfd:{} (deleted)", NAME.to_string_lossy());
    let is_ours = |link: &Path| fs::read_link(link).is_ok_and(|file| file.as_os_str() == &*wanted);
    let mut open = fs::read_dir("/proc/self/fd").ok()?.flatten();
    let found = open.find(|entry| is_ours(&entry.path()))?;
    let _closed_after = own(found.file_name().to_str()?.parse().ok()?);
    Some(recording::read(&found.path()))
}

/// What an `exec` that we did not see has left in the user's file: the system call, or any under injection.
fn last_checkpoint(journal: &Journal) -> Option<Recording> {
    let file = journal.destination.one_file()?;
    let found = file.metadata().ok().filter(|found| found.is_file())?;
    // An earlier process may have had our number.
    if found.modified().ok()? < start_of_process()? {
        return None;
    }
    let earlier = recording::read(file).ok()?;
    let last = earlier.runs.last()?;
    (last.pid == journal.pid && last.outcome != Outcome::Complete).then_some(earlier)
}

/// Or a little earlier. An `exec` does not change it.
fn start_of_process() -> Option<SystemTime> {
    /// `starttime` in proc(5), counted from the field after the name.
    const START_TIME: usize = 19;
    const TICKS_A_SECOND: f64 = 100.0;
    const CLOCKS_DIFFER: Duration = Duration::from_millis(30);
    let number = |text: &str, field| text.split_whitespace().nth(field)?.parse::<f64>().ok();
    let status = fs::read("/proc/self/stat").ok()?;
    let status = String::from_utf8_lossy(&status);
    let ticks = number(status.rsplit_once(')')?.1, START_TIME)?;
    let uptime = number(&fs::read_to_string("/proc/uptime").ok()?, 0)?;
    let age = Duration::try_from_secs_f64(uptime - ticks / TICKS_A_SECOND).unwrap_or_default();
    SystemTime::now().checked_sub(age + CLOCKS_DIFFER)
}

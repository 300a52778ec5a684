//! Our own threads, and our code on the program's.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// The readers and the analysis recurse, and the program's default may be small.
const STACK_BYTES: usize = 64 << 20;

thread_local! {
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is running our code, whose driver calls pass straight through.
pub fn is_inside() -> bool {
    INSIDE.get()
}

/// Runs our own code on one of the program's threads.
pub fn inside<T>(work: impl FnOnce() -> T) -> std::thread::Result<T> {
    let was_inside = INSIDE.replace(true);
    let result = catch_unwind(AssertUnwindSafe(work));
    INSIDE.set(was_inside);
    result
}

/// Never used again in this process.
pub fn thread_number() -> u64 {
    static THREADS: AtomicU64 = AtomicU64::new(0);
    thread_local!(static NUMBER: u64 = THREADS.fetch_add(1, Relaxed));
    NUMBER.with(|number| *number)
}

/// Starts a thread that takes none of the program's signals, and whose driver calls pass through.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<JoinHandle<()>> {
    let builder = std::thread::Builder::new()
        .name("scope-advice".into())
        .stack_size(STACK_BYTES);
    // The new thread inherits the mask.
    with_signals_blocked(|| {
        builder.spawn(|| {
            INSIDE.set(true);
            work();
        })
    })
}

pub fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: all zeros is a valid set, and both sets are ours.
    let before = unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        before
    };
    let result = work();
    // SAFETY: the set is the one that this thread had.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut()) };
    result
}

/// Checks ever less often, and returns whether `done` held in time.
pub fn poll_until(deadline: Instant, mut done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !done() {
        if Instant::now() >= deadline {
            return false;
        }
        match start.elapsed() / 8 {
            short if short < Duration::from_micros(50) => std::thread::yield_now(),
            pause => std::thread::sleep(pause.min(Duration::from_millis(2))),
        }
    }
    true
}

//! Gives the shadow's memory back.
//!
//! A hooked call that runs out of memory gets all of it, and is made again. Other calls and other processes
//! cannot ask for it, so a large shadow is not kept while it is unused.

use super::contexts::ContextState;
use super::idle::Waiter;
use super::program::Program;
use crate::record::{Arenas, Blocker};
use crate::sys::call::Call;
use crate::sys::driver::{self, Idle, OUT_OF_MEMORY, Status};
use crate::sys::threads;
use parking_lot::{Mutex, MutexGuard};
use std::cell::Cell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// A smaller shadow is kept. A context's own memory is eight times this.
const LARGE_BYTES: u64 = 64 << 20;
/// The call would fail otherwise, so it waits far longer than a launch does.
const TIMEOUT: Duration = Duration::from_secs(30);
/// Behind work that may be waiting for the CPU, and so for this very call.
const SHORT_TIMEOUT: Duration = Duration::from_millis(500);
/// Making the shadow again takes a few milliseconds, so a loop that launches and waits mostly keeps it.
const FREE_RELEASES: u64 = 16;
const RELEASES_PER_SECOND: u64 = 4;
const UNUSED_FOR: Duration = Duration::from_millis(500);
const CHECK_EVERY: Duration = Duration::from_millis(100);

/// Calls that need the memory even from their own recording.
static STARVING: AtomicUsize = AtomicUsize::new(0);
/// The process that has the background thread. A forked child has none.
static WATCHED_PID: OnceLock<u32> = OnceLock::new();
/// Held while that thread is in the driver.
static RELEASING: Mutex<()> = Mutex::new(());
static IS_EXITING: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// What the allocation that has just failed asked for. 0 for any other call.
    static REFUSED_BYTES: Cell<u64> = const { Cell::new(0) };
}

/// Makes a call that allocates this much device memory.
pub fn forward_allocation(call: &Call, bytes: usize) {
    if call.status() == OUT_OF_MEMORY {
        REFUSED_BYTES.set(bytes as u64);
    }
}

pub(super) fn allows_growth() -> bool {
    STARVING.load(SeqCst) == 0
}

fn holding_over(program: &Program, bytes: u64) -> impl Iterator<Item = Arc<ContextState>> {
    (program.contexts.all().into_iter()).filter(move |context| context.shadow.bytes() > bytes)
}

/// Answers a call that has failed for want of memory again, with ours.
#[cold]
pub fn answer_again(program: &'static Program, answer: &dyn Fn() -> Status) -> Status {
    let with_our_memory =
        || matches!(threads::inside(|| give_all_back(program)), Ok(true)).then(answer);
    let mut status = with_our_memory();
    // A launch makes itself a new shadow, which is often smaller. If that is still too much, it gets none.
    if status == Some(OUT_OF_MEMORY) {
        STARVING.fetch_add(1, SeqCst);
        status = with_our_memory();
        STARVING.fetch_sub(1, SeqCst);
    }
    REFUSED_BYTES.set(0);
    status.unwrap_or(OUT_OF_MEMORY)
}

/// Returns whether there was any to give.
fn give_all_back(program: &'static Program) -> bool {
    let held: u64 = holding_over(program, 0).map(|it| it.shadow.bytes()).sum();
    // Programs ask for too much on purpose, to learn how much they can have.
    let is_hopeless =
        held > 0 && driver::free_bytes().is_ok_and(|free| REFUSED_BYTES.get() > free + held);
    let release = |context: &Arc<ContextState>| {
        let waiter = Waiter::new(program, context);
        let free = |idle: &Idle| {
            if let Some(mut recorder) = context.shadow.lock_recorder() {
                recorder.arenas.release(idle);
            }
        };
        if is_hopeless || context.never_fell_idle.load(Relaxed) {
            return waiter.if_idle(free).is_some();
        }
        let is_long_enough =
            |waited| waited > SHORT_TIMEOUT && waiter.worst_blocker() == Some(Blocker::OnHost);
        let idle = waiter.wait(TIMEOUT, is_long_enough);
        let released = idle.map(|idle| free(&idle)).is_some();
        context.never_fell_idle.store(!released, Relaxed);
        released
    };
    holding_over(program, 0).filter(release).count() > 0
}

/// Never waits. Returns how many shadows it freed.
fn release_large(program: &'static Program, is_due: impl Fn(&Arenas) -> bool) -> usize {
    let release = |context: &Arc<ContextState>| {
        let due = || {
            let recorder = MutexGuard::try_map(context.shadow.recorder.try_lock()?, Option::as_mut);
            (recorder.ok()).filter(|it| is_due(&it.arenas) && !context.shadow.is_leased())
        };
        let free = |idle: &Idle| due().map(|mut recorder| recorder.arenas.release(idle));
        let waiter = Waiter::new(program, context);
        due().is_some() && waiter.if_idle(free).flatten().is_some()
    };
    holding_over(program, LARGE_BYTES).filter(release).count()
}

/// The program has waited for the GPU.
pub fn after_wait(program: &'static Program) {
    static RELEASES: AtomicU64 = AtomicU64::new(0);
    for context in program.contexts.all() {
        context.stalled.store(false, Relaxed);
        context.never_fell_idle.store(false, Relaxed);
    }
    let allowed =
        || FREE_RELEASES + RELEASES_PER_SECOND * program.journal.started.elapsed().as_secs();
    // A graph would have to be instrumented again.
    let is_due = |it: &Arenas| !it.serves_graph && RELEASES.load(Relaxed) < allowed();
    RELEASES.fetch_add(release_large(program, is_due) as u64, Relaxed);
}

/// Starts the thread that frees unused shadows, once there is a large one.
pub(super) fn watch(program: &'static Program, context: &ContextState) {
    if context.shadow.bytes() <= LARGE_BYTES || WATCHED_PID.set(std::process::id()).is_err() {
        return;
    }
    // SAFETY: the library is never unloaded while it hooks the driver.
    unsafe { libc::atexit(stop_watching) };
    // Without the thread, the shadow still goes back after waits and on demand.
    let _ = program.journal.spawn(move || {
        loop {
            std::thread::sleep(CHECK_EVERY);
            let _releasing = RELEASING.lock();
            if IS_EXITING.load(SeqCst) {
                return;
            }
            release_large(program, |arenas| arenas.last_used.elapsed() > UNUSED_FOR);
        }
    });
}

/// It was registered after the handlers that take the driver down, so it runs before them.
extern "C" fn stop_watching() {
    if WATCHED_PID.get() == Some(&std::process::id()) {
        IS_EXITING.store(true, SeqCst);
        drop(RELEASING.try_lock_for(Duration::from_secs(1)));
    }
}

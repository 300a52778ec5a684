//! The thread that writes. The program's own threads may have small stacks, signal handlers and locks.

use super::save::{Delivery, End, Saver};
use crate::sys::threads::poll_until;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::thread::Thread;
use std::time::{Duration, Instant};

/// The thread may then hold a lock that the writer needs, ours or the allocator's.
pub const IN_SIGNAL_HANDLER: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_millis(250);
/// Counts alone are saved this seldom.
const COUNTS_EVERY: Duration = Duration::from_secs(5);
/// The program waits for checkpoints this long in all, and then for a hundredth of its time.
const FREE_WAIT: Duration = Duration::from_millis(50);

// The steps of an `exec`. The program's thread asks, and the writer answers.
const NO_EXEC: u8 = 0;
const EXEC_WANTED: u8 = 1;
const EXEC_MAY_GO: u8 = 2;
const EXEC_FAILED: u8 = 3;

pub struct Writer {
    saver: Saver,
    thread: OnceLock<Thread>,
    /// The recording's revision in the last checkpoint.
    saved: AtomicU64,
    waited_us: AtomicU64,
    must_finish: AtomicBool,
    delivery: OnceLock<Delivery>,
    exec: AtomicU8,
}

impl Writer {
    pub fn new(saver: Saver) -> Writer {
        let (thread, saved, waited_us, must_finish, delivery, exec) = Default::default();
        Writer {
            saver,
            thread,
            saved,
            waited_us,
            must_finish,
            delivery,
            exec,
        }
    }

    pub fn start(&'static self) -> std::io::Result<()> {
        let thread = self.saver.journal.spawn(|| self.run())?;
        self.thread.get_or_init(|| thread.thread().clone());
        Ok(())
    }

    fn run(&self) {
        let (saver, journal) = (&self.saver, self.saver.journal);
        let (mut launches, mut last, mut took) = (0, None::<Instant>, Duration::ZERO);
        let save = |end| saver.guarded("saving the recording", || saver.save_all(end));
        while !self.must_finish.load(SeqCst) {
            match self.exec.load(SeqCst) {
                NO_EXEC => {
                    saver.guarded("taking in results", || {
                        for context in saver.kernels.program.contexts.all() {
                            context.shadow.results.get().inspect(|it| _ = it.drain());
                        }
                    });
                    let revision = journal.builder.lock().revision();
                    let now_launched = journal.launches.load(SeqCst);
                    let counts_due = now_launched != launches
                        && last.is_none_or(|last| last.elapsed() > COUNTS_EVERY);
                    if revision != self.saved.load(SeqCst) || counts_due {
                        let start = Instant::now();
                        saver.guarded("saving a checkpoint", || saver.checkpoint());
                        (launches, last, took) = (now_launched, Some(start), start.elapsed());
                    }
                    self.saved.store(revision, SeqCst);
                    if journal.mode.tuner().is_some_and(|it| it.has_news()) {
                        let start = Instant::now();
                        saver.guarded("saving the times", || journal.write_times());
                        took = start.elapsed();
                    }
                }
                EXEC_WANTED => {
                    save(End::Exec);
                    let _ = (self.exec).compare_exchange(EXEC_WANTED, EXEC_MAY_GO, SeqCst, SeqCst);
                }
                EXEC_FAILED => {
                    saver.guarded("saving a checkpoint", || saver.resume());
                    let _ = (self.exec).compare_exchange(EXEC_FAILED, NO_EXEC, SeqCst, SeqCst);
                }
                _ => {}
            }
            std::thread::park_timeout(TICK.max(took * 10));
        }
        let _ = (self.delivery).set(save(End::Exit).unwrap_or(Delivery::Failed));
    }

    /// Wakes the writer, and waits for it. This takes no lock, so a signal handler may call it.
    fn wait_until(&self, timeout: Duration, is_done: impl FnMut() -> bool) {
        self.thread.get().inspect(|thread| thread.unpark());
        poll_until(Instant::now() + timeout, is_done);
    }

    /// The program has waited for the GPU, and may well die of what it finds. Saves what is new first.
    pub fn catch_up(&self) {
        let journal = self.saver.journal;
        let revision = journal.builder.lock().revision();
        let is_saved = || self.saved.load(SeqCst) >= revision;
        if is_saved() {
            return;
        }
        let waited = Duration::from_micros(self.waited_us.load(SeqCst));
        let Some(allowance) = (FREE_WAIT + journal.started.elapsed() / 100).checked_sub(waited)
        else {
            return;
        };
        let start = Instant::now();
        self.wait_until(allowance, is_saved);
        self.waited_us
            .fetch_add(start.elapsed().as_micros() as u64, SeqCst);
    }

    /// `None` if it took too long.
    pub fn finish(&self, timeout: Duration) -> Option<Delivery> {
        self.must_finish.store(true, SeqCst);
        self.wait_until(timeout, || self.delivery.get().is_some());
        self.delivery.get().copied()
    }

    /// No checkpoint follows until `resume`.
    pub fn save_before_exec(&self) {
        self.ask(EXEC_WANTED);
    }

    pub fn resume(&self) {
        self.ask(EXEC_FAILED);
    }

    fn ask(&self, step: u8) {
        self.exec.store(step, SeqCst);
        self.wait_until(IN_SIGNAL_HANDLER, || self.exec.load(SeqCst) != step);
    }
}

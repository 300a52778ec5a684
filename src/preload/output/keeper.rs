//! The thread that writes. The program's own threads may have small stacks, signal handlers and locks.

use super::{checkpoint, finish};
use crate::idle::poll_until;
use crate::session::Session;
use crate::{hooks, record, threads};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::Thread;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(250);
/// Counts alone are saved this seldom.
const COUNTS_EVERY: Duration = Duration::from_secs(5);
/// The program waits for checkpoints this long in all, and then for a hundredth of its time.
const FREE_WAIT: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Keeper {
    thread: OnceLock<Thread>,
    /// The ledger's revision in the last checkpoint.
    saved: AtomicU64,
    waited_us: AtomicU64,
    must_finish: AtomicBool,
    finished: AtomicBool,
    fails: AtomicBool,
}

impl Keeper {
    pub(super) fn start(&self, s: &'static Session) -> std::io::Result<()> {
        let thread = threads::spawn(move || s.keeper.run(s))?;
        self.thread.get_or_init(|| thread.thread().clone());
        Ok(())
    }

    fn run(&self, s: &Session) {
        let (mut launches, mut last, mut took) = (0, None::<Instant>, Duration::ZERO);
        while !self.must_finish.load(SeqCst) {
            let _ = hooks::inside(|| {
                record::collect(s);
                let (revision, now_launched) =
                    (s.ledger.lock().revision(), s.launches.load(SeqCst));
                let counts_due = now_launched != launches
                    && last.is_none_or(|last| last.elapsed() > COUNTS_EVERY);
                if s.verifier.is_none() && (revision != self.saved.load(SeqCst) || counts_due) {
                    let start = Instant::now();
                    checkpoint(s);
                    (launches, last, took) = (now_launched, Some(start), start.elapsed());
                }
                self.saved.store(revision, SeqCst);
            });
            std::thread::park_timeout(TICK.max(took * 10));
        }
        self.fails
            .store(hooks::inside(|| finish(s)).unwrap_or(false), SeqCst);
        self.finished.store(true, SeqCst);
    }

    /// The program has waited for the GPU, and may well die of what it finds. Saves what is new first.
    pub fn catch_up(&self, s: &Session) {
        let revision = s.ledger.lock().revision();
        let is_saved = || self.saved.load(SeqCst) >= revision;
        if is_saved() {
            return;
        }
        let waited = Duration::from_micros(self.waited_us.load(SeqCst));
        let Some(allowance) = (FREE_WAIT + s.started.elapsed() / 100).checked_sub(waited) else {
            return;
        };
        let start = Instant::now();
        self.thread.get().inspect(|thread| thread.unpark());
        poll_until(start + allowance, is_saved);
        self.waited_us
            .fetch_add(start.elapsed().as_micros() as u64, SeqCst);
    }

    /// Takes no lock, so a signal handler may call it. Returns whether the process should fail.
    pub(super) fn finish(&self, patience: Duration) -> bool {
        self.must_finish.store(true, SeqCst);
        self.thread.get().inspect(|thread| thread.unpark());
        poll_until(Instant::now() + patience, || self.finished.load(SeqCst));
        self.fails.load(SeqCst)
    }
}

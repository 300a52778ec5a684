//! The thread that reads a context's events, writes them out, folds each launch's into groups, and follows
//! its threads.

use super::pending::Pending;
use super::plan::Plan;
use super::ring::Ring;
use crate::journal::{Journal, Tracing};
use crate::sys::driver::Current;
use crate::sys::threads::poll_until;
use parking_lot::Mutex;
use scope_advice_core::config::Level;
use scope_advice_core::model::SiteId;
use scope_advice_core::shadow::RawGroup;
use scope_advice_core::shadow::layout::*;
use scope_advice_core::trace::{FencedWords, Fold, Threads, Touch, TracedKernel};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::time::{Duration, Instant};

const BATCH: usize = 4096;
const MOST_WORKERS: usize = 12;

pub struct Folded {
    pub ticket: u64,
    pub groups: Vec<RawGroup>,
    /// `None` if the launch was too large for its threads to be followed.
    pub kept_by_threads: Option<BTreeSet<SiteId>>,
    pub took_ns: u64,
}

pub struct Tracer {
    pub folded: Receiver<Folded>,
    /// The GPU may write to it after the thread has ended.
    _ring: Arc<Ring>,
}

enum Job {
    Add(Vec<Touch>),
    Finish(Arc<Plan>, Arc<FencedWords>, Sender<Found>),
}

/// The groups in some pages, and the fences that their words keep.
type Found = (Vec<RawGroup>, BTreeSet<SiteId>);

fn found_in(fold: Fold, plan: &Plan, fenced: &FencedWords) -> Found {
    let kept = fenced.kept(plan.kernel.roles(), &fold);
    let region = |address: u64| match plan.footprint.place_of(address) {
        Some(place) => place as u64,
        None => u64::from(SA_MAX_REGIONS) + (address >> SA_PAGE_SHIFT),
    };
    (fold.into_groups(plan.cluster_shape != 0, region), kept)
}

/// Each worker has its own pages. With no workers, the reading thread folds.
#[derive(Default)]
struct Folders {
    own: Fold,
    workers: Vec<(SyncSender<Job>, Vec<Touch>)>,
}

impl Folders {
    fn with_workers(journal: &'static Journal, count: usize) -> Folders {
        let start = |_| {
            let (jobs, inbox) = mpsc::sync_channel(8);
            let work = move || {
                let mut fold = Fold::default();
                for job in inbox {
                    match job {
                        Job::Add(touches) => touches.into_iter().for_each(|touch| fold.add(touch)),
                        Job::Finish(plan, fenced, reply) => {
                            drop(reply.send(found_in(std::mem::take(&mut fold), &plan, &fenced)))
                        }
                    }
                }
            };
            journal.spawn(work).ok().map(|_| (jobs, Vec::new()))
        };
        Folders {
            own: Fold::default(),
            workers: (0..count).filter_map(start).collect(),
        }
    }

    fn add(&mut self, touch: Touch) -> Option<()> {
        let count = self.workers.len() as u64;
        if count == 0 {
            self.own.add(touch);
            return Some(());
        }
        for (page, piece) in touch.by_page() {
            let (jobs, batch) = &mut self.workers[(page % count) as usize];
            batch.push(piece);
            if batch.len() == BATCH {
                let full = std::mem::replace(batch, Vec::with_capacity(BATCH));
                jobs.send(Job::Add(full)).ok()?;
            }
        }
        Some(())
    }

    /// `None` if a worker has failed.
    fn finish(&mut self, plan: &Arc<Plan>, fenced: FencedWords) -> Option<Found> {
        let fenced = Arc::new(fenced);
        let (reply, replies) = mpsc::channel();
        for (jobs, batch) in &mut self.workers {
            jobs.send(Job::Add(std::mem::take(batch))).ok()?;
            jobs.send(Job::Finish(plan.clone(), fenced.clone(), reply.clone()))
                .ok()?;
        }
        drop(reply);
        let (mut groups, mut kept) = found_in(std::mem::take(&mut self.own), plan, &fenced);
        for _ in &self.workers {
            let (more_groups, more_kept) = replies.recv().ok()?;
            groups.extend(more_groups);
            kept.extend(more_kept);
        }
        Some((groups, kept))
    }
}

struct Events {
    ring: Arc<Ring>,
    position: u64,
}

impl Events {
    fn is_ready(&self, offset: usize) -> bool {
        let position = self.position + offset as u64;
        self.ring.entry(position)[0].load(Acquire) as u32 == (position + 1) as u32
    }

    fn take_batch(&mut self, batch: &mut Vec<SaEvent>) {
        batch.clear();
        while batch.len() < BATCH && self.is_ready(batch.len()) {
            let entry = self.ring.entry(self.position + batch.len() as u64);
            let words: [u64; size_of::<SaEvent>() / 8] =
                std::array::from_fn(|index| entry[index].load(Relaxed));
            // SAFETY: an event is integers only.
            batch.push(unsafe { std::mem::transmute::<[u64; 8], SaEvent>(words) });
        }
        self.position += batch.len() as u64;
        self.ring.free_until(self.position);
    }
}

/// However the thread ends, no kernel is left waiting for room.
impl Drop for Events {
    fn drop(&mut self) {
        self.ring.free_until(u64::MAX / 2);
    }
}

fn read(
    tracing: &Tracing,
    pending: &Mutex<Pending>,
    mut events: Events,
    mut folders: Folders,
    results: Sender<Folded>,
) -> Option<()> {
    let (mut batch, mut plan, mut took) = (Vec::new(), None::<Arc<Plan>>, Duration::ZERO);
    let mut threads = Threads::default();
    while !pending.lock().is_closed {
        poll_until(Instant::now() + Duration::from_secs(1), || {
            events.is_ready(0)
        });
        events.take_batch(&mut batch);
        let mut start = Instant::now();
        for launch in batch.chunk_by(|_, next| u32::from(next.kind) != SA_EVENT_BEGIN) {
            if u32::from(launch[0].kind) == SA_EVENT_BEGIN {
                let found = pending.lock().find(launch[0].address);
                plan = found.map(|(_, it)| it.plan);
                (took, threads) = Default::default();
            }
            let Some(plan) = &plan else { continue };
            let kernel = &plan.kernel;
            let names = || TracedKernel::new(&kernel.name, &kernel.graph);
            (tracing.files).write(|| kernel.learned.names.get_or_init(names), launch);
            let touches = launch.iter().filter_map(Touch::of);
            for touch in touches.filter(|it| it.class < kernel.graph.class_count) {
                folders.add(touch)?;
            }
            threads.follow(kernel.roles(), launch);
            if launch.iter().all(|it| u32::from(it.kind) != SA_EVENT_END) {
                took += std::mem::replace(&mut start, Instant::now()).elapsed();
                continue;
            }
            let fenced = std::mem::take(&mut threads).into_fenced_words();
            let is_followed = fenced.is_some();
            let (groups, kept) = folders.finish(plan, fenced.unwrap_or_default())?;
            took += std::mem::replace(&mut start, Instant::now()).elapsed();
            let folded = Folded {
                ticket: plan.ticket,
                groups,
                kept_by_threads: is_followed.then_some(kept),
                took_ns: took.as_nanos() as u64,
            };
            results.send(folded).ok()?;
        }
    }
    Some(())
}

/// With the device's end of the ring.
pub fn start(
    journal: &'static Journal,
    tracing: &'static Tracing,
    pending: Arc<Mutex<Pending>>,
    current: &Current,
) -> std::io::Result<(Tracer, SaRing)> {
    let (ring, device_end) = Ring::new(tracing.buffer_bytes, size_of::<SaEvent>(), current)?;
    journal.run.lock().costs.trace_bytes += ring.capacity() * size_of::<SaEvent>() as u64;
    let ring = Arc::new(ring);
    let _ring = ring.clone();
    let spare_cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() - 1);
    let workers = match tracing.level {
        Level::Naive => 0,
        _ => spare_cores.min(MOST_WORKERS),
    };
    let (results, folded) = mpsc::channel();
    let work = move || {
        let events = Events { ring, position: 0 };
        let folders = Folders::with_workers(journal, workers);
        read(tracing, &pending, events, folders, results);
    };
    journal.spawn(work)?;
    Ok((Tracer { folded, _ring }, device_end))
}

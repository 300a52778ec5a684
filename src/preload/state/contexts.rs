//! What we keep for each of the program's contexts.

use super::stopwatch::Stopwatch;
use crate::journal::Unrecorded;
use crate::journal::clock::Moment;
use crate::record::{Recorder, ResultQueue};
use crate::sanitizer::Patches;
use crate::sys::driver::{CompileError, Compiled, Context};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard, RwLock};
use scope_advice_core::model::Device;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub struct ContextState {
    pub handle: Context,
    /// A handle can come back after a reset, but this cannot. Old drivers give 0.
    pub driver_id: u64,
    /// Never used again in this process.
    pub key: u64,
    pub device: Device,
    pub shadow: Shadow,
    pub patches: Patches,
    pub stopwatch: Stopwatch,
    /// A wait for its work ran out, and the program has not waited for the GPU since.
    pub(super) stalled: AtomicBool,
    /// The same, of the longer wait to give memory back.
    pub(super) never_fell_idle: AtomicBool,
}

/// A context's recorder, with what can be read of it while a launch holds it.
#[derive(Default)]
pub struct Shadow {
    pub(super) kernels: OnceLock<Result<Compiled, CompileError>>,
    pub(super) recorder: Mutex<Option<Recorder>>,
    pub(super) turn: Mutex<Moment>,
    pub results: OnceLock<Arc<ResultQueue>>,
    /// Why there is no recorder, if one could not be made.
    pub(super) failure: OnceLock<Unrecorded>,
    pub(super) bytes: Arc<AtomicU64>,
    leases: Arc<()>,
}

impl Shadow {
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    /// It waits without a limit, unlike [`super::Waiter::recorder`].
    pub fn lock_recorder(&self) -> Option<MappedMutexGuard<'_, Recorder>> {
        MutexGuard::try_map(self.recorder.lock(), Option::as_mut).ok()
    }

    /// No more results will come.
    pub fn close(&self) {
        self.results.get().inspect(|results| results.close());
    }

    pub(super) fn has_unswept(&self) -> bool {
        self.results.get().is_some_and(|it| it.unswept() > 0)
    }

    /// While it lives, the arena is not freed for being unused.
    pub fn lease(&self) -> Arc<()> {
        self.leases.clone()
    }

    pub(super) fn is_leased(&self) -> bool {
        Arc::strong_count(&self.leases) > 1
    }
}

#[derive(Default)]
pub struct Contexts {
    live: RwLock<Vec<Arc<ContextState>>>,
    made: AtomicU64,
    /// Some context has only part of its GPU.
    pub has_partitions: AtomicBool,
}

impl Contexts {
    pub fn all(&self) -> Vec<Arc<ContextState>> {
        self.live.read().clone()
    }

    /// False once the context with this key is gone.
    pub fn has(&self, key: u64) -> bool {
        self.live.read().iter().any(|it| it.key == key)
    }

    pub fn known(&self, handle: Context) -> Option<Arc<ContextState>> {
        let live = self.live.read();
        live.iter().find(|it| it.handle == handle).cloned()
    }

    #[inline]
    pub fn is_current(&self, context: &ContextState) -> bool {
        // Whether green contexts have ids of their own is not documented.
        let id_tells = context.driver_id != 0 && !self.has_partitions.load(Relaxed);
        Context::CURRENT.id().ok() == Some(context.driver_id)
            && (id_tells || Context::current() == Some(context.handle))
    }

    pub(super) fn add(&self, handle: Context, driver_id: u64, device: Device) -> Arc<ContextState> {
        let mut live = self.live.write();
        if let Some(known) = live.iter().find(|it| it.handle == handle) {
            return known.clone();
        }
        let (shadow, patches, stopwatch, stalled, never_fell_idle) = Default::default();
        let context = Arc::new(ContextState {
            handle,
            driver_id,
            key: self.made.fetch_add(1, Relaxed) + 1,
            device,
            shadow,
            patches,
            stopwatch,
            stalled,
            never_fell_idle,
        });
        live.push(context.clone());
        context
    }

    pub(super) fn remove(&self, key: u64) {
        self.live.write().retain(|it| it.key != key);
    }
}

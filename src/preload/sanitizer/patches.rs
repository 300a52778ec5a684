//! Which of a context's modules are patched. Patches slow every kernel of a module, so they are lifted
//! as soon as one of them is launched unrecorded.

use super::library::{Callbacks, Error, Library};
use crate::sys::driver::{Context, Idle, Module};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const SLOW: Duration = Duration::from_secs(1);

#[derive(Default)]
struct State {
    loaded: bool,
    patched: FxHashSet<Module>,
    /// A graph holds its kernels' code as it was, so that code must not change.
    pinned: FxHashSet<Module>,
    /// Once one kernel has needed the callback for calls, the module's patches always include it.
    with_calls: FxHashSet<Module>,
    slow: FxHashSet<Module>,
}

impl State {
    fn can_lift(&self, module: Module) -> bool {
        self.patched.contains(&module) && !self.pinned.contains(&module)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum PatchError {
    #[error("a graph uses its module, whose machine code therefore cannot be patched")]
    Pinned,
    #[error(transparent)]
    Sanitizer(#[from] Error),
}

#[derive(Default)]
pub struct Patches {
    state: Mutex<State>,
    ever_used: AtomicBool,
}

impl Patches {
    pub fn has(&self, module: Module) -> bool {
        self.state.lock().patched.contains(&module)
    }

    pub fn is_slow_to_patch(&self, module: Module) -> bool {
        self.state.lock().slow.contains(&module)
    }

    pub fn were_ever_used(&self) -> bool {
        self.ever_used.load(Relaxed)
    }

    pub fn apply(
        &self,
        library: &Library,
        (context, arch): (Context, u32),
        module: Module,
        mut callbacks: Callbacks,
        idle: &Idle,
    ) -> Result<(), PatchError> {
        let mut state = self.state.lock();
        let has_calls = state.with_calls.contains(&module);
        if state.patched.contains(&module) && (has_calls || !callbacks.calls) {
            return Ok(());
        }
        if state.pinned.contains(&module) {
            return Err(PatchError::Pinned);
        }
        if !state.loaded {
            library.add_patches(context, arch, idle)?;
            state.loaded = true;
        }
        if state.patched.contains(&module) {
            library.unpatch(module, idle)?;
            state.patched.remove(&module);
        }
        callbacks.calls |= has_calls;
        let start = Instant::now();
        library.patch(module, callbacks, idle)?;
        state
            .slow
            .extend((start.elapsed() > SLOW).then_some(module));
        state.with_calls.extend(callbacks.calls.then_some(module));
        state.patched.insert(module);
        self.ever_used.store(true, Relaxed);
        Ok(())
    }

    pub fn can_lift(&self, module: Module) -> bool {
        self.state.lock().can_lift(module)
    }

    /// False if there is surely nothing to lift from this module. It waits for no lock.
    pub fn may_slow(&self, module: Option<Module>) -> bool {
        let is_clear =
            |module| (self.state.try_lock()).is_some_and(|state| !state.can_lift(module));
        self.were_ever_used() && !module.is_some_and(is_clear)
    }

    pub fn lift(&self, library: &Library, module: Module, idle: &Idle) {
        let mut state = self.state.lock();
        if state.can_lift(module) && library.unpatch(module, idle).is_ok() {
            state.patched.remove(&module);
        }
    }

    pub fn is_pinned(&self, module: Module) -> bool {
        self.state.lock().pinned.contains(&module)
    }

    pub fn pin(&self, module: Module) {
        self.state.lock().pinned.insert(module);
    }

    pub fn forget(&self, module: Module) {
        let mut state = self.state.lock();
        state.patched.remove(&module);
        state.pinned.remove(&module);
        state.with_calls.remove(&module);
        state.slow.remove(&module);
    }
}

//! Which of a context's modules are patched. Patches slow every kernel of a module, so they are lifted
//! as soon as one of them is launched unrecorded.

use super::library::{Callbacks, Error, Library};
use crate::sys::driver::{Context, Idle, Module};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const SLOW: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default)]
pub struct ModuleState {
    pub is_patched: bool,
    /// A graph holds its kernels' code as it was, so that code must not change.
    pub is_pinned: bool,
    pub is_slow_to_patch: bool,
    /// Once one kernel has needed the callback for calls, the module's patches always include it.
    has_calls: bool,
}

impl ModuleState {
    pub fn can_lift(self) -> bool {
        self.is_patched && !self.is_pinned
    }
}

#[derive(Default)]
struct State {
    loaded: bool,
    modules: FxHashMap<Module, ModuleState>,
}

impl State {
    fn of(&self, module: Module) -> ModuleState {
        self.modules.get(&module).copied().unwrap_or_default()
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
    pub fn of(&self, module: Module) -> ModuleState {
        self.state.lock().of(module)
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
        let State { loaded, modules } = &mut *self.state.lock();
        let own = modules.entry(module).or_default();
        if own.is_patched && (own.has_calls || !callbacks.calls) {
            return Ok(());
        }
        if own.is_pinned {
            return Err(PatchError::Pinned);
        }
        if !*loaded {
            library.add_patches(context, arch, idle)?;
            *loaded = true;
        }
        if own.is_patched {
            library.unpatch(module, idle)?;
            own.is_patched = false;
        }
        callbacks.calls |= own.has_calls;
        let start = Instant::now();
        library.patch(module, callbacks, idle)?;
        own.is_slow_to_patch |= start.elapsed() > SLOW;
        own.is_patched = true;
        own.has_calls = callbacks.calls;
        self.ever_used.store(true, Relaxed);
        Ok(())
    }

    /// False if there is surely nothing to lift from this module. It waits for no lock.
    pub fn may_slow(&self, module: Option<Module>) -> bool {
        let is_clear = |module| (self.state.try_lock()).is_some_and(|it| !it.of(module).can_lift());
        self.were_ever_used() && !module.is_some_and(is_clear)
    }

    pub fn lift(&self, library: &Library, module: Module, idle: &Idle) {
        if let Some(own) = self.state.lock().modules.get_mut(&module)
            && own.can_lift()
        {
            own.is_patched = library.unpatch(module, idle).is_err();
        }
    }

    pub fn pin(&self, module: Module) {
        let modules = &mut self.state.lock().modules;
        modules.entry(module).or_default().is_pinned = true;
    }

    pub fn forget(&self, module: Module) {
        self.state.lock().modules.remove(&module);
    }
}

//! The kernels that the program has launched, by their contexts and handles.

use super::dependents::{Dependents, Signature};
use super::kernel::{LoadedKernel, Method, SyncKernel};
use super::reader::{KernelReader, name_of};
use crate::state::modules::{Origin, Original};
use crate::state::{ContextState, Program};
use crate::sys::driver::Function;
use parking_lot::RwLock;
use rustc_hash::FxHashMap;
use scope_advice_core::code::traits::Traits;
use scope_advice_core::config::RecorderKind;
use std::sync::Arc;

type ByHandle = FxHashMap<usize, Arc<LoadedKernel>>;

pub struct Kernels {
    pub program: &'static Program,
    pub reader: KernelReader,
    pub dependents: Dependents,
    by_context: RwLock<FxHashMap<u64, ByHandle>>,
}

impl Kernels {
    pub fn new(program: &'static Program) -> Kernels {
        Kernels {
            program,
            reader: KernelReader::new(program),
            dependents: Dependents::default(),
            by_context: RwLock::default(),
        }
    }

    /// Does all work that was put off.
    pub fn finish(&self) {
        self.dependents.jobs.finish(self.program.journal);
        self.reader.finish();
    }

    pub fn known(&self, context: &ContextState, handle: usize) -> Option<Arc<LoadedKernel>> {
        self.by_context
            .read()
            .get(&context.key)?
            .get(&handle)
            .filter(|it| !it.is_postponed || !self.program.journal.selection.is_in_range())
            .cloned()
    }

    /// The kernel that `handle` launches in this context. The first call in the profiler's range reads its code.
    pub fn get(&'static self, context: &ContextState, handle: usize) -> Arc<LoadedKernel> {
        let is_postponed = !self.program.journal.selection.is_in_range();
        (self.known(context, handle)).unwrap_or_else(|| self.add(context, handle, is_postponed))
    }

    /// A graph may be launched in the range, whenever it was made.
    pub fn get_for_graph(
        &'static self,
        context: &ContextState,
        handle: usize,
    ) -> Arc<LoadedKernel> {
        let known = self.known(context, handle).filter(|it| !it.is_postponed);
        known.unwrap_or_else(|| self.add(context, handle, false))
    }

    fn new_kernel(
        &self,
        context: &ContextState,
        handle: usize,
        origin: &Origin,
        sync: Option<SyncKernel>,
        traits: Traits,
        is_postponed: bool,
    ) -> Arc<LoadedKernel> {
        Arc::new(LoadedKernel {
            original: Original::new(context.handle, Function(handle), origin),
            sync: sync.map(Arc::new),
            name: name_of(origin).into(),
            traits,
            signature: match is_postponed {
                true => None,
                false => Signature::new(self.program, origin, context.device.arch),
            },
            is_postponed,
        })
    }

    fn add(
        &'static self,
        context: &ContextState,
        handle: usize,
        is_postponed: bool,
    ) -> Arc<LoadedKernel> {
        let (_current, arch) = (context.handle.enter(), context.device.arch);
        let origin = self.program.modules.origin(handle, arch);
        let traits = self.reader.traits(&origin, arch);
        let sync = match is_postponed {
            true => None,
            false => self.reader.read(&origin, arch, traits),
        };
        let kernel = self.new_kernel(context, handle, &origin, sync, traits, is_postponed);
        if is_postponed {
            self.program
                .journal
                .selection
                .note_launch_outside(&kernel.name);
        }
        let mut by_context = self.by_context.write();
        by_context.retain(|&key, _| self.program.contexts.has(key));
        let by_handle = by_context.entry(context.key).or_default();
        let known = by_handle.entry(handle).or_insert_with(|| kernel.clone());
        if known.is_postponed {
            *known = kernel;
        }
        known.clone()
    }

    /// If the driver has refused a kernel's instrumented PTX, reads its machine code, by which it is
    /// recorded from now on.
    pub fn fall_back_on_sass(
        &'static self,
        context: &ContextState,
        handle: usize,
        kernel: &SyncKernel,
    ) -> Option<Arc<LoadedKernel>> {
        let (Method::Ptx(ptx), journal) = (&kernel.method, self.program.journal) else {
            return None;
        };
        if journal.config.recording.recorder != RecorderKind::Auto || !ptx.take_refusal() {
            return None;
        }
        let (arch, traits) = (context.device.arch, kernel.info.traits);
        let origin = self.program.modules.origin(handle, arch);
        let sass = self.reader.read_as_sass(&origin, arch, traits)?;
        journal
            .builder
            .lock()
            .supersede(kernel.info.id, sass.info.id);
        let loaded = self.new_kernel(context, handle, &origin, Some(sass), traits, false);
        let mut by_context = self.by_context.write();
        (by_context.entry(context.key).or_default()).insert(handle, loaded.clone());
        Some(loaded)
    }

    /// A module or a library is about to be unloaded. It is forgotten first, since another thread may get
    /// the same handles as soon as they are free.
    pub fn unload(&self, owner: usize) {
        let modules = &self.program.modules;
        if let Some(Ok(image)) = modules.get(owner).map(|origin| origin.image) {
            self.reader.copies.note_unload(image);
        }
        modules.remove(owner);
        for context in self.program.contexts.all() {
            // A kernel whose module we did not see loaded may be part of this one too.
            let take_gone = |by_handle: &mut ByHandle| {
                Vec::from_iter(by_handle.extract_if(|_, it| !modules.knows(it.original.owner)))
            };
            let gone = self.by_context.write().get_mut(&context.key).map(take_gone);
            for (_, kernel) in gone.unwrap_or_default() {
                if let Some(module) = kernel.original.known_module() {
                    context.patches.forget(module);
                }
                // Our modules for it go when the context is next idle.
                let ours = match kernel.sync.as_ref().map(|it| &it.method) {
                    Some(Method::Ptx(ptx)) => ptx.take_modules(),
                    Some(Method::Sass(sass)) => sass.take_modules(),
                    _ => continue,
                };
                ours.iter().for_each(|it| context.patches.forget(it.module));
                if let Some(mut recorder) = context.shadow.lock_recorder() {
                    recorder.retired.extend(ours);
                }
            }
        }
        self.program.streams.end_runs();
    }
}

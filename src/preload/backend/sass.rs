//! A kernel that is recorded through its machine code: its patched code, and its share of launches.

use crate::journal::Unrecorded;
use crate::record::{KernelInfo, machine_code};
use crate::sanitizer::{Callbacks, PatchError};
use crate::state::modules::Original;
use crate::state::{Waiter, make_ready};
use crate::sys::driver::{self, Compiled, Function, Idle, Loaded, Module, Plain, Stream};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use scope_advice_core::code::{image::Cubin, sass, sass::Numbering};
use scope_advice_core::model::{ClassId, Kernel, SiteId};
use scope_advice_core::shadow::layout::SaInstruction;
use scope_advice_core::shadow::{Grid, InstructionTable};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

/// A program with endless shapes would otherwise never get its speed back.
const MOST_SHAPES: usize = 64;

pub struct Patched {
    /// Our own load of the kernel, if the program's is not patched.
    pub copy: Option<Function>,
    pub counters: Arc<[SiteId]>,
    /// The code's address and length, and the address of its table.
    pub machine_code: (u64, u64, u64),
    pub generic_classes: Vec<ClassId>,
    pub unseen: BTreeSet<ClassId>,
    pub static_shared_bytes: u32,
}

#[derive(Default)]
struct State {
    /// By grid and shared bytes.
    recorded: FxHashMap<(Grid, u32), u64>,
    in_place: Option<Arc<Patched>>,
    /// By the part of the arena that each feeds.
    copies: FxHashMap<usize, Result<(Loaded, Arc<Patched>), Unrecorded>>,
    /// By where the functions of one load are.
    tables: FxHashMap<Vec<u64>, u64>,
    failure: Option<Unrecorded>,
}

pub struct SassKernel {
    table: Arc<InstructionTable>,
    state: Mutex<State>,
}

impl SassKernel {
    pub fn new(kernel: &Kernel, numbering: Option<&Numbering>) -> SassKernel {
        let table = match numbering {
            Some(numbering) => numbering.table.clone(),
            None => InstructionTable::new(kernel, &sass::counted_sites(&kernel.graph)).into(),
        };
        let state = Mutex::default();
        SassKernel { table, state }
    }

    /// Its own module is about to be unloaded.
    pub fn take_modules(&self) -> Vec<Loaded> {
        let copies = std::mem::take(&mut self.state.lock().copies).into_values();
        copies.filter_map(|it| Some(it.ok()?.0)).collect()
    }

    /// Patches its code, unless enough launches of this shape are recorded. `part` is given for a graph's node.
    ///
    /// A graph that was made before a patch faults while that is in place. So where a graph has the module, the
    /// patches go into a copy.
    pub fn patch(
        &self,
        waiter: &Waiter,
        original: &Original,
        kernel: &KernelInfo,
        shape: (Grid, u32),
        part: Option<usize>,
    ) -> Result<Arc<Patched>, Unrecorded> {
        let mut state = waiter.lock(&self.state)?;
        let bound = waiter.program.journal.config.recording.sass_launches;
        state.failure.clone().map_or(Ok(()), Err)?;
        match state.recorded.get(&shape) {
            Some(&count) if count >= bound => {
                return Err(Unrecorded::filtered(format!(
                    "the SASS recorder takes {bound} launches of each shape"
                )));
            }
            None if state.recorded.len() >= MOST_SHAPES && bound != u64::MAX => {
                return Err(Unrecorded::filtered(format!(
                    "the SASS recorder takes {MOST_SHAPES} shapes of each kernel"
                )));
            }
            _ => {}
        }
        let (function, module) = original.loaded().map_err(Unrecorded::code)?;
        let patches = &waiter.context.patches;
        let job = Job {
            waiter,
            kernel,
            table: &self.table,
        };
        let patched = match part.or(patches.of(module).is_pinned.then_some(0)) {
            Some(part) => {
                if !state.copies.contains_key(&part) {
                    let copy = job.patch_copy(original, &mut state)?;
                    state.copies.insert(part, copy);
                }
                let (_, patched) = state.copies[&part].clone()?;
                let (modules, copy) = (&waiter.program.modules, patched.copy.unwrap_or(function));
                modules
                    .follow(copy, function, &kernel.name)
                    .map_err(Unrecorded::code)?;
                patched
            }
            None => match state
                .in_place
                .clone()
                .filter(|_| patches.of(module).is_patched)
            {
                Some(patched) => patched,
                None if patches.of(module).is_slow_to_patch
                    && kernel.has_facts()
                    && bound != u64::MAX =>
                {
                    return Err(Unrecorded::filtered(
                        "its module takes seconds to patch again",
                    ));
                }
                None => {
                    let patched = job.when_patchable(|idle| {
                        job.patch((function, module), None, &mut state, idle)
                    })?;
                    let patched = patched.inspect_err(|why| state.failure = Some(why.clone()))?;
                    state.in_place.insert(patched).clone()
                }
            },
        };
        *state.recorded.entry(shape).or_default() += 1;
        Ok(patched)
    }
}

struct Job<'a> {
    waiter: &'a Waiter<'a>,
    kernel: &'a KernelInfo,
    table: &'a InstructionTable,
}

impl Job<'_> {
    fn when_patchable<T>(&self, work: impl FnOnce(&Idle) -> T) -> Result<T, Unrecorded> {
        make_ready(self.waiter, 0)?;
        let done = when_patchable(self.waiter, work).ok_or(Unrecorded::Busy)?;
        done.ok_or_else(|| {
            Unrecorded::launch("a stream was being captured, which patching would end")
        })
    }

    /// The outer error is of this try alone.
    fn patch_copy(
        &self,
        original: &Original,
        state: &mut State,
    ) -> Result<Result<(Loaded, Arc<Patched>), Unrecorded>, Unrecorded> {
        let (modules, name) = (&self.waiter.program.modules, &self.kernel.name);
        let arch = self.waiter.context.device.arch;
        let origin = modules.origin(original.handle.0, arch);
        let (_, reader) = modules.unpack(&origin, arch).map_err(Unrecorded::code)?;
        let missing = || Unrecorded::code("its cubin was not found again");
        let cubin = Cubin::parse(reader.code.cubin_of(name).ok_or_else(missing)?)
            .map_err(Unrecorded::code)?;
        self.when_patchable(|idle| {
            let copy = cubin.sharing_variables(|variable| Some(original.variable(variable, idle)?.0));
            let is_alike = self.kernel.is_understood() && !sass::reads_constants(cubin.bytes(), name).unwrap_or(true);
            let copy = copy.filter(|_| is_alike).ok_or_else(|| {
                Unrecorded::skipped("a graph uses its module, and a patched copy could not share its `__constant__` or other variables")
            })?;
            let loaded = Compiled::Image(copy).load(idle).map_err(Unrecorded::code)?;
            let function = loaded.module.function(name).map_err(Unrecorded::code)?;
            let patched = self.patch((function, loaded.module), Some(function), state, idle)?;
            Ok((loaded, patched))
        })
    }

    fn patch(
        &self,
        (function, module): (Function, Module),
        copy: Option<Function>,
        state: &mut State,
        idle: &Idle,
    ) -> Result<Arc<Patched>, Unrecorded> {
        let (program, context) = (self.waiter.program, self.waiter.context);
        let (kernel, start) = (self.kernel, Instant::now());
        let library = program.sanitizer.library().map_err(Unrecorded::unknown)?;
        let recorder = context.shadow.lock_recorder().ok_or(Unrecorded::Busy)?;
        let (stream, tensor_loads) = (recorder.stream, recorder.tensor_maps.is_ok());
        drop(recorder);
        let callbacks = Callbacks {
            tensor_loads,
            calls: kernel.numbering.is_some(),
        };
        let target = (context.handle, context.device.arch);
        match (context.patches).apply(library, target, module, callbacks, idle) {
            Err(error @ PatchError::Pinned) => return Err(Unrecorded::code(error)),
            applied => applied.map_err(Unrecorded::unknown)?,
        }
        let own = (library.locate(module, &kernel.name)).map_err(Unrecorded::unknown)?;
        let placed = self
            .table
            .place(own, |callee| library.locate(module, callee).ok());
        let table = match state.tables.get(&placed.starts) {
            Some(&table) => table,
            None => {
                let address =
                    upload(&placed.instructions, stream, idle).map_err(Unrecorded::code)?;
                *state.tables.entry(placed.starts).or_insert(address)
            }
        };
        let (name, journal) = (&kernel.name, program.journal);
        journal.add_cost(|costs| &mut costs.instrumentation_ms, start);
        journal.log(format_args!("{name}: patched in {:.1?}", start.elapsed()));
        let code = placed.code;
        Ok(Arc::new(Patched {
            copy,
            generic_classes: match kernel.numbering {
                Some(_) => (0..Numbering::CLASSES).map(ClassId).collect(),
                None => machine_code::generic_classes(&kernel.graph),
            },
            unseen: sass::unseen_classes(&kernel.graph),
            static_shared_bytes: function.static_shared_bytes().map_err(Unrecorded::code)?,
            counters: placed.counters.into(),
            machine_code: (code.start, code.end - code.start, table),
        }))
    }
}

fn upload(table: &[SaInstruction], stream: Stream, idle: &Idle) -> driver::Result<u64> {
    let bytes = Vec::from_iter(table.iter().flat_map(Plain::bytes));
    let address = driver::allocate(bytes.len() as u64)?;
    driver::upload(address, &bytes, stream, idle).map(|()| address)
}

/// As [`Waiter::when_idle`], but `Some(None)` during a capture: the Sanitizer waits for the whole context
/// to change code, which would end it.
fn when_patchable<T>(waiter: &Waiter, work: impl FnOnce(&Idle) -> T) -> Option<Option<T>> {
    waiter.when_idle(|idle| (!waiter.program.streams.is_any_captured(idle)).then(|| work(idle)))
}

/// The kernel is about to run unrecorded.
pub fn lift_patches(waiter: &Waiter, original: &Original) {
    let patches = &waiter.context.patches;
    if patches.were_ever_used()
        && let Ok((_, module)) = original.loaded()
        && patches.of(module).can_lift()
        && let Ok(library) = waiter.program.sanitizer.library()
    {
        when_patchable(waiter, |idle| patches.lift(library, module, idle));
    }
}

/// The kernel is about to go into an executable graph.
pub fn pin_module(waiter: &Waiter, original: &Original) {
    lift_patches(waiter, original);
    if let Ok((_, module)) = original.loaded() {
        waiter.context.patches.pin(module);
    }
}

//! A kernel that is recorded through its machine code: its patched code, and its share of launches.

use crate::journal::Unrecorded;
use crate::record::{KernelInfo, machine_code};
use crate::sanitizer::{Callbacks, PatchError, Sanitizer};
use crate::state::modules::Original;
use crate::state::{Waiter, make_ready};
use crate::sys::driver::{self, Compiled, Function, Idle, Loaded, Module, Plain, Stream};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use scope_advice_core::code::{image::Cubin, sass, sass::Numbering};
use scope_advice_core::model::{ClassId, Kernel, SiteId};
use scope_advice_core::recording::GapReason;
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

enum Table {
    OfSites(InstructionTable),
    Numbered(Arc<Numbering>),
}

pub struct SassKernel {
    table: Table,
    state: Mutex<State>,
}

impl SassKernel {
    pub fn new(
        sanitizer: &Sanitizer,
        kernel: &Kernel,
        numbering: Option<Numbering>,
    ) -> Result<SassKernel, GapReason> {
        (sanitizer.library()).map_err(|it| GapReason::unknown(it.to_string()))?;
        let of_sites = || InstructionTable::new(kernel, &sass::counted_sites(&kernel.graph));
        Ok(SassKernel {
            table: numbering.map_or_else(
                || Table::OfSites(of_sites()),
                |it| Table::Numbered(it.into()),
            ),
            state: Mutex::default(),
        })
    }

    pub fn numbering(&self) -> Option<&Arc<Numbering>> {
        match &self.table {
            Table::OfSites(_) => None,
            Table::Numbered(numbering) => Some(numbering),
        }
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
        let (mut state, bound) = (
            waiter.lock(&self.state)?,
            waiter.program.journal.config.recording.sass_launches,
        );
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
        let (patches, job) = (
            &waiter.context.patches,
            Job {
                waiter,
                kernel,
                table: match &self.table {
                    Table::OfSites(table) => table,
                    Table::Numbered(numbering) => &numbering.table,
                },
            },
        );
        let patched = match part.or(patches.is_pinned(module).then_some(0)) {
            Some(part) => {
                if !state.copies.contains_key(&part) {
                    let copy = job.patch_copy(original, &mut state)?;
                    state.copies.insert(part, copy);
                }
                let (_, patched) = state.copies[&part].clone()?;
                job.follow(patched.copy.unwrap_or(function), function)?;
                patched
            }
            None => match state.in_place.clone().filter(|_| patches.has(module)) {
                Some(patched) => patched,
                None if patches.is_slow_to_patch(module)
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

    fn follow(&self, copy: Function, original: Function) -> Result<(), Unrecorded> {
        let modules = &self.waiter.program.modules;
        (modules.follow(copy, original, &self.kernel.name)).map_err(Unrecorded::code)
    }

    /// The outer error is of this try alone.
    fn patch_copy(
        &self,
        original: &Original,
        state: &mut State,
    ) -> Result<Result<(Loaded, Arc<Patched>), Unrecorded>, Unrecorded> {
        let (
            Waiter {
                program, context, ..
            },
            name,
        ) = (self.waiter, &self.kernel.name);
        let origin = program
            .modules
            .origin(original.handle.0, context.device.arch);
        let (_, reader) =
            (program.modules.unpack(&origin, context.device.arch)).map_err(Unrecorded::code)?;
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
            Ok((
                loaded,
                self.patch((function, loaded.module), Some(function), state, idle)?,
            ))
        })
    }

    fn patch(
        &self,
        (function, module): (Function, Module),
        copy: Option<Function>,
        state: &mut State,
        idle: &Idle,
    ) -> Result<Arc<Patched>, Unrecorded> {
        let (
            Waiter {
                program, context, ..
            },
            kernel,
            start,
        ) = (self.waiter, self.kernel, Instant::now());
        let library = program.sanitizer.library().map_err(Unrecorded::unknown)?;
        let recorder = context
            .shadow
            .recorder
            .lock()
            .as_ref()
            .map(|it| (it.stream, it.tensor_maps.is_ok()));
        let (stream, knows_tensor_maps) = recorder.ok_or(Unrecorded::Busy)?;
        match (context.patches).apply(
            library,
            (context.handle, context.device.arch),
            module,
            Callbacks {
                tensor_loads: knows_tensor_maps,
                calls: kernel.is_numbered,
            },
            idle,
        ) {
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
        Ok(Arc::new(Patched {
            copy,
            generic_classes: match kernel.is_numbered {
                true => (0..Numbering::CLASSES).map(ClassId).collect(),
                false => machine_code::generic_classes(&kernel.graph),
            },
            unseen: sass::unseen_classes(&kernel.graph),
            static_shared_bytes: function.static_shared_bytes().map_err(Unrecorded::code)?,
            counters: placed.counters.into(),
            machine_code: (
                placed.code.start,
                placed.code.end - placed.code.start,
                table,
            ),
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
        && patches.can_lift(module)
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

//! A kernel that is recorded through PTX: builds its replacement, loads it, and binds it to the original's
//! variables and attributes.

use super::ahead;
use super::occupancy::{self, Headroom, MOST_REGISTERS, register_limit};
use crate::journal::Unrecorded;
use crate::record::{KernelInfo, regions};
use crate::state::modules::Original;
use crate::state::{Waiter, make_ready};
use crate::sys::driver::{self, BesideCapture, Current, Function, Idle, Launch, Loaded, Plain};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use scope_advice_core::code::image::PtxasOptions;
use scope_advice_core::code::ptx::instrument::{self, Targets, Wait};
use scope_advice_core::code::ptx::{
    KernelCode, Module, Replacement, VARIABLE_TABLE, Variable, rewrite,
};
use scope_advice_core::code::source;
use scope_advice_core::model::{ClassId, SiteId};
use scope_advice_core::shadow::{Grid, Region};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// More than any multiprocessor holds.
const MANY_BLOCKS: u64 = 64;
/// Up to this, more blocks on a multiprocessor gain more than the spills cost.
const HARMLESS_SPILL_BYTES: u32 = 32;
const MOST_SHAPES: usize = 1024;

pub struct LoadedReplacement {
    module: Loaded,
    pub function: Function,
    pub counters: Arc<[SiteId]>,
    pub skippable: Vec<(usize, ClassId)>,
    pub direct_ranges: Targets,
    pub variables: Vec<(String, u64)>,
    pub register_limit: Option<u32>,
}

impl LoadedReplacement {
    fn spills(&self, original: Function) -> bool {
        let bytes = |function: Function| function.local_bytes().unwrap_or(0);
        bytes(self.function) > bytes(original) + HARMLESS_SPILL_BYTES
    }
}

/// What a launch asks of each multiprocessor.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Shape {
    blocks: u32,
    threads: u32,
    shared_bytes: u32,
    headroom: Headroom,
    is_cooperative: bool,
    has_clusters: bool,
}

type Built = Result<Arc<LoadedReplacement>, Unrecorded>;

#[derive(Default)]
struct State {
    /// Each with the limit on its registers, and its version. Most kernels need only one.
    builds: Vec<(u32, Built, usize)>,
    /// By version, for the attributes of `epoch`.
    fits: FxHashMap<(usize, Shape), Arc<LoadedReplacement>>,
    epoch: u64,
    /// The driver has just failed to compile or load a replacement.
    was_refused: bool,
}

pub struct PtxKernel {
    pub module: Arc<Module>,
    pub code: KernelCode,
    options: PtxasOptions,
    wait: OnceLock<Wait>,
    state: Mutex<State>,
}

impl PtxKernel {
    pub fn new(module: Arc<Module>, code: KernelCode, options: PtxasOptions) -> PtxKernel {
        let (wait, state) = Default::default();
        PtxKernel {
            module,
            code,
            options,
            wait,
            state,
        }
    }

    /// Whether the driver has refused a replacement since the last call, and never took one.
    pub fn take_refusal(&self) -> bool {
        // Another thread may be compiling, and then asks for itself.
        self.state.try_lock().is_some_and(|mut state| {
            std::mem::take(&mut state.was_refused) && state.builds.iter().all(|it| it.1.is_err())
        })
    }

    pub fn wait(&self) -> Wait {
        *self.wait.get_or_init(|| instrument::wait_of(&self.code))
    }

    /// Its own module is about to be unloaded.
    pub fn take_modules(&self) -> Vec<Loaded> {
        let builds = std::mem::take(&mut *self.state.lock()).builds.into_iter();
        builds
            .filter_map(|(_, built, _)| Some(built.ok()?.module))
            .collect()
    }
}

pub struct Request<'a> {
    pub waiter: &'a Waiter<'a>,
    pub original: &'a Original,
    pub kernel: &'a KernelInfo,
    pub ptx: &'a PtxKernel,
    /// Only `tune` has more than one.
    pub version: usize,
}

impl Request<'_> {
    fn is_partitioned(&self) -> bool {
        self.waiter.program.contexts.has_partitions.load(Relaxed)
    }

    /// If all the original's blocks would run at once, so do the replacement's: a grid may wait for itself.
    pub fn replacement(&self, grid: &Grid, launch: &Launch) -> Built {
        let (program, context) = (self.waiter.program, self.waiter.context);
        let (mut state, epoch) = (self.ptx.state.lock(), program.modules.attribute_epoch());
        if std::mem::replace(&mut state.epoch, epoch) != epoch || state.fits.len() > MOST_SHAPES {
            state.fits.clear();
        }
        let multiprocessors = match self.is_partitioned() {
            true => 1,
            false => context.device.multiprocessors,
        };
        let blocks = grid.block_count();
        let wait = self.ptx.wait();
        let shape = Shape {
            headroom: Headroom::of(wait, program.streams.are_several(), blocks, multiprocessors),
            blocks: blocks.div_ceil(multiprocessors.into()).min(MANY_BLOCKS) as u32,
            threads: grid.threads_per_block(),
            shared_bytes: launch.shape.shared_bytes,
            is_cooperative: launch.is_cooperative(),
            has_clusters: grid.blocks_per_cluster() > 1,
        };
        let key = (self.version, shape);
        if let Some(replacement) = state.fits.get(&key) {
            return Ok(replacement.clone());
        }
        let replacement = self.fit(&mut state, shape)?;
        Ok(state.fits.entry(key).or_insert(replacement).clone())
    }

    fn fit(&self, state: &mut State, shape: Shape) -> Built {
        let Shape {
            blocks,
            threads,
            shared_bytes,
            headroom,
            is_cooperative,
            has_clusters,
        } = shape;
        let current = self.waiter.context.handle.enter();
        let (original, _) = self.original.loaded().map_err(Unrecorded::code)?;
        let blocks_of =
            |function: Function| function.blocks_per_multiprocessor(threads, shared_bytes);
        let original_blocks = blocks_of(original).map_err(Unrecorded::launch)?;
        // Twice what it needs leaves room for clusters, and for a kernel that it may wait for.
        let (needed, wished, kept) = match blocks <= original_blocks {
            true => (blocks, None, original_blocks.min(2 * blocks)),
            false if self.is_partitioned() => (original_blocks, None, original_blocks),
            false => (1, Some(original_blocks), (original_blocks / 2).max(1)),
        };
        let registers = original.registers().map_err(Unrecorded::code)?;
        let allotted = occupancy::allotted(registers);
        let limit = |blocks| match headroom {
            Headroom::Least | Headroom::None => allotted,
            Headroom::Any => register_limit(blocks, threads).max(registers),
        };
        let follow = |function| {
            let modules = &self.waiter.program.modules;
            (modules.follow(function, original, &self.kernel.name)).map_err(Unrecorded::code)
        };
        if !self.waiter.program.journal.mode.observes_memory() {
            // With advice it is compiled as a rebuild would be, unless it could then fail or hang.
            let needed = match is_cooperative || self.kernel.may_poll() {
                true if has_clusters && blocks <= original_blocks => kept,
                true => needed,
                false => 1,
            };
            for limit in [MOST_REGISTERS, limit(needed), allotted] {
                let replacement = self.with_registers(state, original, limit, &current)?;
                let function = replacement.function;
                follow(function)?;
                let leaves_room = headroom == Headroom::Any
                    || occupancy::takes_no_more(function, original).is_ok();
                if leaves_room && blocks_of(function).map_err(Unrecorded::code)? >= needed {
                    return Ok(replacement);
                }
            }
            return Err(Unrecorded::code(
                "with the advice it takes more of a multiprocessor, and its launch could fail or hang",
            ));
        }
        let mut build_for = |blocks| self.with_registers(state, original, limit(blocks), &current);
        let replacement = match wished.map(&mut build_for) {
            Some(Ok(replacement)) if !replacement.spills(original) => replacement,
            Some(Err(Unrecorded::Busy)) => return Err(Unrecorded::Busy),
            _ => build_for(kept)?,
        };
        let function = replacement.function;
        follow(function)?;
        if headroom == Headroom::None {
            occupancy::takes_no_more(function, original)?;
        }
        match blocks_of(function).map_err(Unrecorded::code)? < needed {
            true => Err(Unrecorded::code(
                "with hooks, fewer of its blocks would fit on the GPU at once",
            )),
            false => Ok(replacement),
        }
    }

    /// A replacement with at most `limit` registers. One with fewer will do, unless it spills for it.
    fn with_registers(
        &self,
        state: &mut State,
        original: Function,
        limit: u32,
        current: &Current,
    ) -> Built {
        let suits = |(own_limit, built, _): &&(u32, Built, usize)| match built {
            Ok(it) if *own_limit < limit => !it.spills(original),
            Ok(it) if *own_limit > limit => it.function.registers().is_ok_and(|used| used <= limit),
            _ => *own_limit >= limit,
        };
        if let Some((_, built, _)) =
            (state.builds.iter().filter(|it| it.2 == self.version)).find(suits)
        {
            return built.clone();
        }
        make_ready(self.waiter, 0)?;
        let built = self.load(limit, &mut state.was_refused, current);
        if !matches!(built, Err(Unrecorded::Busy)) {
            state.builds.push((limit, built.clone(), self.version));
        }
        built
    }

    fn build(
        &self,
        code: &KernelCode,
        max_registers: Option<u32>,
        own_variables: &[String],
    ) -> Result<Replacement, Unrecorded> {
        let (mode, module) = (&self.waiter.program.journal.mode, &self.ptx.module);
        let original = self.original.loaded().ok();
        let original_registers = original
            .and_then(|(it, _)| it.registers().ok())
            .unwrap_or(0);
        let newest_version = driver::newest_ptx_version();
        let built = match mode.edits(self.kernel.id, self.version) {
            Some(edits) => rewrite::build(
                module,
                code,
                edits,
                own_variables,
                newest_version,
                max_registers,
            ),
            None => mode.hooks().and_then(|hooks| {
                let options = instrument::Options {
                    hooks,
                    original_registers,
                    max_registers,
                    skip_read_only: mode.takes_shortcuts(),
                    own_variables,
                    newest_version,
                };
                instrument::build(module, code, &options)
            }),
        };
        built.map_err(|error| Unrecorded::code(format_args!("it cannot be instrumented: {error}")))
    }

    fn ptxas_options(&self) -> PtxasOptions {
        // `verify` times the program's own code. An instrumented kernel has its own limit on registers.
        let options = match self.waiter.program.journal.mode.observes_memory() {
            true => self.ptx.options.affecting_results(),
            false => self.ptx.options.clone(),
        };
        // Optimising a `-G` build could turn a loop that waits on a plain load into an endless one.
        match self.ptx.code.is_debug_build {
            true => options.unoptimized(),
            false => options,
        }
    }

    fn find_variable(&self, name: &str, idle: &Idle) -> Option<u64> {
        let (base, bytes) = self.original.variable(name, idle)?;
        if let Some(region) = regions::described(base) {
            let name = source::demangle(name).into();
            let allocations = &self.waiter.program.journal.allocations;
            allocations.lock().insert(Region {
                base,
                bytes,
                name,
                ..region
            });
        }
        Some(base)
    }

    fn when_idle<T>(
        &self,
        work: impl FnOnce(&Idle) -> Result<T, Unrecorded>,
    ) -> Result<T, Unrecorded> {
        self.waiter.when_idle(work).ok_or(Unrecorded::Busy)?
    }

    /// Other threads go on while the replacement is built and compiled.
    fn load(&self, registers: u32, was_refused: &mut bool, current: &Current) -> Built {
        let (_beside_capture, journal) = (BesideCapture::new(), self.waiter.program.journal);
        let (stream, tensor_maps) = self.when_idle(|idle| {
            let mut recorder = self
                .waiter
                .context
                .shadow
                .lock_recorder()
                .ok_or(Unrecorded::Busy)?;
            recorder.unload_retired(idle);
            Ok((recorder.stream, recorder.tensor_maps.clone()))
        })?;
        let start = Instant::now();
        if let Err(problem) = tensor_maps
            && self.kernel.has_tensor_copies
            && journal.mode.observes_memory()
        {
            let reason = format!("this driver's tensor maps are not understood ({problem})");
            return Err(Unrecorded::unknown(reason));
        }

        let register_limit = Some(registers).filter(|&limit| limit < MOST_REGISTERS);
        let mut replacement = self.build(&self.ptx.code, register_limit, &[])?;
        let (mut variables, mut copied) = (Vec::new(), Vec::new());
        let addresses = self.when_idle(|idle| {
            let find = |it: &Variable| self.find_variable(&it.name, idle);
            Ok(Vec::from_iter(replacement.variables.iter().map(find)))
        })?;
        for (variable, address) in replacement.variables.iter().zip(addresses) {
            let name = variable.name.clone();
            match address {
                Some(address) => variables.push((name, address)),
                None if variable.can_be_copied => copied.push(name),
                None => {
                    let reason = format!("the driver does not know its variable {name}");
                    return Err(Unrecorded::code(reason));
                }
            }
        }
        if !copied.is_empty() {
            replacement = self.build(&self.ptx.code, register_limit, &copied)?;
        }
        let built = start.elapsed();
        let mut refused = |problem| {
            *was_refused = true;
            Unrecorded::code(format_args!(
                "its instrumented kernel does not compile or load ({problem})"
            ))
        };
        let (name, options) = (&self.kernel.name, &self.ptxas_options());
        let build_other = |code: &KernelCode| {
            let will_be_recorded = journal.mode.observes_memory()
                && code.graph.has_scoped_sites()
                && journal.filter.selects(&code.name);
            will_be_recorded.then(|| self.build(code, register_limit, &[]).ok())?
        };
        let waiting = journal.progress.of("compiling", name);
        let (module, context) = (&self.ptx.module, self.waiter.context.handle);
        let compiled = ahead::compile(
            module,
            name,
            &replacement,
            options,
            context,
            build_other,
            current,
        )
        .map_err(&mut refused)?;
        drop(waiting);
        let bind = |module: driver::Module, idle: &Idle| {
            let function = module.function(name)?;
            if !variables.is_empty() {
                let addresses = Vec::from_iter(variables.iter().flat_map(|it| it.1.bytes()));
                driver::upload(module.variable(VARIABLE_TABLE)?.0, &addresses, stream, idle)?;
            }
            driver::Result::Ok(function)
        };
        let (module, function) = self.when_idle(|idle| {
            let loaded = compiled.load(idle).map_err(refused)?;
            Ok((loaded, bind(loaded.module, idle).map_err(Unrecorded::code)?))
        })?;
        let (took, used) = (start.elapsed(), function.registers().unwrap_or(0));
        journal.add_cost(|costs| &mut costs.instrumentation_ms, start);
        journal.log(format_args!(
            "{name}: instrumented in {built:.1?} and loaded by {took:.1?}, with {used} of {registers} registers"
        ));
        Ok(Arc::new(LoadedReplacement {
            module,
            function,
            counters: replacement.counters.into(),
            skippable: replacement.skippable,
            direct_ranges: replacement.direct_ranges,
            variables,
            register_limit,
        }))
    }
}

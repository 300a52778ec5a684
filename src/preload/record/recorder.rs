//! A context's recorder: its arena, and the kernels that run before and after a recorded launch.

use super::arena::{Arena, Arenas};
use super::plan::Plan;
use super::results::ResultQueue;
use crate::journal::{Journal, Unrecorded};
use crate::sys::driver::{
    self, CompileError, Compiled, Current, Function, Idle, KernelCall, Loaded, Plain, Stream,
    TensorMapError,
};
use scope_advice_core::code::image::PtxasOptions;
use scope_advice_core::model::Device;
use scope_advice_core::shadow::layout::*;
use scope_advice_core::shadow::{Region, banks, counter_shift};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

const SWEEP_PTX: &str = include_str!("../../../device/generated/sweep.ptx");
/// As in `device/sweep.cu`.
const THREADS: u32 = 256;
const WARPS: u32 = THREADS / 32;
const SWEEP_BLOCKS_PER_MULTIPROCESSOR: u32 = 4;

pub struct Recorder {
    begin: Function,
    resolve: Function,
    sweep: Function,
    publish: Function,
    clear: Function,
    multiprocessors: u32,
    /// For uploads.
    pub stream: Stream,
    /// The device's ends of the rings: results, then events.
    rings: u64,
    trace_flags: Option<u32>,
    pub results: Arc<ResultQueue>,
    pub arenas: Arenas,
    pub tensor_maps: Result<(), TensorMapError>,
    /// Our modules for kernels that the program has unloaded.
    pub retired: Vec<Loaded>,
    tickets: u64,
    /// The kernels that have still to follow the last recorded launch.
    sweep_later: Vec<KernelCall>,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Driver(#[from] driver::Error),
    #[error(transparent)]
    Compile(#[from] CompileError),
    #[error(transparent)]
    Ring(#[from] std::io::Error),
}

impl Recorder {
    pub fn compile(current: &Current) -> Result<Compiled, CompileError> {
        Compiled::new(SWEEP_PTX, 0, &PtxasOptions::default(), current)
    }

    pub fn new(
        journal: &'static Journal,
        device: &Device,
        arenas: Arenas,
        kernels: &Result<Compiled, CompileError>,
        idle: &Idle,
    ) -> Result<Recorder, StartError> {
        let rings = driver::allocate(2 * size_of::<SaRing>() as u64)?;
        let module = kernels.as_ref().map_err(Clone::clone)?.load(idle)?.module;
        let stream = Stream::create()?;
        let (results, ends) = ResultQueue::open(journal, device.ordinal, &idle.entered.current)?;
        driver::upload(rings, &ends.map(|end| end.bytes()).concat(), stream, idle)?;
        Ok(Recorder {
            begin: module.function("sa_begin")?,
            resolve: module.function("sa_resolve")?,
            sweep: module.function("sa_sweep")?,
            publish: module.function("sa_publish")?,
            clear: module.function("sa_clear")?,
            multiprocessors: device.multiprocessors,
            stream,
            rings,
            trace_flags: journal.mode.tracing().map(|it| it.device_flags),
            results: Arc::new(results),
            arenas,
            tensor_maps: driver::check_tensor_maps(rings),
            retired: Vec::new(),
            tickets: 0,
            sweep_later: Vec::new(),
        })
    }

    pub fn unload_retired(&mut self, idle: &Idle) {
        self.retired.drain(..).for_each(|it| it.unload(idle));
    }

    /// Launches the kernels that follow this many launches. With no stream, they are put off until the next
    /// recorded launch or an idle GPU.
    pub fn follow_with(&mut self, calls: Vec<KernelCall>, launches: usize, stream: Option<Stream>) {
        self.sweep_later = calls;
        match stream {
            Some(stream) => self.sweep(stream),
            None => self.results.unswept.store(launches, Relaxed),
        }
    }

    /// The last recorded launch is over, or comes before the stream's next work.
    fn sweep(&mut self, stream: Stream) {
        self.results.unswept.store(0, Relaxed);
        let calls = std::mem::take(&mut self.sweep_later);
        // Only `sa_publish` gives back the chunks that `sa_begin` took.
        self.arenas.dirty |= calls.iter().any(|call| call.launch(stream).is_err());
    }

    pub fn sweep_while_idle(&mut self, idle: &Idle) {
        self.sweep(self.stream);
        self.arenas.dirty |= self.stream.synchronize(idle).is_err();
    }

    /// The arena as it will be for the next work in `stream`: all zero.
    pub fn clean_arena(&mut self, stream: Stream) -> Result<Arena, Unrecorded> {
        self.sweep(stream);
        let no_memory =
            || Unrecorded::budget("there was no memory for the shadow within its budget");
        let arena = self.arenas.newest().ok_or_else(no_memory)?;
        if self.arenas.dirty {
            let count = arena.bytes() / 16;
            let most = 16 * u64::from(self.multiprocessors);
            let blocks = count.div_ceil(THREADS.into()).min(most) as u32;
            let arguments = vec![arena.base.bytes(), count.bytes()];
            let clear = KernelCall::linear(self.clear, blocks, THREADS, arguments);
            clear.launch(stream).map_err(Unrecorded::launch)?;
            self.arenas.dirty = false;
        }
        Ok(arena)
    }

    pub fn next_ticket(&mut self) -> u64 {
        self.tickets += 1;
        self.tickets
    }

    /// The launch before the recorded one, and those after it.
    pub fn pre_and_post_kernels(&self, arena: Arena, plan: &Plan) -> (KernelCall, Vec<KernelCall>) {
        let (code_address, code_bytes, instructions) = plan.machine_code.unwrap_or_default();
        let trace_mode = self.trace_flags.filter(|_| plan.machine_code.is_none());
        let (footprint, capacity) = (&plan.footprint, &plan.footprint.capacity);
        let ranges = &capacity.direct_ranges.all;
        let setup = SaSetup {
            first_direct_chunk: plan.geometry.first_direct_chunk() as u32,
            direct_chunks: plan.geometry.direct_chunks,
            counter_shift: counter_shift(plan.counters.len() as u32) as u16,
            direct_ranges: std::array::from_fn(|at| ranges.get(at).copied().unwrap_or_default()),
            axes: plan.grid.axes(),
            direct_banks: capacity.direct_ranges.banks(),
            ticket: plan.ticket,
            geometry: plan.packed_geometry(),
            has_clusters: (plan.cluster_shape != 0).into(),
            line_classes: plan.line_classes,
            banks: banks(plan.kernel.class_count()),
            counters: plan.counters.len() as u32,
            trace_mode: trace_mode.unwrap_or(0),
            log_capacity: plan.geometry.log_capacity(),
            results: self.rings,
            events: trace_mode.map_or(0, |_| self.rings + size_of::<SaRing>() as u64),
            code_address,
            code_bytes: code_bytes as u32,
            instructions,
        };
        let call = |function, blocks| {
            let arguments = vec![arena.head().bytes(), setup.bytes()];
            KernelCall::linear(function, blocks, THREADS, arguments)
        };
        let blocks = |items: u64, each: u32| {
            let most = SWEEP_BLOCKS_PER_MULTIPROCESSOR * self.multiprocessors;
            items.div_ceil(each.into()).clamp(1, most.into()) as u32
        };
        let chunks = plan.geometry.chunks();
        // A table that the budget has cut has no chunks to spare.
        let is_uncut = plan.geometry.line_chunks == capacity.wanted.line_chunks;
        let places = footprint.expected.iter().filter(|_| is_uncut);
        let expected = places.map(|&place| &footprint.regions[place]);
        let bytes = expected.clone().map(|region| region.bytes).max();
        let pages = bytes.unwrap_or(0) >> (SA_LINE_SHIFT + SA_CHUNK_SHIFT);
        let mut begin = call(self.begin, blocks(pages, THREADS));
        begin.arguments.push(listed(expected).bytes());
        let resolve =
            (setup.log_capacity > 0).then(|| call(self.resolve, blocks(setup.log_capacity, WARPS)));
        let mut sweep = call(self.sweep, blocks(chunks, WARPS));
        sweep.arguments.push(listed(&footprint.regions).bytes());
        sweep.shape.shared_bytes = WARPS * (setup.banks + setup.direct_banks) * SA_LAYER_BYTES;
        let publish = call(self.publish, 1 + blocks(chunks, 4 * THREADS));
        (begin, resolve.into_iter().chain([sweep, publish]).collect())
    }
}

fn listed<'a>(regions: impl IntoIterator<Item = &'a Region>) -> SaRegions {
    let mut list = SaRegions::default();
    for (slot, region) in list.regions.iter_mut().zip(regions) {
        *slot = SaRegion {
            base: region.base,
            bytes: region.bytes,
        };
    }
    list
}

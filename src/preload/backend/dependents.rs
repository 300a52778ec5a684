//! Keeps the arguments of some launches, and has each dependent launch compared with those ahead of it.
//!
//! Nothing goes to the GPU for this, and the comparing is done in the background.

use super::jobs::BackgroundJobs;
use crate::state::Program;
use crate::state::clocks::StreamId;
use crate::state::modules::Origin;
use crate::sys::driver::Launch;
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};
use scope_advice_core::code::ptx::dependents::{self, Arguments, Followed, STEPS};
use scope_advice_core::code::ptx::{Module, Parameter};
use scope_advice_core::code::source;
use scope_advice_core::config::RecorderKind;
use scope_advice_core::model::{Allocation, Kernel, KernelAccess, MemoryKind};
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// The first architecture with dependent launches.
const FIRST_ARCH: u32 = 90;
/// Of each kernel. Any of them may turn out to have a dependent launch.
const FIRST_LAUNCHES: u32 = 16;
/// If a dependent launch follows one that was not kept, so many further launches are kept,
const FURTHER_LAUNCHES: u32 = 4096;
/// and each kernel can ask for that so often.
const MOST_REQUESTS: u32 = 4;
/// Of one kernel after another, with different arguments. All but the first get fewer steps.
const MOST_CHECKS: usize = 16;
const LATER_STEPS: u64 = STEPS / 16;
/// The launches ahead of a dependent one that it is compared with.
pub const LONGEST_CHAIN: usize = 4;
const MOST_STREAMS: usize = 1024;

/// A kernel that has PTX.
pub struct Signature {
    number: u64,
    origin: Origin,
    arch: u32,
    parameters: Vec<Parameter>,
    launches_left: AtomicU32,
    requests_left: AtomicU32,
    /// Only a kernel that is compared holds on to its module.
    module: OnceLock<Option<Arc<Module>>>,
    followed: OnceLock<Option<Followed>>,
}

fn take_one(count: &AtomicU32) -> bool {
    let taken = count.fetch_update(Relaxed, Relaxed, |it| it.checked_sub(1));
    taken.is_ok()
}

fn module_of(program: &Program, origin: &Origin, arch: u32) -> Option<Arc<Module>> {
    let (_, reader) = program.modules.unpack(origin, arch).ok()?;
    reader.module_of(origin.name.as_ref()?).cloned()
}

impl Signature {
    pub(super) fn new(program: &Program, origin: &Origin, arch: u32) -> Option<Arc<Signature>> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let journal = program.journal;
        let reads_ptx = journal.mode.observes_memory()
            && journal.config.recording.recorder != RecorderKind::Sass;
        if !reads_ptx || arch < FIRST_ARCH {
            return None;
        }
        let parameters = module_of(program, origin, arch)?.parameters(origin.name.as_ref()?);
        Some(Arc::new(Signature {
            number: COUNT.fetch_add(1, Relaxed),
            origin: origin.clone(),
            arch,
            parameters: parameters.ok()?,
            launches_left: FIRST_LAUNCHES.into(),
            requests_left: MOST_REQUESTS.into(),
            module: OnceLock::new(),
            followed: OnceLock::new(),
        }))
    }

    /// Whether its next launch is to be kept, whatever follows.
    pub fn is_new(&self) -> bool {
        self.launches_left.load(Relaxed) > 0
    }

    pub fn keep(self: &Arc<Self>, launch: &Launch) -> Option<Arc<Kept>> {
        let mut bytes = Vec::new();
        for (own, parameter) in (launch.arguments(&self.parameters)?.iter()).zip(&self.parameters) {
            bytes.resize(parameter.offset as usize, 0);
            bytes.extend(own);
        }
        let arguments = Arguments {
            blocks: launch.shape.blocks,
            threads: launch.shape.threads,
            cluster: launch.cluster,
            bytes,
        };
        Some(Arc::new(Kept {
            kernel: self.clone(),
            arguments,
        }))
    }

    /// Call it while the program uses the kernel.
    fn hold_module(&self, program: &Program) {
        let is_loaded = || program.modules.knows(self.origin.owner);
        self.module
            .get_or_init(|| is_loaded().then(|| module_of(program, &self.origin, self.arch))?);
    }

    fn followed(&self) -> Option<&Followed> {
        let read = || Followed::new(self.module.get()?.clone()?, self.origin.name.as_ref()?);
        self.followed.get_or_init(read).as_ref()
    }

    fn to_kernel(&self) -> Option<Kernel> {
        Some(Kernel {
            module: self.origin.image.as_ref().ok()?.binary(),
            ..self.followed()?.code.to_kernel()
        })
    }
}

/// One launch.
pub struct Kept {
    kernel: Arc<Signature>,
    arguments: Arguments,
}

impl Kept {
    fn launch(&self) -> Option<dependents::Launch<'_>> {
        Some(dependents::Launch {
            kernel: self.kernel.followed()?,
            arguments: &self.arguments,
        })
    }
}

/// Launches in a row, the latest first. Each but the last is a dependent launch.
pub type Chain = Vec<Arc<Kept>>;

#[derive(Default)]
pub struct Dependents {
    /// Each stream's last launches, with the time that its clock then had.
    last: Mutex<FxHashMap<StreamId, (u64, Chain)>>,
    further_launches: AtomicU32,
    /// By a chain's first two kernels: the hashes of the chains that were compared.
    checked: Mutex<FxHashMap<[u64; 2], Vec<u64>>>,
    pub(super) jobs: BackgroundJobs,
}

impl Dependents {
    /// Whether the next launch of any kernel is to be kept.
    #[inline]
    pub fn wants_all(&self) -> bool {
        self.further_launches.load(Relaxed) > 0
    }

    /// The driver has taken a launch. For a dependent one, `running` is the time of the stream's last kernel, if
    /// that can still run. `end` gives the time of this launch.
    pub fn note_launch(
        &'static self,
        program: &'static Program,
        (stream, running): (StreamId, Option<u64>),
        kernel: Option<&Arc<Signature>>,
        launch: &Launch,
        end: impl FnOnce() -> u64,
    ) {
        let last = self.last.lock().remove(&stream);
        let earlier = last.filter(|it| Some(it.0) == running).map(|it| it.1);
        let is_wanted = take_one(&self.further_launches);
        let Some(kernel) = kernel.filter(|_| program.journal.selection.is_in_range()) else {
            return;
        };
        if running.is_some() && earlier.is_none() && !is_wanted && take_one(&kernel.requests_left) {
            self.further_launches.store(FURTHER_LAUNCHES, Relaxed);
        }
        let is_wanted = take_one(&kernel.launches_left) || is_wanted || running.is_some();
        let Some(kept) = is_wanted.then(|| kernel.keep(launch)).flatten() else {
            return;
        };
        let earlier = earlier.into_iter().flatten().take(LONGEST_CHAIN);
        let chain = Chain::from_iter([kept].into_iter().chain(earlier));
        self.check(program, &chain);
        let (end, mut last) = (end(), self.last.lock());
        if last.len() >= MOST_STREAMS {
            last.clear();
        }
        last.insert(stream, (end, chain));
    }

    /// How many steps a chain gets, if it is to be compared.
    fn steps_for(&self, chain: &Chain) -> Option<u64> {
        let pair = [chain.first()?, chain.get(1)?].map(|it| it.kernel.number);
        let mut checked = self.checked.lock();
        let known = Some(checked.entry(pair).or_default()).filter(|it| it.len() < MOST_CHECKS)?;
        let launches = Vec::from_iter(chain.iter().map(|it| (it.kernel.number, &it.arguments)));
        let hash = Some(FxBuildHasher.hash_one(launches)).filter(|it| !known.contains(it))?;
        known.push(hash);
        Some(if known.len() == 1 { STEPS } else { LATER_STEPS })
    }

    /// Call it when the chain's first launch is made, while its memory is allocated.
    pub fn check(&'static self, program: &'static Program, chain: &Chain) {
        let Some(steps) = self.steps_for(chain) else {
            return;
        };
        chain.iter().for_each(|it| it.kernel.hold_module(program));
        let (mut memory, allocations) = (Vec::new(), program.journal.allocations.lock());
        let pointers = chain.iter().flat_map(|it| it.arguments.words());
        for region in pointers.filter_map(|it| allocations.holding(it)) {
            memory.push((region.allocation(), region.kind));
        }
        drop(allocations);
        let chain = chain.clone();
        (self.jobs).add(program.journal, move || {
            _ = compare(program, &chain, &memory, steps)
        });
    }
}

fn compare(
    program: &Program,
    chain: &Chain,
    memory: &[(Allocation, MemoryKind)],
    steps: u64,
) -> Option<()> {
    let journal = program.journal;
    let earlier = chain[1..].iter().map_while(|it| it.launch());
    let found = dependents::early_reads(chain[0].launch()?, earlier, memory, steps);
    if found.is_empty() {
        return None;
    }
    let read = chain.iter().filter(|it| it.kernel.followed.get().is_some());
    let kernels = Vec::from_iter(read.filter_map(|it| it.kernel.to_kernel()));
    let is_wanted = |kernel: &&Kernel| {
        let mut frames = kernel.graph.sites.iter().map(|it| &it.origin.frames);
        journal.filter.selects(&kernel.name)
            && (!journal.config.recording.only_with_source || frames.any(|it| !it.is_empty()))
    };
    for found in found {
        let find = |it: &KernelAccess| kernels.iter().find(|own| it.find_in(own).is_some());
        let both = [find(&found.write)?, find(&found.read)?];
        if both.iter().any(is_wanted) {
            both.iter()
                .for_each(|it| journal.filter.note_launch(&it.name));
            let excerpts = journal.builder.lock().add_early_read(found, both);
            let sources = source::collect(&excerpts);
            journal.builder.lock().add_sources(sources);
        }
    }
    Some(())
}

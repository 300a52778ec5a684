//! Finds where a dependent launch reads, before it waits, what a launch ahead of it writes.
//!
//! The earlier kernel is on the GPU before anything says that a dependent launch will follow, so it cannot be
//! recorded for this. The addresses of both are worked out on the host instead, from their PTX, grids and arguments.
//! In doubt nothing is found.

mod arithmetic;
mod flow;
mod grid;
mod sample;
mod script;

use super::{KernelCode, Module, Root, RootSource};
use crate::model::{Address, Allocation, EarlyRead, KernelAccess, MemoryKind, Scope, SiteId, Word};
use flow::{Flow, Waited};
use grid::Grid;
use sample::{Bytes, Sample, Sampler, Sought};
use script::{Script, VARIABLE_SHIFT, VARIABLES, variable_address};
use std::ops::Range;
use std::sync::Arc;

/// The instructions to follow in one launch: enough for all of a simple kernel's 16,000 threads.
pub const STEPS: u64 = 1 << 20;

/// A kernel, ready to be followed.
pub struct Followed {
    pub code: KernelCode,
    module: Arc<Module>,
    script: Script,
    flow: Flow,
    asks_for_clusters: bool,
}

impl Followed {
    /// `None` if it cannot be.
    pub fn new(module: Arc<Module>, name: &str) -> Option<Followed> {
        let code = module.read_kernel(name).ok()?;
        let counts_clusters = code.fixed_dimensions(&module).grid_counts_clusters;
        (!code.program.is_recursive && !counts_clusters && module.address_bits == 64)
            .then_some(())?;
        let script = Script::new(&module, &code);
        let directives = &code.function(&module).directives;
        Some(Followed {
            asks_for_clusters: module.slice(directives).contains(".reqnctapercluster"),
            flow: Flow::new(&code, &script),
            code,
            module,
            script,
        })
    }
}

/// What a launch gives its kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Arguments {
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub cluster: Option<[u32; 3]>,
    /// Each at its parameter's offset.
    pub bytes: Vec<u8>,
}

impl Arguments {
    /// All that could be pointers.
    pub fn words(&self) -> impl Iterator<Item = u64> {
        (self.bytes.as_chunks().0.iter()).map(|it| u64::from_le_bytes(*it))
    }
}

#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub kernel: &'a Followed,
    pub arguments: &'a Arguments,
}

impl Launch<'_> {
    fn sampler(&self, sought: Sought) -> Sampler<'_> {
        let (kernel, given) = (self.kernel, self.arguments);
        let grid = Grid {
            blocks: given.blocks,
            threads: given.threads,
            cluster: (given.cluster).or((!kernel.asks_for_clusters).then_some([1; 3])),
        };
        Sampler::new(
            &kernel.script,
            &kernel.flow,
            &kernel.code.graph,
            &given.bytes,
            grid,
            sought,
        )
    }

    /// Whether the launch after it can start while the one before it still runs.
    fn lets_through(&self, steps: u64) -> bool {
        let never_waits = (self.kernel.flow.waits.iter()).all(|&it| it == Waited::Nothing);
        never_waits || self.sampler(Sought::EarlyReads).triggers_early(steps)
    }

    fn address_of(&self, root: &Root) -> Option<u64> {
        match &root.source {
            &RootSource::Parameter { index, offset } => {
                let start = self.kernel.code.parameters[index as usize].offset + offset;
                let bytes = self.arguments.bytes.get(start as usize..)?.first_chunk()?;
                Some(u64::from_le_bytes(*bytes))
            }
            RootSource::Variable(name) => self.kernel.module.variable(name).map(variable_address),
        }
    }

    fn access(&self, site: SiteId) -> KernelAccess {
        let (code, own) = (&self.kernel.code, self.kernel.code.graph.site(site));
        KernelAccess {
            kernel: code.name.clone(),
            build: code.build.clone(),
            function: own.origin.function.clone(),
            offset: own.origin.offset,
        }
    }

    fn is_strong(&self, site: SiteId) -> bool {
        self.kernel.code.graph.op(site).is_strong_at(Scope::Gpu)
    }
}

/// The allocations that the launches' arguments point into.
pub type Memory = [(Allocation, MemoryKind)];

struct Check<'a> {
    dependent: Launch<'a>,
    reads: Sample,
    memory: &'a Memory,
}

/// `earlier` has the launches ahead of it, the latest first. Each but the last is a dependent launch too.
/// It is read only as far as matters, and up to `steps` instructions are followed in each launch.
pub fn early_reads<'a>(
    dependent: Launch<'a>,
    earlier: impl IntoIterator<Item = Launch<'a>>,
    memory: &'a Memory,
    steps: u64,
) -> Vec<EarlyRead> {
    let mut check = Check {
        dependent,
        reads: dependent.sampler(Sought::EarlyReads).sample(steps),
        memory,
    };
    let (mut found, mut earlier) = (Vec::new(), earlier.into_iter());
    while !check.reads.is_empty()
        && let Some(launch) = earlier.next()
    {
        if check.may_hear_from(launch) {
            check.reads.retain(|key, _| key.1 == Waited::Nothing);
        }
        found.extend(check.against(launch, steps));
        if !launch.lets_through(steps) {
            break;
        }
    }
    found
}

/// The first address that two sorted lists have in common.
fn first_in_both(a: &[Range<u64>], b: &[Range<u64>]) -> Option<u64> {
    let (few, many) = if a.len() < b.len() { (a, b) } else { (b, a) };
    (few.first()?.start < many.last()?.end && many[0].start < few.last()?.end).then_some(())?;
    few.iter().find_map(|own| {
        let other = many.get(many.partition_point(|it| it.end <= own.start))?;
        (other.start < own.end).then(|| own.start.max(other.start))
    })
}

impl Check<'_> {
    /// The allocation, or the dependent kernel's module variable, that holds an address.
    fn holding(&self, address: u64) -> Option<(Allocation, MemoryKind)> {
        let holds = |it: &Allocation| address.wrapping_sub(it.base.0) < it.bytes;
        if address < VARIABLES {
            return self.memory.iter().find(|it| holds(&it.0)).cloned();
        }
        let index = ((address - VARIABLES) >> VARIABLE_SHIFT) as usize;
        let variable = self.dependent.kernel.module.variables.get(index)?;
        let allocation = Allocation {
            base: Address(variable_address(index)),
            bytes: variable.bytes,
            name: variable.name.clone(),
        };
        holds(&allocation).then_some((allocation, MemoryKind::Device))
    }

    /// Whether a flag that the dependent launch reads may be written by this launch, or by other work.
    fn may_hear_from(&self, earlier: Launch) -> bool {
        let (own, theirs) = (self.dependent.kernel, earlier.kernel);
        let base = |launch: Launch, root| Some(self.holding(launch.address_of(root)?)?.0.base);
        let is_signal = |it: &&Root| it.written && (it.strong || theirs.flow.has_fence);
        let signals = theirs.code.roots.all.iter().filter(is_signal);
        let signals = Vec::from_iter(signals.map(|it| base(earlier, it)));
        let may_signal_anywhere = theirs.code.roots.untraced_strong
            || (theirs.code.roots.untraced_writes && theirs.flow.has_fence)
            || !theirs.code.graph.is_understood()
            || signals.contains(&None);
        let is_open = |flag| signals.contains(&base(self.dependent, flag));
        let mut flags = own.code.roots.all.iter().filter(|it| it.strong);
        may_signal_anywhere
            || own.code.roots.untraced_strong
            || own.flow.spins_plainly
            || flags.any(|it| !it.written || is_open(it))
    }

    /// What each site touches. An index keeps to its allocation, so it is sure to meet a launch that touches all of that.
    fn sure(&self, own: &Sample, other: &Sample) -> Vec<(SiteId, Vec<Range<u64>>)> {
        let mut theirs = Vec::from_iter(other.values().flat_map(|it| it.ranges.iter().cloned()));
        sample::join(&mut theirs);
        let met_whole = |bytes: &Bytes| {
            let (allocation, _) = self.holding(bytes.indexed?)?;
            let whole = allocation.base.0..allocation.base.0.saturating_add(allocation.bytes);
            let covers = |it: &Range<u64>| it.start <= whole.start && whole.end <= it.end;
            theirs.iter().any(covers).then(|| vec![whole])
        };
        let ranges = |bytes: &Bytes| met_whole(bytes).unwrap_or_else(|| bytes.ranges.clone());
        own.iter().map(|(key, it)| (key.0, ranges(it))).collect()
    }

    fn against(&self, earlier: Launch, steps: u64) -> Vec<EarlyRead> {
        if self.reads.is_empty() {
            return Vec::new();
        }
        let mut writes = earlier.sampler(Sought::Writes).sample(steps);
        if !Arc::ptr_eq(&earlier.kernel.module, &self.dependent.kernel.module) {
            for own in writes.values_mut() {
                own.ranges.retain(|it| it.start < VARIABLES);
                own.indexed.take_if(|it| *it >= VARIABLES);
            }
        }
        let reads = self.sure(&self.reads, &writes);
        let writes = self.sure(&writes, &self.reads);
        let mut found = Vec::new();
        for (read, read_bytes) in reads {
            for (write, written) in &writes {
                let are_atomic = earlier.is_strong(*write) && self.dependent.is_strong(read);
                if let Some(address) = first_in_both(&read_bytes, written).filter(|_| !are_atomic) {
                    found.push(EarlyRead {
                        write: earlier.access(*write),
                        read: self.dependent.access(read),
                        word: self.word(address),
                    });
                }
            }
        }
        found
    }

    fn word(&self, address: u64) -> Word {
        let (mut allocation, memory) = self.holding(address).unzip();
        // Only the driver knows where a variable is, so its words are counted from 0.
        let origin = match address >= VARIABLES {
            true => address >> VARIABLE_SHIFT << VARIABLE_SHIFT,
            false => 0,
        };
        allocation.iter_mut().for_each(|it| it.base.0 -= origin);
        Word {
            address: Address(address - origin),
            memory: memory.unwrap_or(MemoryKind::Unknown),
            allocation,
        }
    }
}

//! One recorded launch, from before it runs until its result has come.

use super::arena::Arena;
use super::footprint::Footprint;
use super::kernel::KernelInfo;
use crate::journal::Unrecorded;
use scope_advice_core::code::ptx::instrument::{Argument, Target, Targets};
use scope_advice_core::model::{ClassId, SiteId};
use scope_advice_core::shadow::layout::{SA_COUNTER_CELLS, SA_MAX_BANKS};
use scope_advice_core::shadow::{Geometry, Grid, banks};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub struct Plan {
    pub ticket: u64,
    pub kernel: Arc<KernelInfo>,
    pub grid: Grid,
    pub cluster_shape: u32,
    pub geometry: Geometry,
    pub footprint: Footprint,
    pub counters: Arc<[SiteId]>,
    /// Classes that may run unrecorded: loads from the read-only regions, or through SASS, generic accesses
    /// to shared memory.
    pub skipped: Vec<ClassId>,
    /// For SASS: [`KernelInfo::line_classes`].
    pub line_classes: u32,
    /// For SASS: the code's address and length, and the address of its table of instructions.
    pub machine_code: Option<(u64, u64, u64)>,
    /// For SASS: the classes that the Sanitizer may not report.
    pub unseen: BTreeSet<ClassId>,
    pub is_swept_later: bool,
}

impl Plan {
    /// The grid's cluster shape, if the shadow can hold such a launch.
    pub fn check(kernel: &KernelInfo, grid: &Grid, counters: usize) -> Result<u32, Unrecorded> {
        if banks(kernel.class_count()) > SA_MAX_BANKS || counters > SA_COUNTER_CELLS as usize {
            return Err(Unrecorded::code(
                "it has more sites than the shadow can tell apart",
            ));
        }
        grid.cluster_shape().ok_or_else(|| {
            Unrecorded::launch("its grid has more blocks than the shadow can tell apart")
        })
    }

    /// False once a launch has shown that such a plan loses facts.
    pub fn is_current(&self) -> bool {
        let learned = &self.kernel.learned;
        let (lines, words) = self.footprint.overflows;
        lines == learned.line_overflows.load(Relaxed)
            && words == learned.word_overflows.load(Relaxed)
            && (self.skipped.is_empty() || !learned.wrote_read_only.load(Relaxed))
    }

    pub fn packed_geometry(&self) -> u64 {
        self.geometry.packed(self.counters.len() as u32)
    }

    /// The parameter that an instrumented kernel has besides the kernel's own.
    pub fn replacement_argument(&self, arena: Arena, direct_ranges: &Targets) -> Vec<u8> {
        let footprint = &self.footprint;
        let range = |place: &Option<usize>| place.map_or(0..0, |at| footprint.regions[at].span());
        let direct_range = |target: &Target| {
            let address = target.allocation(&footprint.addresses)?;
            footprint
                .capacity
                .direct_ranges
                .holding(address, target.bank)
                .copied()
        };
        let tried = direct_ranges.tried.iter().map(direct_range);
        let argument = Argument {
            arena: arena.head(),
            geometry: self.packed_geometry(),
            cluster_shape: self.cluster_shape,
            direct_cells: arena.cells(self.geometry.first_direct_chunk()),
            direct_tags: arena.tag(self.geometry.first_direct_chunk()),
            read_only: footprint.read_only.iter().map(range).collect(),
            direct_ranges: tried.map(Option::unwrap_or_default).collect(),
        };
        argument.bytes()
    }
}

//! What is decided about a launch before it runs: which memory it may touch, and how many cells it gets.

use super::Miss;
use super::twin::LoadedTwin;
use crate::code::Judged;
use crate::memory;
use crate::session::Session;
use scope_advice_core::model::{ClassId, MemoryKind, Scope, SiteId};
use scope_advice_core::ptx::{KernelCode, Root, RootSource};
use scope_advice_core::shadow::layout::{
    SA_COUNTER_CELLS, SA_LINE_SHIFT, SA_MAX_PLANES, SA_MAX_REGIONS,
};
use scope_advice_core::shadow::{Allocations, Demand, Geometry, Grid, Region, planes};
use scope_advice_core::trace::TracedKernel;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// Where addresses cannot be traced, this much of the program's memory gets word cells at first.
const UNTRACED_SCATTERED_BYTES: u64 = 256 << 20;

/// What a kernel's earlier launches have taught.
#[derive(Default)]
pub struct Learned {
    pub(super) line_overflows: AtomicU32,
    pub(super) word_overflows: AtomicU32,
    /// Memory that looked read-only was written.
    pub(super) wrote_read_only: AtomicBool,
    pub(super) names: OnceLock<TracedKernel>,
}

pub struct Footprint {
    /// The allocations that the sweep keeps apart.
    pub regions: Vec<Region>,
    /// For each root, its place in `regions` if the launch seems not to write there.
    pub read_only: Vec<Option<usize>>,
    /// The scope of the parties that it could signal to.
    pub reach: Scope,
    pub wanted: Geometry,
    /// The overflows of line and word cells that `wanted` makes up for.
    pub overflows: (u32, u32),
}

impl Footprint {
    /// `code` has the kernel's roots, with the launch's arguments and the twin if there is one.
    pub fn new(
        s: &Session,
        device: u32,
        kernel: &Judged,
        code: Option<(&KernelCode, &[Vec<u8>], Option<&LoadedTwin>)>,
    ) -> Footprint {
        let mut uses: Vec<(Region, Root)> = Vec::new();
        let (mut places, mut untraced, mut untraced_writes, mut reach) =
            (Vec::new(), true, true, Scope::Sys);
        if let Some((code, arguments, twin)) = code {
            (untraced, untraced_writes) = (code.untraced_accesses, code.untraced_writes);
            reach = if code.untraced_strong {
                Scope::Sys
            } else {
                Scope::Gpu
            };
            for root in &code.roots {
                let address = address_of(root, arguments, twin);
                let region = address.and_then(|address| region_at(s, address));
                let kind = region
                    .as_ref()
                    .map(|region| s.allocations.lock().kind(region, device));
                if root.strong && kind != Some(MemoryKind::Device) && address != Some(0) {
                    reach = Scope::Sys;
                }
                // An index can be taken for a pointer, and a pointer can be given before its allocation.
                if region.is_none() && address != Some(0) {
                    (untraced, untraced_writes) = (true, untraced_writes || root.written);
                }
                places.push(region.map(|region| add_use(&mut uses, region, root)));
            }
        }

        let mut all = s.allocations.lock();
        let may_skip =
            !untraced_writes && !kernel.learned.wrote_read_only.load(Relaxed) && !s.traces();
        let is_read_only = |&place: &usize| {
            let (region, used) = &uses[place];
            let is_private = all.kind(region, device) == MemoryKind::Device;
            may_skip
                && is_private
                && !used.written
                && place < SA_MAX_REGIONS as usize
                && region.base % (1 << SA_LINE_SHIFT) == 0
        };
        let read_only = Vec::from_iter(places.iter().map(|place| place.filter(is_read_only)));
        // A read-only allocation needs no cells, unless a load that cannot skip its hook reads it.
        let is_marked = |place: usize| {
            let skips = |root: usize| {
                read_only[root].is_some()
                    && code.is_some_and(|(code, ..)| code.roots[root].always_skippable)
            };
            untraced
                || !(0..places.len())
                    .filter(|&root| places[root] == Some(place))
                    .all(skips)
        };
        let marked = uses
            .iter()
            .enumerate()
            .filter(|(place, _)| is_marked(*place))
            .map(|(_, used)| used);
        let demand = demand(kernel, marked, untraced.then_some(&*all));
        let wanted = match s.verifier.is_some()
            || (s.traces() && code.is_some() && !s.config.recording.cross_check)
        {
            true => Geometry::SMALLEST,
            false => Geometry::for_demand(demand),
        };
        let mut regions = Vec::from_iter(uses.into_iter().map(|(region, _)| region));
        if untraced {
            let others = Vec::from_iter(
                all.largest()
                    .iter()
                    .filter(|region| !regions.contains(region))
                    .cloned(),
            );
            regions.extend(others);
        }
        regions.truncate(SA_MAX_REGIONS as usize);
        Footprint {
            regions,
            read_only,
            reach,
            wanted,
            overflows: (demand.line_overflows, demand.word_overflows),
        }
    }
}

fn address_of(root: &Root, arguments: &[Vec<u8>], twin: Option<&LoadedTwin>) -> Option<u64> {
    match &root.source {
        RootSource::Parameter { index, offset } => Some(u64::from_le_bytes(
            *arguments
                .get(*index as usize)?
                .get(*offset as usize..)?
                .first_chunk()?,
        )),
        RootSource::Variable(name) => twin?.variable(name),
    }
}

fn region_at(s: &Session, address: u64) -> Option<Region> {
    let known = s.allocations.lock().holding(address).cloned();
    known.or_else(|| memory::described(address, "memory of the driver or a module"))
}

fn add_use(uses: &mut Vec<(Region, Root)>, region: Region, root: &Root) -> usize {
    let place = uses
        .iter()
        .position(|(known, _)| known.base == region.base)
        .unwrap_or_else(|| {
            uses.push((region, root.clone()));
            uses.len() - 1
        });
    uses[place].1.written |= root.written;
    uses[place].1.scattered |= root.scattered;
    place
}

/// `everything` is given if the launch may touch memory besides `marked`.
fn demand<'a>(
    kernel: &Judged,
    marked: impl Iterator<Item = &'a (Region, Root)>,
    everything: Option<&Allocations>,
) -> Demand {
    let mut demand = Demand {
        planes: planes(kernel.graph.class_count),
        line_overflows: kernel.learned.line_overflows.load(Relaxed),
        word_overflows: kernel.learned.word_overflows.load(Relaxed),
        ..Demand::default()
    };
    for (region, used) in marked {
        demand.allocations += 1;
        demand.bytes += region.bytes;
        demand.scattered_bytes += if used.scattered { region.bytes } else { 0 };
    }
    if let Some(all) = everything {
        demand.allocations = demand.allocations.max(all.count());
        demand.bytes = demand.bytes.max(all.bytes());
        demand.scattered_bytes = demand
            .scattered_bytes
            .max(all.bytes().min(UNTRACED_SCATTERED_BYTES));
    }
    demand
}

pub struct Plan {
    pub ticket: u64,
    pub kernel: Arc<Judged>,
    pub grid: Grid,
    pub cluster_shape: u32,
    pub geometry: Geometry,
    pub footprint: Footprint,
    pub counters: Arc<[SiteId]>,
    /// Classes whose loads are not recorded in the read-only regions.
    pub skipped: Vec<ClassId>,
    /// For SASS: the code's address and length, and the address of its table of instructions.
    pub machine_code: Option<(u64, u64, u64)>,
}

impl Plan {
    /// The grid's cluster shape, if the shadow can hold such a launch.
    pub fn check(kernel: &Judged, grid: &Grid, counters: usize) -> Result<u32, Miss> {
        if planes(kernel.graph.class_count) > SA_MAX_PLANES || counters > SA_COUNTER_CELLS as usize
        {
            return Err(Miss::code(
                "it has more sites than the shadow can tell apart",
            ));
        }
        grid.cluster_shape()
            .ok_or_else(|| Miss::launch("its grid has more blocks than the shadow can tell apart"))
    }

    /// Whether a plan made now would be the same, as far as earlier launches have taught.
    pub fn is_current(&self) -> bool {
        let learned = &self.kernel.learned;
        self.footprint.overflows
            == (
                learned.line_overflows.load(Relaxed),
                learned.word_overflows.load(Relaxed),
            )
            && (self.skipped.is_empty() || !learned.wrote_read_only.load(Relaxed))
    }

    pub fn packed_geometry(&self) -> u64 {
        self.geometry.packed(self.counters.len() as u32)
    }

    /// The parameter that a twin has besides the kernel's own.
    pub fn twin_argument(&self, arena: u64) -> Vec<u8> {
        let range = |place: &Option<usize>| {
            place.map_or([0; 2], |place| {
                [
                    self.footprint.regions[place].base,
                    self.footprint.regions[place].bytes,
                ]
            })
        };
        let head = [arena, self.packed_geometry(), self.cluster_shape.into()];
        head.into_iter()
            .chain(self.footprint.read_only.iter().flat_map(range))
            .flat_map(u64::to_le_bytes)
            .collect()
    }
}

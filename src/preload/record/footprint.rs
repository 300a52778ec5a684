//! A guess at the memory that a launch will touch. It sizes the shadow and picks the loads that skip
//! their hooks; the sweep then shows whether those could.

use super::twin::LoadedTwin;
use crate::code::Judged;
use crate::session::Session;
use crate::{driver, memory};
use scope_advice_core::model::{MemoryKind, Scope};
use scope_advice_core::ptx::{KernelCode, Root, RootSource};
use scope_advice_core::shadow::layout::{SA_LINE_SHIFT, SA_MAX_REGIONS};
use scope_advice_core::shadow::{Allocations, Demand, Geometry, Grid, Region, planes};
use std::sync::atomic::Ordering::Relaxed;

/// Where addresses cannot be traced, this much of the program's memory gets word cells at first.
const UNTRACED_SCATTERED_BYTES: u64 = 256 << 20;
/// A launch is expected to cover an allocation of up to this size for each of its threads.
const EXPECTED_BYTES_PER_THREAD: u64 = 4096;

pub struct Footprint {
    /// The allocations that the sweep keeps apart.
    pub regions: Vec<Region>,
    /// For each root, its place in `regions` if the launch seems not to write there.
    pub read_only: Vec<Option<usize>>,
    /// The places of the regions whose lines it is expected to mark.
    pub expected: Vec<usize>,
    /// The scope of the parties that it could signal to.
    pub reach: Scope,
    pub wanted: Geometry,
    /// The overflows of line and word cells that `wanted` makes up for.
    pub overflows: (u32, u32),
}

/// A PTX kernel with one launch's arguments.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub code: &'a KernelCode,
    pub arguments: &'a [Vec<u8>],
    pub twin: Option<&'a LoadedTwin>,
}

/// What all the roots in one allocation do there.
struct Use {
    region: Region,
    written: bool,
    scattered: bool,
    always_skippable: bool,
}

struct Uses {
    all: Vec<Use>,
    /// For each root, its place in `all`.
    places: Vec<Option<usize>>,
    untraced: bool,
    untraced_writes: bool,
    untraced_strong: bool,
}

impl Inputs<'_> {
    fn bytes_of(&self, root: &Root) -> Option<&[u8]> {
        let RootSource::Parameter { index, offset } = root.source else {
            return None;
        };
        self.arguments.get(index as usize)?.get(offset as usize..)
    }

    fn address_of(&self, root: &Root) -> Option<u64> {
        match &root.source {
            RootSource::Variable(name) => self.twin?.variable(name),
            _ => Some(u64::from_le_bytes(*self.bytes_of(root)?.first_chunk()?)),
        }
    }

    fn scatters(&self, root: &Root, grid: &Grid) -> bool {
        match root.tensor_map {
            true => !self
                .bytes_of(root)
                .is_some_and(driver::boxes_are_whole_lines),
            false => {
                root.scattered
                    || !grid.threads[0].is_multiple_of(32)
                    || self
                        .address_of(root)
                        .is_some_and(|at| at % (1 << SA_LINE_SHIFT) != 0)
            }
        }
    }
}

impl Uses {
    const UNKNOWN: Uses = Uses {
        all: Vec::new(),
        places: Vec::new(),
        untraced: true,
        untraced_writes: true,
        untraced_strong: true,
    };

    fn of(s: &Session, inputs: Inputs, grid: &Grid) -> Uses {
        let KernelCode {
            untraced_accesses: untraced,
            untraced_writes,
            untraced_strong,
            ..
        } = *inputs.code;
        let mut uses = Uses {
            untraced,
            untraced_writes,
            untraced_strong,
            ..Uses::UNKNOWN
        };
        for root in &inputs.code.roots {
            let address = inputs.address_of(root);
            let known = address.and_then(|address| s.allocations.lock().holding(address).cloned());
            let region = known.or_else(|| memory::described(address.filter(|&at| at != 0)?));
            // An index can be taken for a pointer.
            if region.is_none() && address != Some(0) {
                uses.untraced = true;
                uses.untraced_writes |= root.written;
                uses.untraced_strong |= root.strong;
            }
            let place = region.map(|region| uses.add(region, root, inputs.scatters(root, grid)));
            uses.places.push(place);
        }
        uses
    }

    fn add(&mut self, region: Region, root: &Root, scattered: bool) -> usize {
        let place = (self
            .all
            .iter()
            .position(|known| known.region.base == region.base))
        .unwrap_or_else(|| {
            self.all.push(Use {
                region,
                written: false,
                scattered: false,
                always_skippable: true,
            });
            self.all.len() - 1
        });
        let used = &mut self.all[place];
        used.written |= root.written;
        used.scattered |= scattered;
        used.always_skippable &= root.always_skippable;
        place
    }

    fn demand(&self, marked: &[usize], everything: &Allocations) -> Demand {
        let mut demand = Demand::default();
        for used in marked.iter().map(|&place| &self.all[place]) {
            demand.allocations += 1;
            demand.bytes += used.region.bytes;
            demand.scattered_bytes += if used.scattered { used.region.bytes } else { 0 };
        }
        if self.untraced {
            demand.allocations = demand.allocations.max(everything.count());
            demand.bytes = demand.bytes.max(everything.bytes());
            demand.scattered_bytes = demand
                .scattered_bytes
                .max(everything.bytes().min(UNTRACED_SCATTERED_BYTES));
        }
        demand
    }
}

impl Footprint {
    pub fn new(
        s: &Session,
        device: u32,
        kernel: &Judged,
        grid: &Grid,
        inputs: Option<Inputs>,
    ) -> Footprint {
        let uses = inputs.map_or(Uses::UNKNOWN, |inputs| Uses::of(s, inputs, grid));
        let (learned, mut everything) = (&kernel.learned, s.allocations.lock());
        let is_private = |used: &Use| everything.kind(&used.region, device) == MemoryKind::Device;
        // The roots are a guess, so they must agree with what the process has allocated.
        let stays_on_device =
            !uses.untraced_strong && everything.are_private() && uses.all.iter().all(is_private);

        let may_skip =
            !uses.untraced_writes && !learned.wrote_read_only.load(Relaxed) && !s.traces();
        let is_read_only = |&place: &usize| {
            let used = &uses.all[place];
            may_skip
                && is_private(used)
                && !used.written
                && place < SA_MAX_REGIONS as usize
                && used.region.base.is_multiple_of(1 << SA_LINE_SHIFT)
        };
        let read_only = uses
            .places
            .iter()
            .map(|place| place.filter(is_read_only))
            .collect();
        let marked = Vec::from_iter(
            (0..uses.all.len())
                .filter(|place| !(is_read_only(place) && uses.all[*place].always_skippable)),
        );

        let demand = Demand {
            planes: planes(kernel.graph.class_count),
            copying_blocks: if kernel.has_tensor_copies && !s.traces() {
                grid.block_count()
            } else {
                0
            },
            line_overflows: learned.line_overflows.load(Relaxed),
            word_overflows: learned.word_overflows.load(Relaxed),
            ..uses.demand(&marked, &everything)
        };
        let marks_cells = s.verifier.is_none()
            && (!s.traces() || inputs.is_none() || s.config.recording.cross_check);
        let covered = grid
            .block_count()
            .saturating_mul(u64::from(grid.threads_per_block()) * EXPECTED_BYTES_PER_THREAD);
        let is_expected = |&place: &usize| {
            let used = &uses.all[place];
            marks_cells
                && place < SA_MAX_REGIONS as usize
                && used.region.bytes <= covered
                && demand.planes == 1
        };
        let expected = marked.into_iter().filter(is_expected).collect();

        let mut regions = Vec::from_iter(uses.all.into_iter().map(|used| used.region));
        if uses.untraced {
            let others = Vec::from_iter(
                everything
                    .largest()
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
            expected,
            reach: if stays_on_device {
                Scope::Gpu
            } else {
                Scope::Sys
            },
            wanted: if marks_cells {
                Geometry::for_demand(demand)
            } else {
                Geometry::SMALLEST
            },
            overflows: (demand.line_overflows, demand.word_overflows),
        }
    }
}

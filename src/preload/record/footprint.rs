//! A guess at the memory that a launch will touch. It sizes the shadow and picks the loads that skip
//! their hooks; the sweep then shows whether those could.

use super::capacity::{Capacity, Marked, Untraced};
use super::kernel::KernelInfo;
use super::regions;
use crate::journal::Journal;
use crate::sys::driver;
use scope_advice_core::code::ptx::instrument::Targets;
use scope_advice_core::code::ptx::{KernelCode, Root, RootSource};
use scope_advice_core::model::{MemoryKind, Scope};
use scope_advice_core::shadow::layout::{SA_LINE_SHIFT, SA_MAX_REGIONS};
use scope_advice_core::shadow::{Demand, Grid, Region, banks};
use std::sync::atomic::Ordering::Relaxed;

/// A launch is expected to cover an allocation of up to this size for each of its threads.
const EXPECTED_BYTES_PER_THREAD: u64 = 4096;
/// Or one of up to this many times what the last launch touched: its line cells then take as long to
/// sweep as that did.
const EXPECTED_OVER_TOUCHED: u64 = 16;
/// The line cells of this much memory take no time to sweep.
const ALWAYS_EXPECTED_BYTES: u64 = 32 << 20;

pub struct Footprint {
    /// The allocations that the sweep keeps apart.
    pub regions: Vec<Region>,
    /// For each read-only set of roots, its place in `regions` if the launch seems not to write there.
    pub read_only: Vec<Option<usize>>,
    /// For each root, the start of its allocation.
    pub addresses: Vec<Option<u64>>,
    /// The starts of the allocations that its strong accesses can reach, if all are traced.
    pub strongly_reached: Option<Vec<u64>>,
    /// The places of the regions whose lines it is expected to mark in the tables.
    pub expected: Vec<usize>,
    /// The scope of the parties that it could signal to.
    pub reach: Scope,
    pub capacity: Capacity,
    /// The overflows of line and word cells that `capacity` makes up for.
    pub overflows: (u32, u32),
}

/// A PTX kernel with one launch's arguments.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub code: &'a KernelCode,
    pub arguments: &'a [Vec<u8>],
    /// The addresses of its module's variables. Empty until its replacement is loaded.
    pub variables: &'a [(String, u64)],
    pub direct_ranges: Option<&'a Targets>,
}

/// What all the roots in one allocation do there.
struct Use {
    region: Region,
    written: bool,
    strong: bool,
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
    /// Some access has no root that points to an allocation.
    unplaced: bool,
    unplaced_writes: bool,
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
            RootSource::Variable(name) => Some(self.variables.iter().find(|it| it.0 == *name)?.1),
            _ => Some(u64::from_le_bytes(*self.bytes_of(root)?.first_chunk()?)),
        }
    }

    fn scatters(&self, root: &Root, grid: &Grid) -> bool {
        if root.tensor_map {
            return !(self.bytes_of(root)).is_some_and(driver::boxes_are_whole_lines);
        }
        root.scattered
            || !grid.threads[0].is_multiple_of(32)
            || self
                .address_of(root)
                .is_some_and(|at| at % (1 << SA_LINE_SHIFT) != 0)
    }
}

impl Uses {
    const UNKNOWN: Uses = Uses {
        all: Vec::new(),
        places: Vec::new(),
        untraced: true,
        untraced_writes: true,
        untraced_strong: true,
        unplaced: true,
        unplaced_writes: true,
    };

    fn of(journal: &Journal, inputs: Inputs, grid: &Grid) -> Uses {
        let roots = &inputs.code.roots;
        let mut uses = Uses {
            untraced: roots.untraced_accesses,
            untraced_writes: roots.untraced_writes,
            untraced_strong: roots.untraced_strong,
            ..Uses::UNKNOWN
        };
        for root in &roots.all {
            let address = inputs.address_of(root);
            let known =
                address.and_then(|address| journal.allocations.lock().holding(address).cloned());
            let region = known.or_else(|| regions::described(address.filter(|&at| at != 0)?));
            // An index can be taken for a pointer.
            if region.is_none() && address != Some(0) {
                uses.untraced = true;
                uses.untraced_writes |= root.written;
                uses.untraced_strong |= root.strong;
            }
            let place = region.map(|region| uses.add(region, root, inputs.scatters(root, grid)));
            uses.places.push(place);
        }
        // With only null pointers, it will not run.
        let is_null = |&root: &usize| inputs.address_of(&inputs.code.roots.all[root]) == Some(0);
        let unplaced = Vec::from_iter(inputs.code.roots.doubts.iter().filter(|it| {
            it.roots.iter().all(|&root| uses.places[root].is_none())
                && (it.is_untraced || !it.roots.iter().all(is_null))
        }));
        uses.unplaced = !unplaced.is_empty();
        uses.unplaced_writes = unplaced.iter().any(|it| it.writes);
        uses
    }

    fn add(&mut self, region: Region, root: &Root, scattered: bool) -> usize {
        let known = self.all.iter().position(|it| it.region.base == region.base);
        let place = known.unwrap_or_else(|| {
            self.all.push(Use {
                region,
                written: false,
                strong: false,
                scattered: false,
                always_skippable: true,
            });
            self.all.len() - 1
        });
        let used = &mut self.all[place];
        used.written |= root.written;
        used.strong |= root.strong;
        used.scattered |= scattered;
        used.always_skippable &= root.always_skippable;
        place
    }

    fn places_of(&self, roots: &[usize]) -> impl Iterator<Item = usize> {
        roots.iter().filter_map(|&root| self.places[root])
    }

    fn marked(&self, place: usize, targets: Option<&Targets>) -> Marked<'_> {
        let wanted = targets.iter().flat_map(|targets| &targets.wanted);
        let here = wanted.filter(|(root, _)| self.places[*root] == Some(place));
        Marked {
            region: &self.all[place].region,
            scattered: self.all[place].scattered,
            banks: here.map(|(_, bank)| *bank).collect(),
        }
    }
}

/// The starts of the allocations that a launch seems to write, if all its writes are traced.
pub fn written_allocations(journal: &Journal, inputs: Inputs, grid: &Grid) -> Option<Vec<u64>> {
    let uses = Uses::of(journal, inputs, grid);
    let written = uses.all.iter().filter(|it| it.written);
    (!uses.untraced_writes).then(|| written.map(|it| it.region.base).collect())
}

impl Footprint {
    /// Among its `regions`.
    pub fn place_of(&self, address: u64) -> Option<usize> {
        self.regions
            .iter()
            .position(|region| region.span().contains(&address))
    }

    pub fn new(
        journal: &Journal,
        device: u32,
        kernel: &KernelInfo,
        grid: &Grid,
        inputs: Option<Inputs>,
    ) -> Footprint {
        let uses = inputs.map_or(Uses::UNKNOWN, |inputs| Uses::of(journal, inputs, grid));
        let (learned, mut everything) = (&kernel.learned, journal.allocations.lock());
        let is_private = |used: &Use| everything.kind(&used.region, device) == MemoryKind::Device;
        // The roots are a guess, so they must agree with what the process has allocated.
        let stays_on_device =
            !uses.untraced_strong && everything.are_private() && uses.all.iter().all(is_private);

        let may_skip = !uses.unplaced_writes
            && !learned.wrote_read_only.load(Relaxed)
            && journal.mode.takes_shortcuts();
        let is_read_only = |&place: &usize| {
            let used = &uses.all[place];
            may_skip
                && is_private(used)
                && !used.written
                && place < SA_MAX_REGIONS as usize
                && used.region.base.is_multiple_of(1 << SA_LINE_SHIFT)
        };
        let sets = inputs.map_or(&[][..], |it| &it.code.roots.read_only_sets);
        let read_only = Vec::from_iter(sets.iter().map(|it| uses.places_of(it).find(is_read_only)));
        let is_skipped = |place: usize| {
            let mut sets = sets.iter().zip(&read_only);
            uses.all[place].always_skippable
                && sets.all(|(set, own)| {
                    *own == Some(place) || uses.places_of(set).all(|it| it != place)
                })
        };
        let places = Vec::from_iter((0..uses.all.len()).filter(|&place| !is_skipped(place)));

        let logs_copies = kernel.has_tensor_copies && journal.mode.takes_shortcuts();
        let demand = Demand {
            banks: banks(kernel.class_count()),
            copying_blocks: if logs_copies { grid.block_count() } else { 0 },
            line_overflows: learned.line_overflows.load(Relaxed),
            word_overflows: learned.word_overflows.load(Relaxed),
            held_bytes: everything.bytes(),
            ..Demand::default()
        };
        let marks_cells = journal.mode.marks_shadow(inputs.is_some());
        let threads = grid
            .block_count()
            .saturating_mul(grid.threads_per_block().into());
        let touched = learned.last_bytes.load(Relaxed);
        let covered = (threads.saturating_mul(EXPECTED_BYTES_PER_THREAD))
            .max(touched.saturating_mul(EXPECTED_OVER_TOUCHED))
            .max(ALWAYS_EXPECTED_BYTES);

        let mut regions = Vec::from_iter(uses.all.iter().map(|used| used.region.clone()));
        if uses.untraced {
            let others = everything.largest().iter();
            let others = Vec::from_iter(others.filter(|region| !regions.contains(region)).cloned());
            regions.extend(others);
        }
        regions.truncate(SA_MAX_REGIONS as usize);

        let is_expected = |place: usize| regions.get(place).is_some_and(|it| it.bytes <= covered);
        let targets = inputs.and_then(|inputs| inputs.direct_ranges);
        let mark = |&place: &usize| uses.marked(place, targets.filter(|_| is_expected(place)));
        let marked = Vec::from_iter(places.iter().map(mark));
        let capacity = match inputs {
            _ if !marks_cells => Capacity::least(),
            Some(_) => {
                let named = uses.all.iter().map(|it| it.region.bytes).sum();
                let untraced = Untraced {
                    all: &everything,
                    except_bytes: if uses.unplaced { 0 } else { named },
                };
                Capacity::for_replacement(demand, &marked, uses.untraced.then_some(untraced))
            }
            None => {
                let likely = regions.iter().filter(|region| region.bytes <= covered);
                Capacity::for_sass(demand, likely.collect(), &everything)
            }
        };
        let in_tables = |&(place, marked): &(usize, &Marked)| {
            marks_cells
                && demand.banks == 1
                && is_expected(place)
                && !marked.is_all_in(&capacity.direct_ranges)
        };
        let expected = places.into_iter().zip(&marked).filter(in_tables);
        let expected = expected.map(|(place, _)| place).collect();
        let base = |place: &Option<usize>| Some(uses.all[(*place)?].region.base);
        let strong = uses.all.iter().filter(|it| it.strong);
        Footprint {
            strongly_reached: (!uses.untraced_strong)
                .then(|| strong.map(|it| it.region.base).collect()),
            regions,
            read_only,
            expected,
            reach: match stays_on_device {
                true => Scope::Gpu,
                false => Scope::Sys,
            },
            capacity,
            addresses: uses.places.iter().map(base).collect(),
            overflows: (demand.line_overflows, demand.word_overflows),
        }
    }
}

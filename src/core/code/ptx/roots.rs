//! A guess at the allocations that a kernel touches, by the parameter or variable that names each.
//!
//! Nothing rests on its being right: it sizes the shadow, names the direct ranges to try first, and picks loads
//! whose hooks may be skipped inside a range that the sweep then shows to be unwritten.

use super::dataflow::{Base, Exact, Point, Traces, Value};
use super::graph::SitesAt;
use super::isa::{Extent, Touch};
use super::syntax::StateSpace;
use crate::model::{Barrier, Op, SiteGraph, Space, Strength};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

/// Each has a range in an instrumented kernel's parameter.
const MOST_READ_ONLY_SETS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RootSource {
    /// The pointer in the eight bytes at `offset` of a kernel parameter.
    Parameter {
        index: u32,
        offset: u32,
    },
    Variable(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Root {
    pub source: RootSource,
    pub written: bool,
    /// Some access to it is atomic, ordered or volatile.
    pub strong: bool,
    /// In some access, a warp may not cover whole lines.
    pub scattered: bool,
    /// The pointer opens a tensor map that is passed by value.
    pub tensor_map: bool,
    /// Every access that is traced to it is a load that may skip its hook inside a read-only range.
    pub always_skippable: bool,
}

/// The roots that some accesses may start from. A stride among the parameters looks like one too, so only
/// a launch shows which is the pointer.
pub type RootSet = Vec<usize>;

/// A kind of access whose address may lead back to none of its roots, as a launch will show.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Doubt {
    pub roots: RootSet,
    /// It may start from a pointer in memory instead.
    pub is_untraced: bool,
    pub writes: bool,
}

/// The guesses about one access.
#[derive(Debug)]
pub struct Reach {
    pub roots: Vec<usize>,
    pub scattered: bool,
    /// From one lane's address to the next one's.
    pub lane_stride: Exact,
}

#[derive(Debug, Default)]
pub struct Roots {
    pub all: Vec<Root>,
    /// Some access that may be global has an address that leads back to no root.
    pub untraced_accesses: bool,
    pub untraced_writes: bool,
    pub untraced_strong: bool,
    /// Of all accesses but the loads whose lanes all read one address, which touch few words.
    pub doubts: BTreeSet<Doubt>,
    /// Those that nothing writes, and that the kernel's own statements load plainly from.
    pub read_only_sets: Vec<RootSet>,
    /// By such a statement, its place in `read_only_sets`.
    pub(super) read_only: HashMap<usize, usize>,
    pub(super) reaches: HashMap<Point, Reach>,
}

impl Roots {
    pub(super) fn find(traces: &Traces, graph: &SiteGraph, sites_at: &SitesAt) -> Roots {
        let in_split_warps = in_split_warps(graph, sites_at);
        let mut found = Roots::default();
        let mut roots = BTreeMap::new();
        let mut accesses = Vec::new();
        let in_built_maps = addresses_put_in_maps(traces);
        for (point, _) in traces.program.live() {
            for touch in traces.program.effect(point).touches() {
                if !traces.may_be_global(point, touch) || touch.extent == Extent::Unaddressed {
                    continue;
                }
                let address = traces.operand(point, touch.address);
                let (sources, tensor_map) = candidates(traces, touch, &address, &in_built_maps);
                let (written, strong) = (touch.kind.writes(), touch.strength != Strength::Plain);
                // Nothing says which devices can reach the driver's memory.
                found.untraced_strong |= strong && address.bases().contains(&Base::Driver);
                let width = touch.extent.width().filter(|width| *width >= 4);
                let scattered = width.is_none_or(|width| address.stride != Exact::Is(width.into()))
                    || !address.skew.keeps_lines_whole()
                    || in_split_warps.contains(&point);
                let may_skip = point.frame == 0
                    && traces.space(point, touch) == Some(Space::Global)
                    && touch.extent.width().is_some()
                    && !(written || strong);
                let reach = Reach {
                    roots: Vec::new(),
                    scattered,
                    lane_stride: address.stride,
                };
                accesses.push((point, sources.clone(), reach, written, may_skip));
                for source in sources {
                    let Some(source) = source else {
                        found.untraced_accesses = true;
                        found.untraced_writes |= written;
                        found.untraced_strong |= strong;
                        continue;
                    };
                    let root = roots.entry(source.clone()).or_insert(Root {
                        source,
                        written,
                        strong,
                        scattered,
                        tensor_map,
                        always_skippable: true,
                    });
                    root.written |= written;
                    root.strong |= strong;
                    root.scattered |= scattered;
                    root.tensor_map |= tensor_map;
                }
            }
        }
        found.all = roots.into_values().collect();
        for (point, sources, reach, written, may_skip) in accesses {
            let index_of = |source| {
                found
                    .all
                    .binary_search_by_key(&source, |it| &it.source)
                    .ok()
            };
            let set = RootSet::from_iter(sources.iter().flatten().filter_map(index_of));
            match may_skip.then(|| found.read_only_set(&set)).flatten() {
                Some(place) => _ = found.read_only.insert(point.statement, place),
                None => (set.iter()).for_each(|&root| found.all[root].always_skippable = false),
            }
            let reach = found.reaches.entry(point).or_insert(reach);
            reach.roots.extend(&set);
            if !sources.is_empty() && (written || reach.lane_stride != Exact::Is(0)) {
                found.doubts.insert(Doubt {
                    roots: set,
                    is_untraced: sources.contains(&None),
                    writes: written,
                });
            }
        }
        found
    }

    fn read_only_set(&mut self, set: &RootSet) -> Option<usize> {
        let sets = &mut self.read_only_sets;
        let is_read_only = !set.is_empty() && set.iter().all(|&root| !self.all[root].written);
        if is_read_only && !sets.contains(set) && sets.len() < MOST_READ_ONLY_SETS {
            sets.push(set.clone());
        }
        sets.iter().position(|known| known == set)
    }
}

/// The base addresses of the tensor maps that the kernel builds.
fn addresses_put_in_maps(traces: &Traces) -> Value {
    let replacements = (traces.program.live()).filter(|(_, instruction)| {
        instruction.name() == "tensormap" && instruction.has("global_address")
    });
    replacements.fold(Value::default(), |all, (point, _)| {
        all.join(&traces.operand(point, 1))
    })
}

/// The roots that an access may touch, with `None` for an untraced one, and whether it goes through
/// a tensor map among the parameters.
fn candidates(
    traces: &Traces,
    touch: &Touch,
    address: &Value,
    in_built_maps: &Value,
) -> (Vec<Option<RootSource>>, bool) {
    let parameters = &traces.program.body(0).declarations;
    let parameter = |index: u32, offset: u32| {
        let fits = u64::from(offset) + 8 <= parameters[index as usize].bytes;
        fits.then_some(RootSource::Parameter { index, offset })
    };
    let bases = match (touch.extent, &address.bases()[..], address.offset) {
        (Extent::Tensor { .. }, &[Base::Parameter(index)], Exact::Is(offset)) => {
            let offset = u32::try_from(offset).ok();
            return (vec![offset.and_then(|it| parameter(index, it))], true);
        }
        (Extent::Tensor { .. }, ..) => in_built_maps.bases(),
        _ => address.bases(),
    };
    if bases.is_empty() {
        return (vec![None], false);
    }
    let source = |base: &Base| match *base {
        Base::Argument { index, offset } => Some(parameter(index, offset)),
        Base::ModuleVariable(index) => {
            let variable = &traces.module.variables[index];
            (variable.space == StateSpace::Global)
                .then(|| Some(RootSource::Variable(variable.name.clone())))
        }
        Base::Untraced | Base::Function(_) => Some(None),
        Base::Parameter(_) | Base::Variable(..) | Base::Driver => None,
    };
    (bases.iter().filter_map(source).collect(), false)
}

/// The instructions that follow a branch on a value from global memory, with no block barrier or warp
/// instruction since. Lanes that have parted at a spin or a search seldom run together again before one.
fn in_split_warps(graph: &SiteGraph, sites_at: &SitesAt) -> HashSet<Point> {
    let decides =
        |op: &Op| matches!(op, Op::Access(read) if read.class.is_some() && !read.steers.is_empty());
    let starts = graph.sites.iter().filter(|site| decides(&site.op));
    let mut pending = Vec::from_iter(starts.flat_map(|site| &site.next));
    let mut is_split = vec![false; graph.sites.len()];
    while let Some(&id) = pending.pop() {
        let site = graph.site(id);
        let joins = matches!(
            site.op,
            Op::Barrier(Barrier::Block { .. } | Barrier::Warp(_))
        );
        if !joins && !std::mem::replace(&mut is_split[id.index()], true) {
            pending.extend(&site.next);
        }
    }
    let split = sites_at
        .iter()
        .filter(|(_, sites)| sites.iter().any(|id| is_split[id.index()]));
    split.map(|(point, _)| *point).collect()
}

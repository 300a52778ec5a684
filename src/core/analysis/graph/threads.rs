//! Which threads of a block run each site, by the branches on their index.
//!
//! Threads that take the same ways are one kind. In doubt a thread may take any way, and is not sure to.

use super::flow::Flow;
use crate::model::{Facts, SiteGraph, SiteId, Term, ThreadSelection};
use fixedbitset::FixedBitSet;
use std::collections::{BTreeMap, BTreeSet, HashMap};

const WARP: u32 = 32;
const LARGEST_BLOCK: u32 = 1024;
/// With more terms than this, threads are not told apart.
const MOST_TERMS: usize = 4096;

/// A bit for each kind of thread.
pub type Kinds = u64;

/// What each branch on the thread's index does for one thread. `None` if it may go either way.
type Outcomes = Vec<Option<bool>>;

#[derive(Default)]
pub struct Threads {
    /// By kind: how many threads of a block are of it.
    counts: Vec<u32>,
    /// The kinds of one block. A recording lacks a block's shape, so each likely one has its own.
    pub blocks: Vec<Kinds>,
    /// The kinds that share a warp.
    pub warps: Vec<Kinds>,
    /// For an edge from a branch on the thread's index: those that cannot take it.
    barred: HashMap<(SiteId, SiteId), Kinds>,
    /// By site: those that may run it.
    running: Vec<Kinds>,
    /// Sites that fewer threads may run than seem to.
    unclear: FixedBitSet,
}

impl Threads {
    pub fn new(flow: &Flow, facts: &Facts) -> Threads {
        let (code, selection) = (flow.code, &flow.code.selection);
        let size = facts.threads_per_block.clamp(1, LARGEST_BLOCK);
        let is_site = |site: &SiteId| site.index() < code.sites.len();
        let mut threads = Threads {
            unclear: flow.dependents(selection.unclear.iter().copied().filter(is_site)),
            ..Threads::default()
        };
        let is_usable = selection.terms.len() <= MOST_TERMS
            && selection.branches.len() <= code.sites.len()
            && selection.branches.iter().all(|it| is_site(&it.site));
        let mut rows = vec![size];
        rows.extend((selection.uses_rows && size > WARP).then_some(WARP));
        if is_usable && rows.iter().all(|&row| threads.add_shape(code, size, row)) {
            threads.running = threads.spread(code);
            // A shape in which no thread runs a site that did run is not the launch's.
            let ran = || {
                facts
                    .executions
                    .keys()
                    .map(|it| threads.running[it.index()])
            };
            (threads.blocks).retain(|block| ran().all(|kinds| kinds & block != 0));
            if !threads.blocks.is_empty() {
                return threads;
            }
        }
        Threads {
            counts: vec![size],
            blocks: vec![1],
            warps: vec![1],
            barred: HashMap::new(),
            running: vec![1; code.sites.len()],
            unclear: threads.unclear,
        }
    }

    pub fn running(&self, site: SiteId) -> Kinds {
        self.running[site.index()]
    }

    /// Those that may go along this edge.
    pub fn taking(&self, from: SiteId, to: SiteId) -> Kinds {
        self.running(from) & !self.barred.get(&(from, to)).unwrap_or(&0)
    }

    /// Whether a condition that is not understood may leave the site to fewer threads.
    pub fn is_unclear(&self, site: SiteId) -> bool {
        self.unclear[site.index()]
    }

    pub fn count(&self, kinds: Kinds) -> u64 {
        let each = self.counts.iter().enumerate();
        let chosen = each.filter(|(kind, _)| kinds >> kind & 1 == 1);
        chosen.map(|(_, &count)| u64::from(count)).sum()
    }

    /// False if there are too many kinds.
    fn add_shape(&mut self, code: &SiteGraph, size: u32, row: u32) -> bool {
        let of_thread = |thread| outcomes(&code.selection, thread, size, row);
        let all = Vec::from_iter((0..size).map(of_thread));
        let mut warps: BTreeMap<BTreeSet<&Outcomes>, BTreeMap<&Outcomes, u32>> = BTreeMap::new();
        for warp in all.chunks(WARP as usize) {
            let alike = warps.entry(warp.iter().collect()).or_default();
            warp.iter()
                .for_each(|it| *alike.entry(it).or_default() += 1);
        }
        let mut block = 0;
        for kinds in warps.into_values() {
            let mut warp = 0;
            for (outcomes, count) in kinds {
                let Some(kind) = Kinds::checked_shl(1, self.counts.len() as u32) else {
                    return false;
                };
                self.counts.push(count);
                warp |= kind;
                for (branch, outcome) in code.selection.branches.iter().zip(outcomes) {
                    for &way in &code.site(branch.site).next {
                        if *outcome == Some(way != branch.if_true) {
                            *self.barred.entry((branch.site, way)).or_default() |= kind;
                        }
                    }
                }
            }
            self.warps.push(warp);
            block |= warp;
        }
        self.blocks.push(block);
        true
    }

    fn spread(&self, code: &SiteGraph) -> Vec<Kinds> {
        let mut running = vec![0; code.sites.len()];
        let everyone = self.blocks.iter().fold(0, |all, block| all | block);
        let mut pending = vec![(SiteId::ENTRY, everyone)];
        while let Some((site, kinds)) = pending.pop() {
            let Some(known) = running
                .get_mut(site.index())
                .filter(|it| kinds & !**it != 0)
            else {
                continue;
            };
            *known |= kinds;
            let ways = code.site(site).next.iter();
            pending
                .extend(ways.map(|&to| (to, kinds & !self.barred.get(&(site, to)).unwrap_or(&0))));
        }
        running
    }
}

/// For one thread of a block of `size`, in rows of `row`.
fn outcomes(selection: &ThreadSelection, thread: u32, size: u32, row: u32) -> Outcomes {
    let index = [thread % row, thread / row, 0].map(i64::from);
    let extent = [row, size.div_ceil(row), 1].map(i64::from);
    let mut values = Vec::with_capacity(selection.terms.len());
    let value = |values: &[Option<i64>], term: u32| *values.get(term as usize)?;
    for &term in &selection.terms {
        values.push(match term {
            Term::Number(number) => Some(number),
            Term::Thread(dimension) => index.get(usize::from(dimension)).copied(),
            Term::BlockSize(dimension) => extent.get(usize::from(dimension)).copied(),
            Term::Lane => Some((thread % WARP).into()),
            Term::Open => None,
            Term::Apply(operator, left, right) => {
                operator.apply(value(&values, left), value(&values, right))
            }
        });
    }
    let conditions = selection
        .branches
        .iter()
        .map(|it| value(&values, it.condition));
    conditions.map(|it| Some(it? != 0)).collect()
}

//! Decides one operation at a time, for all its copies in all kernels and launches, against the
//! program with the earlier advice applied. That is what makes the advice valid all together.

use super::cost;
use super::evidence::{Assumed, ConcurrentKernels, Evidence, ran};
use crate::analysis::Options;
use crate::analysis::graph::operations::{Edited, Operation, Operations};
use crate::analysis::rules::need::{Candidate, Need};
use crate::analysis::rules::paper::Reading;
use crate::analysis::rules::query::CachedScenario;
use crate::model::{
    Advice, Confidence, Edit, Order, ProxySpace, Recording, Rework, Scope, Semantics, SiteId,
    SiteKind,
};
use std::cmp::Reverse;

pub struct Solver<'a> {
    pub recording: &'a Recording,
    pub operations: Operations,
    /// By kernel. `None` for one whose code was not read.
    evidence: Vec<Option<Evidence<'a>>>,
    pub(super) concurrent: ConcurrentKernels,
    pub(super) options: Options,
}

/// What an operation needs in each scenario that it must suit.
pub struct Solution<'s, 'a> {
    pub needs: Vec<(&'s CachedScenario<'a>, Need)>,
    /// The weakest form that suits them all. It may be the one that the operation has.
    pub edit: Edit,
}

impl Solution<'_, '_> {
    /// Whether a recorded launch needs all the scope that is left.
    pub fn has_facts_for_its_scope(&self) -> bool {
        let scope = self.edit.scope().unwrap_or(Scope::Block);
        let mut recorded = self.needs.iter().filter(|(cached, _)| cached.run.is_some());
        scope == Scope::Block || recorded.any(|(_, need)| need.scope == scope)
    }
}

/// Why an operation gets no advice, whatever the rules say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blocker {
    Unknown,
    Unreached,
    /// The SASS recorder did not count it, and can only infer that it may have run.
    MaybeUnreached,
    /// A proxy fence of another kind than `async`, or one in machine code.
    ProxyFence,
    NearRace,
    BeforeTrap,
}

impl<'a> Solver<'a> {
    pub fn new(recording: &'a Recording, options: &Options) -> Self {
        Solver::beside(recording, ConcurrentKernels::of(recording), options)
    }

    /// For a recording that may lack the kernels which ran beside its own.
    pub(super) fn beside(
        recording: &'a Recording,
        concurrent: ConcurrentKernels,
        options: &Options,
    ) -> Self {
        let operations = Operations::new(recording);
        let evidence_of = |index: usize| {
            let is_read = !recording.kernels[index].graph.sites.is_empty();
            is_read.then(|| Evidence::new(recording, index, concurrent, options))
        };
        Solver {
            recording,
            operations,
            evidence: (0..recording.kernels.len()).map(evidence_of).collect(),
            concurrent,
            options: options.clone(),
        }
    }

    pub fn all_evidence(&self) -> impl Iterator<Item = &Evidence<'a>> {
        self.evidence.iter().flatten()
    }

    /// The kernels that hold an operation, each with its copies.
    pub fn kernels(&self, index: usize) -> impl Iterator<Item = (&Evidence<'a>, &[SiteId])> {
        let copies = self.operations.list[index].copies.iter();
        copies.filter_map(|(&kernel, sites)| Some((self.evidence[kernel].as_ref()?, &sites[..])))
    }

    pub fn evidence(&self, index: usize) -> impl Iterator<Item = &Evidence<'a>> {
        self.kernels(index).map(|(evidence, _)| evidence)
    }

    /// By warps, in all recorded launches.
    pub fn executions(&self, index: usize) -> u64 {
        let counts = self.kernels(index).flat_map(|(evidence, sites)| {
            let facts = evidence.kernel.facts.iter();
            facts.flat_map(move |facts| sites.iter().filter_map(|site| facts.executions.get(site)))
        });
        counts.fold(0, |sum, &count| sum.saturating_add(count))
    }

    /// What all executions cost after this edit. If none was counted, what one costs.
    pub fn cycles(&self, index: usize, edit: Edit) -> u64 {
        self.cycles_each(index, edit)
            .saturating_mul(self.executions(index).max(1))
    }

    /// With its gain, and no reason yet.
    pub fn advice(&self, index: usize, confidence: Confidence, edit: Edit) -> Advice {
        let written = self.operations.list[index].semantics;
        let [before, after] = [Edit::Set(written), edit].map(|it| self.cycles(index, it));
        Advice {
            gain_cycles: before.saturating_sub(after),
            ..Advice::new(confidence, written, edit)
        }
    }

    pub(super) fn cycles_each(&self, index: usize, edit: Edit) -> u64 {
        let kind = self.operations.list[index].kind;
        let mut kernels = self.evidence(index).map(|it| it.kernel);
        // Without one-way fences, the patch has to write `acq_rel`.
        let is_two_way = kind == SiteKind::Fence && !kernels.all(|it| it.has_one_way_fences());
        let built = match edit.semantics() {
            Some(to) if is_two_way => Edit::Set(Semantics {
                order: Order::AcqRel,
                ..to
            }),
            _ => edit,
        };
        cost::cycles(kind, built, self.proxy_space(index))
    }

    /// The state space that all copies of an async proxy fence have, if they can be judged.
    pub fn proxy_space(&self, index: usize) -> Option<ProxySpace> {
        let mut spaces = self.kernels(index).flat_map(|(evidence, sites)| {
            let code = &evidence.kernel.graph;
            sites
                .iter()
                .map(|&it| code.op(it).proxy_space().filter(|_| code.is_scoped(it)))
        });
        let first = spaces.next()?;
        first.filter(|_| spaces.all(|it| it == first))
    }

    /// All operations, the greatest total cost first.
    pub fn worklist(&self) -> Vec<usize> {
        let mut worklist: Vec<_> = (0..self.operations.list.len()).collect();
        let written = |index: usize| Edit::Set(self.operations.list[index].semantics);
        worklist.sort_by_cached_key(|&index| Reverse(self.cycles(index, written(index))));
        worklist
    }

    pub fn blocker(&self, index: usize) -> Option<Blocker> {
        let operation = &self.operations.list[index];
        let any = |test: &dyn Fn(&Evidence, &[SiteId]) -> bool| {
            self.kernels(index)
                .any(|(evidence, sites)| test(evidence, sites))
        };
        let is_unseen = any(&|evidence, _| evidence.may_have_run_unseen());
        let orders = operation.semantics.order != Order::Relaxed;
        Some(if any(&|evidence, _| !evidence.unknown.is_empty()) {
            Blocker::Unknown
        } else if operation.kind == SiteKind::ProxyFence && self.proxy_space(index).is_none() {
            Blocker::ProxyFence
        } else if !is_unseen
            && !any(&|it, sites| it.kernel.facts.iter().any(|facts| ran(facts, sites)))
        {
            Blocker::Unreached
        } else if orders && any(&|it, sites| sites.iter().any(|&site| it.races.is_near(site))) {
            Blocker::NearRace
        } else if any(&|it, sites| sites.iter().any(|&site| it.flow().traps(site))) {
            Blocker::BeforeTrap
        } else if !is_unseen && self.executions(index) == 0 {
            Blocker::MaybeUnreached
        } else {
            return None;
        })
    }

    /// `None` if there is no evidence under these assumptions, or a kernel is too large.
    pub fn solve(
        &self,
        index: usize,
        edited: &Edited,
        assumed: Assumed,
    ) -> Option<Solution<'_, 'a>> {
        let scenarios = self
            .kernels(index)
            .flat_map(|(evidence, sites)| evidence.scenarios(sites, assumed));
        self.solve_in(scenarios, index, edited, assumed.ordinary_flags)
    }

    /// Whether this advice follows from the code alone.
    pub fn suits_any_input(&self, index: usize, edited: &Edited, edit: Edit) -> bool {
        let scenarios = self.evidence(index).map(Evidence::any_input);
        let solution = self.solve_in(scenarios, index, edited, false);
        solution.is_some_and(|solution| edit.includes(solution.edit))
    }

    /// What the published rules see of a gpu-scope fence. `None` if it never ran.
    pub fn paper_reading(&self, index: usize, unedited: &Edited) -> Option<Reading> {
        let candidate = self.candidate(index, unedited)?;
        let readings = self.kernels(index).flat_map(|(evidence, sites)| {
            let scenarios = evidence.as_seen().filter(|(facts, _)| ran(facts, sites));
            scenarios.map(move |(facts, cached)| Reading::of(&cached.query(candidate), facts))
        });
        readings
            .reduce(Reading::and)
            .filter(|_| !self.is_too_large(index))
    }

    /// The code that may hold a copy of the operation's line, and that the recording lacks.
    pub fn hidden_copies(&self, index: usize) -> Vec<&'a str> {
        let place = &self.operations.list[index].place;
        let Some((file, line)) = place.line() else {
            return Vec::new();
        };
        let file = self.recording.sources.get(file).into_iter();
        let copies = file.flat_map(|file| &file.hidden_copies);
        let copies = copies.filter(|copy| copy.lines.contains(&line));
        let unplaced = "an operation that the line information does not place";
        let unplaced = (self.operations.may_hold_more.contains(place)).then_some(unplaced);
        copies
            .map(|copy| copy.holder.as_str())
            .chain(unplaced)
            .collect()
    }

    /// Whether so much was missed that no advice is safe, even for the worst case.
    pub fn forbids_safe_advice(&self, index: usize) -> bool {
        self.evidence(index).any(|it| it.forbids_safe_advice)
            || !self.hidden_copies(index).is_empty()
    }

    pub fn is_too_large(&self, index: usize) -> bool {
        self.evidence(index).any(Evidence::is_too_large)
    }

    fn candidate<'s>(&'s self, operation: usize, edited: &'s Edited) -> Option<Candidate<'s>> {
        Some(Candidate {
            operations: &self.operations,
            edited,
            operation,
            own: edited[operation].semantics()?,
        })
    }

    fn solve_in<'s>(
        &'s self,
        scenarios: impl Iterator<Item = &'s CachedScenario<'a>>,
        index: usize,
        edited: &Edited,
        ordinary_flags: bool,
    ) -> Option<Solution<'s, 'a>> {
        let candidate = self.candidate(index, edited)?;
        let needs = Vec::from_iter(scenarios.map(|it| (it, it.need(candidate, ordinary_flags))));
        let edit = self.weakest(index, needs.iter().map(|(_, need)| need))?;
        (!self.is_too_large(index)).then_some(Solution { needs, edit })
    }

    /// The weakest form of the operation that meets all these needs. `None` if there are none.
    fn weakest<'n>(
        &self,
        index: usize,
        needs: impl Iterator<Item = &'n Need> + Clone,
    ) -> Option<Edit> {
        let Operation {
            kind,
            semantics: written,
            ..
        } = self.operations.list[index];
        let scope = needs.clone().map(|need| need.scope).max()?;
        let order = needs.clone().map(|need| need.order).reduce(Order::join)?;
        if needs.clone().all(|need| need.is_redundant) {
            return Some(Edit::Remove);
        }
        let relaxed = Semantics {
            order: Order::Relaxed,
            ..written
        };
        Some(match (kind, scope) {
            (SiteKind::ProxyFence, _) => {
                let space = needs.filter_map(|need| need.space).reduce(ProxySpace::join);
                let narrower = space.filter(|_| space != self.proxy_space(index));
                narrower.map_or(Edit::Set(written), |it| {
                    Edit::Rework(written, Rework::Space(it))
                })
            }
            (SiteKind::ClusterArrive, _) if order == Order::Relaxed || written == relaxed => {
                Edit::Set(relaxed)
            }
            (SiteKind::ClusterArrive, Scope::Block) => {
                Edit::Rework(relaxed, Rework::BlockFenceBefore)
            }
            // Within a block all orders cost the same, and `__threadfence_block()` is the fence to write.
            (SiteKind::Fence | SiteKind::MbarrierArrive | SiteKind::MbarrierWait, Scope::Block) => {
                Edit::Set(Semantics { scope, ..written })
            }
            (SiteKind::MbarrierArrive | SiteKind::MbarrierWait, _)
                if written.order == Order::Relaxed =>
            {
                Edit::Set(written)
            }
            _ => Edit::Set(Semantics { scope, order }),
        })
    }
}

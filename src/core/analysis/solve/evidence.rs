//! The scenarios that advice for one kernel must suit, and why the recording may not be typical.
//!
//! Missing evidence adds a worse scenario or takes the verdict away. It never takes a scenario away,
//! except under an assumption that the advice then names.

use crate::analysis::Options;
use crate::analysis::graph::flow::Flow;
use crate::analysis::graph::idle::Idle;
use crate::analysis::graph::operations::{place, user_lines};
use crate::analysis::graph::scenario::{Budget, KernelGraph, MOST_STEPS, Scenario};
use crate::analysis::graph::sharing::{self, Memory, Variation, WorstCase};
use crate::analysis::graph::variation;
use crate::analysis::rules::query::CachedScenario;
use crate::analysis::rules::races::{self, Races, asynchronous};
use crate::code::source;
use crate::model::{
    Facts, Gap, GapCause, GapEffect, Group, Kernel, Link, MemoryKind, Op, Outcome, Partner, Place,
    Recording, Run, RunId, Scope, SiteId,
};
use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// The first architecture with clusters.
const CLUSTERS: u32 = 90;

/// What `review` advice may take for granted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Assumed {
    /// Each flag has its own release before its write, and its own acquire after its read.
    pub ordinary_flags: bool,
    /// The CPU leaves managed memory alone while the kernel runs.
    pub cpu_away: bool,
    /// Other launches, other data and other schedules share no more memory than the recorded ones.
    pub typical: bool,
}

impl Assumed {
    pub const ALL: Assumed = Assumed {
        ordinary_flags: true,
        cpu_away: true,
        typical: true,
    };
    pub const PARTS: usize = 3;

    /// With one of its parts given up, if it can be.
    pub fn without(mut self, part: usize, must_be_typical: bool) -> Assumed {
        *[
            &mut self.ordinary_flags,
            &mut self.cpu_away,
            &mut self.typical,
        ][part] = false;
        self.typical |= must_be_typical;
        self
    }
}

/// What kernels that may run side by side can do to each other.
#[derive(Clone, Copy, Default)]
pub struct ConcurrentKernels {
    has_outside_flag: bool,
    spins_plainly: bool,
    /// A recorded launch among them has a flag, which the others may use.
    has_flag: bool,
}

impl ConcurrentKernels {
    pub fn of(recording: &Recording) -> ConcurrentKernels {
        let mut concurrent = ConcurrentKernels::default();
        let overlaps = |kernel: &&Kernel| {
            kernel.worst_case_gaps().next().is_some()
                || partners(kernel).any(|it| it.link == Link::Flags)
        };
        for kernel in recording.kernels.iter().filter(overlaps) {
            let code = &kernel.graph;
            let is_outside = |facts| sharing::outside_flag(code, facts, false).is_some();
            concurrent.has_outside_flag |= kernel.facts.iter().any(is_outside);
            concurrent.has_flag |= kernel.facts.iter().any(|it| sharing::has_flag(code, it));
            concurrent.spins_plainly |= !code.plain_spins().is_empty();
        }
        concurrent
    }
}

struct Recorded<'a> {
    facts: &'a Facts,
    /// With nothing added for safety. Races are sought in this one.
    as_seen: CachedScenario<'a>,
    /// The others, by whether the CPU is away and whether other runs may share more.
    variants: BTreeMap<(bool, bool), CachedScenario<'a>>,
    /// A flag in managed memory, if the launch has no other flag outside the device's own memory.
    managed_flag: Option<&'a Group>,
}

pub struct Evidence<'a> {
    pub kernel: &'a Kernel,
    /// The kernel's number in the recording.
    pub index: usize,
    kernel_graph: Rc<KernelGraph<'a>>,
    recorded: Vec<Recorded<'a>>,
    overlapped: Option<CachedScenario<'a>>,
    concurrent: ConcurrentKernels,
    any_input: OnceCell<CachedScenario<'a>>,
    /// Why no verdict is possible. Clauses.
    pub unknown: BTreeSet<String>,
    /// Why the recorded launches may not be typical. Clauses.
    pub atypical: BTreeSet<String>,
    /// So much was missed that no advice is safe, even for the worst case.
    pub forbids_safe_advice: bool,
    /// The lines with global accesses that no launch reached.
    pub unreached_lines: BTreeSet<Place>,
    /// The lines for which data or timing decides who touches a word.
    pub undecided_lines: BTreeSet<Place>,
    /// Some launches reached lines that others did not.
    pub launches_differ: bool,
    /// The kind of memory that holds a flag which the CPU or another device can reach.
    pub outside: Option<MemoryKind>,
    pub races: Races<'a>,
}

impl<'a> Evidence<'a> {
    pub fn new(
        recording: &'a Recording,
        index: usize,
        concurrent: ConcurrentKernels,
        options: &Options,
    ) -> Self {
        let kernel = &recording.kernels[index];
        let kernel_graph = Rc::new(KernelGraph {
            flow: Flow::new(&kernel.graph),
            budget: Budget::new(options.steps.unwrap_or(MOST_STEPS)),
            without: options.without,
        });
        let mut evidence = Evidence {
            kernel,
            index,
            kernel_graph,
            recorded: Vec::new(),
            overlapped: None,
            concurrent,
            any_input: OnceCell::new(),
            unknown: BTreeSet::new(),
            atypical: BTreeSet::new(),
            forbids_safe_advice: false,
            unreached_lines: BTreeSet::new(),
            undecided_lines: BTreeSet::new(),
            launches_differ: false,
            outside: None,
            races: Races::new(recording, index),
        };
        evidence.read_gaps(recording);
        if evidence.unknown.is_empty() {
            evidence.add_recorded();
            evidence.add_overlapped();
            if evidence.is_inspected() && asynchronous::applies_to(&kernel.graph) {
                let (worst, mut races) = (evidence.any_input(), Races::new(recording, index));
                races.add_faults(&worst.scenario, &faults(worst), false, RunId(0));
                evidence.races = races;
            }
        }
        evidence
    }

    /// The scenarios that an operation with these copies must suit.
    pub fn scenarios(&self, copies: &[SiteId], assumed: Assumed) -> Vec<&CachedScenario<'a>> {
        // No recording shows shared memory, so what a barrier does there counts even if it never ran.
        let op = |&site| self.kernel.graph.op(site);
        let always_counts =
            (copies.iter().map(op)).any(|it| matches!(it, Op::Barrier(_) | Op::ProxyFence(_)));
        let recorded = (self.recorded.iter())
            .filter(|it| ran(it.facts, copies) || !assumed.typical || always_counts)
            .map(|it| {
                let cpu_away = assumed.cpu_away && it.managed_flag.is_some();
                let variant = |varies| it.variants.get(&(cpu_away, varies));
                variant(!assumed.typical)
                    .or(variant(false))
                    .unwrap_or(&it.as_seen)
            });
        let is_open = self.is_inspected()
            || (!self.atypical.is_empty() && !assumed.typical)
            || (always_counts && self.recorded.is_empty() && self.overlapped.is_none());
        let worst = (self.overlapped.iter()).chain(is_open.then(|| self.any_input()));
        recorded.chain(worst).collect()
    }

    /// The worst case: all memory is shared with the whole system.
    pub fn any_input(&self) -> &CachedScenario<'a> {
        self.any_input.get_or_init(|| {
            self.at_worst(WorstCase {
                level: Scope::Sys,
                has_clusters: (self.kernel.arch < CLUSTERS && self.is_inspected()).then_some(false),
                plain_flag_writes: false,
                overlaps: false,
            })
        })
    }

    /// The recorded launches, with nothing added for safety.
    pub fn as_seen(&self) -> impl Iterator<Item = (&'a Facts, &CachedScenario<'a>)> {
        self.recorded.iter().map(|it| (it.facts, &it.as_seen))
    }

    pub fn is_inspected(&self) -> bool {
        self.kernel.facts.is_empty() && self.kernel.gaps.is_empty()
    }

    /// Whether any site may have run, whatever the facts say.
    pub fn may_have_run_unseen(&self) -> bool {
        let was_launched = |gap: &Gap| gap.cause != GapCause::NeverLaunched;
        self.is_inspected()
            || self.overlapped.is_some()
            || (self.kernel.facts.is_empty() && self.kernel.gaps.iter().any(was_launched))
    }

    /// Whether some recorded launch reached none of these sites.
    pub fn is_skipped(&self, sites: &[SiteId]) -> bool {
        self.kernel.facts.iter().any(|facts| !ran(facts, sites))
    }

    /// Whether launches were left out, and nothing is known of them.
    pub fn is_unrecorded(&self) -> bool {
        self.kernel.facts.is_empty() && self.overlapped.is_none() && !self.is_inspected()
    }

    /// Whether no recorded launch can show that its operations are needed: it has none, and no kernel
    /// that may run beside it was seen to use a flag.
    pub fn is_only_assumed(&self) -> bool {
        let overlaps = (self.kernel.gaps.iter()).any(|gap| gap.cause == GapCause::Overlap);
        self.kernel.facts.is_empty()
            && !self.is_inspected()
            && !(overlaps && self.concurrent.has_flag)
    }

    /// Whether some launches got the worst case because they could not be recorded. Launches that
    /// overlap other work do not count, since they would get it anyway.
    pub fn lacks_facts(&self) -> bool {
        let mut gaps = self.kernel.worst_case_gaps();
        gaps.any(|gap| gap.cause != GapCause::Overlap && gap.launches > 0)
    }

    pub fn unrecorded_launches(&self) -> u64 {
        let gaps = self
            .kernel
            .gaps
            .iter()
            .filter(|gap| gap.cause != GapCause::Sampled);
        gaps.fold(0, |sum, gap| sum.saturating_add(gap.launches))
    }

    pub fn managed_flags(&self) -> impl Iterator<Item = &'a Group> {
        self.recorded.iter().filter_map(|it| it.managed_flag)
    }

    pub fn flow(&self) -> &Flow<'a> {
        &self.kernel_graph.flow
    }

    pub fn is_too_large(&self) -> bool {
        self.kernel_graph.budget.is_spent()
    }

    fn read_gaps(&mut self, recording: &Recording) {
        let kernel = self.kernel;
        for gap in &kernel.gaps {
            self.forbids_safe_advice |= matches!(gap.cause, GapCause::Sampled | GapCause::Pointers);
            if gap.effect == GapEffect::Unknown {
                self.unknown.insert(gap.reason.clone());
            } else if gap.effect == GapEffect::Untypical || gap.cause == GapCause::Sampled {
                self.atypical.insert(gap.reason.clone());
            }
        }
        let opaque = kernel.graph.ops().filter_map(|op| match op {
            Op::Opaque(what) => Some(format!(
                "the kernel holds what the tool cannot follow: {what}"
            )),
            _ => None,
        });
        if self.may_have_run_unseen() || !kernel.facts.is_empty() {
            self.unknown.extend(opaque);
        } else {
            self.forbids_safe_advice |= opaque.count() > 0;
        }
        if !kernel.facts.is_empty() && kernel.facts.iter().all(|facts| facts.blocks <= 1) {
            self.atypical
                .insert("every recorded launch had one block".into());
        }
        let is_incomplete = |run: &Run| matches!(run.outcome, Outcome::Incomplete(_));
        if recording.runs.iter().any(is_incomplete) {
            self.atypical
                .insert("a run was recorded only in part".into());
        }
    }

    fn add_recorded(&mut self) {
        if self.kernel.facts.is_empty() {
            return;
        }
        let (kernel, code) = (self.kernel, &self.kernel.graph);
        let copies = self.copies_of_accesses();
        let idle = Idle::new(kernel);
        let line = |&site: &SiteId| place(kernel, &code.site(site).origin);
        let outside = kernel
            .facts
            .iter()
            .find_map(|it| sharing::outside_flag(code, it, false));
        self.outside = outside.map(|group| group.memory);
        // A line that ran from other calls is better named by the call that did not.
        let call = |&site: &SiteId| {
            let mut calls = source::call_path(&code.site(site).origin.frames);
            calls.retain(|at| !source::is_library(&at.file));
            calls.into_iter().map(|at| at.place())
        };
        let calls = idle.always.iter().flat_map(call);
        self.unreached_lines = idle.always.iter().map(line).chain(calls).collect();
        let nothing = Variation::default();
        for (index, facts) in kernel.facts.iter().enumerate() {
            let read = |cpu_away, variation: &Variation| {
                Memory::recorded(code, facts, &copies, variation, cpu_away)
            };
            let without = self.kernel_graph.without;
            let mut as_seen = self.cached(read(false, &nothing), Some(facts.run));
            let variation = variation::of(kernel, index, &as_seen.scenario, &idle);
            self.undecided_lines
                .extend(variation.undecided.iter().map(line));
            self.launches_differ |= !idle.by_facts[index].is_empty() && !variation.is_empty();
            let suspects = races::find(&as_seen.scenario, facts);
            let with_races = |mut memory: Memory<'a>| {
                for suspect in &suspects {
                    memory.words[suspect.words].is_flag = true;
                }
                self.cached(memory, Some(facts.run))
            };
            let linked = || {
                facts
                    .partners
                    .iter()
                    .filter(|it| it.link != Link::Unrelated)
            };
            let has_unseen = !facts.unseen.is_empty() || linked().any(|it| !it.link.is_in_doubt());
            let may_vary = !variation.is_empty() || linked().any(|it| it.link.is_in_doubt());
            let outside = |cpu_away| sharing::outside_flag(code, facts, cpu_away);
            let managed_flag = outside(false)
                .filter(|group| group.memory == MemoryKind::Managed && outside(true).is_none());
            let mut variants = BTreeMap::new();
            for (cpu_away, varies) in [(false, false), (false, true), (true, false), (true, true)] {
                let differs = cpu_away || varies || has_unseen;
                if differs && (!cpu_away || managed_flag.is_some()) && (!varies || may_vary) {
                    let mut memory = read(cpu_away, if varies { &variation } else { &nothing });
                    memory.add_unseen_copies(code, facts);
                    for partner in linked().filter(|it| varies || !it.link.is_in_doubt()) {
                        memory.open_to(code, partner, without);
                    }
                    variants.insert((cpu_away, varies), with_races(memory));
                }
            }
            let is_all_seen =
                !facts.coarse && !self.has_unseen_neighbours(facts) && !self.is_too_large();
            let faults = faults(&as_seen);
            if !suspects.is_empty() {
                as_seen = with_races(as_seen.scenario.memory);
                let reported = is_all_seen.then_some(facts.run);
                self.races.add(&as_seen.scenario, &suspects, reported);
            }
            self.races
                .add_faults(&as_seen.scenario, &faults, is_all_seen, facts.run);
            self.recorded.push(Recorded {
                facts,
                as_seen,
                variants,
                managed_flag,
            });
        }
    }

    /// Something that the facts do not show may have ordered the accesses of this run.
    fn has_unseen_neighbours(&self, facts: &Facts) -> bool {
        let hides = |gap: &Gap| gap.worst_scope().is_some() || gap.cause == GapCause::Sampled;
        (self.kernel.gaps.iter()).any(|gap| gap.run == facts.run && hides(gap))
            || facts.partners.iter().any(|it| it.link.may_hand_over())
    }

    /// The global accesses, by source line and kind.
    fn copies_of_accesses(&self) -> Vec<Vec<SiteId>> {
        let mut copies: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (id, site) in self.kernel.graph.iter() {
            if let Some(access) = site.op.access().filter(|access| access.class.is_some()) {
                let mut places = BTreeSet::from_iter(user_lines(&site.origin));
                places.insert(place(self.kernel, &site.origin));
                for place in places {
                    let key = (place, access.kind, site.op.is_strong());
                    copies.entry(key).or_default().push(id);
                }
            }
        }
        copies.into_values().collect()
    }

    fn add_overlapped(&mut self) {
        let concurrent = self.concurrent;
        let gaps = || self.kernel.worst_case_gaps();
        let Some(scope) = gaps().filter_map(Gap::worst_scope).max() else {
            return;
        };
        // Only facts show that the kernel kept to this device's memory.
        let has_facts = |gap: &Gap| self.kernel.facts.iter().any(|facts| facts.run == gap.run);
        let stays_inside = gaps().all(has_facts) && !concurrent.has_outside_flag;
        self.overlapped = Some(self.at_worst(WorstCase {
            level: if stays_inside { scope } else { Scope::Sys },
            has_clusters: Some(gaps().any(|gap| gap.blocks_per_cluster > 1)),
            plain_flag_writes: concurrent.spins_plainly,
            overlaps: true,
        }));
    }

    fn at_worst(&self, worst: WorstCase) -> CachedScenario<'a> {
        self.cached(Memory::at_worst(&self.kernel.graph, worst), None)
    }

    fn cached(&self, memory: Memory<'a>, run: Option<RunId>) -> CachedScenario<'a> {
        CachedScenario::new(Scenario::new(&self.kernel_graph, memory), self.index, run)
    }
}

fn faults(cached: &CachedScenario) -> Vec<asynchronous::Fault> {
    match asynchronous::applies_to(cached.scenario.code) {
        true => asynchronous::find(&cached.scenario, cached.hopper()),
        false => Vec::new(),
    }
}

pub fn partners(kernel: &Kernel) -> impl Iterator<Item = &Partner> {
    kernel.facts.iter().flat_map(|facts| &facts.partners)
}

/// Whether any of these sites ran, or may have.
pub fn ran(facts: &Facts, sites: &[SiteId]) -> bool {
    sites.iter().any(|site| facts.executions.contains_key(site))
}

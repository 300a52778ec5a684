//! One build of a kernel: the sets of findings that are tried in it, and their times.

use super::profile::Profile;
use scope_advice_core::model::{Kernel, Link, MemoryKind};
use scope_advice_core::verify::{Edit, Estimate, LaunchShape, Observed, Trial};
use std::collections::{BTreeMap, BTreeSet};

/// Indices of findings.
pub type Set = BTreeSet<usize>;

/// With launches for this many rounds, they take turns. They then find the caches as the program leaves them.
const ROUNDS_TO_ALTERNATE: u64 = 16;
/// The rounds of all a kernel's replays together, if it has few launches.
const REPLAYED_ROUNDS: u64 = 16;

/// Versions that are compared with one another. The first has no advice.
struct Experiment {
    /// Of the others.
    sets: Vec<Set>,
    versions: Vec<Option<Vec<Edit>>>,
    replay_rounds: u32,
    /// By version.
    times: BTreeMap<LaunchShape, Vec<Vec<f32>>>,
    register_limits: BTreeMap<usize, u32>,
}

impl Experiment {
    fn version_of(&self, set: &Set) -> Option<usize> {
        Some(1 + self.sets.iter().position(|it| it == set)?)
    }
}

pub struct TunedKernel {
    /// Its place among the trials.
    index: usize,
    pub name: String,
    pub build: String,
    pub findings: Set,
    recorded_launches: u64,
    may_replay: bool,
    /// The advice can only be applied to the program as it is, so that is what it is compared with.
    is_closed: bool,
    experiments: Vec<Experiment>,
    /// Its last experiment goes on in the next run.
    pub is_running: bool,
    /// The last run gave times to a version that had the fewest.
    pub has_advanced: bool,
    pub problem: Option<String>,
    pub has_replayed: bool,
}

/// Whether all its launches were seen to need no other work, and to touch only memory that a replay restores.
fn runs_alone(kernel: &Kernel) -> bool {
    let mut partners = kernel.facts.iter().flat_map(|it| &it.partners);
    let mut groups = kernel.facts.iter().flat_map(|it| &it.groups);
    kernel.gaps.is_empty()
        && kernel.facts.iter().all(|it| it.unseen.is_empty())
        && partners.all(|it| it.link == Link::Unrelated)
        && groups.all(|it| it.memory == MemoryKind::Device)
}

impl TunedKernel {
    /// `recorded` are the recording's kernels of this name and build.
    pub fn new(index: usize, recorded: &[&Kernel], findings: Set, is_closed: bool) -> TunedKernel {
        let facts = || recorded.iter().flat_map(|it| &it.facts);
        let runs = BTreeSet::from_iter(facts().map(|it| it.run.0)).len().max(1);
        TunedKernel {
            index,
            name: recorded[0].name.clone(),
            build: recorded[0].build.clone(),
            findings,
            recorded_launches: facts().map(|it| it.launches).sum::<u64>() / runs as u64,
            may_replay: recorded.iter().all(|it| runs_alone(it)),
            is_closed,
            experiments: Vec::new(),
            is_running: false,
            has_advanced: false,
            problem: None,
            has_replayed: false,
        }
    }

    /// The part of a set that concerns it.
    pub fn part_of(&self, set: &Set) -> Set {
        set & &self.findings
    }

    /// Starts to compare these sets with no advice.
    pub fn begin(&mut self, all: impl IntoIterator<Item = Set>, edits: impl Fn(&Set) -> Vec<Edit>) {
        let parts = BTreeSet::from_iter(all.into_iter().map(|it| self.part_of(&it)));
        let sets = Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty()));
        let mut versions = vec![(!self.is_closed).then(Vec::new)];
        versions.extend(sets.iter().map(|set| Some(edits(set))));
        let has_few = self.recorded_launches < ROUNDS_TO_ALTERNATE * versions.len() as u64;
        let replays = self.may_replay && (has_few || self.has_replayed);
        self.push(sets, versions, replays);
    }

    fn push(&mut self, sets: Vec<Set>, versions: Vec<Option<Vec<Edit>>>, replays: bool) {
        let rounds = (REPLAYED_ROUNDS / self.recorded_launches.max(1)).max(8) as u32;
        self.experiments.push(Experiment {
            sets,
            versions,
            replay_rounds: if replays { rounds } else { 0 },
            times: BTreeMap::new(),
            register_limits: BTreeMap::new(),
        });
        self.is_running = true;
    }

    /// Goes on with the last experiment. Launches that differ are best compared each with itself, so it
    /// starts again with replays if it had none.
    pub fn go_on(&mut self) {
        self.is_running = true;
        let last = self.experiments.last();
        if let Some(last) = last.filter(|it| it.replay_rounds == 0 && self.may_replay) {
            self.push(last.sets.clone(), last.versions.clone(), true);
        }
    }

    pub fn sets(&self) -> &[Set] {
        self.experiments.last().map_or(&[], |it| &it.sets)
    }

    pub fn has_tried(&self, set: &Set) -> bool {
        self.experiments.iter().any(|it| it.sets.contains(set))
    }

    /// A kernel that is settled runs as it is, and is still timed for its share.
    pub fn trial(&self) -> Trial {
        let running = self.experiments.last().filter(|_| self.is_running);
        let counts = |times: &Vec<Vec<f32>>| times.iter().map(Vec::len).collect();
        let times = running.iter().flat_map(|it| &it.times);
        Trial {
            name: self.name.clone(),
            build: self.build.clone(),
            versions: running.map_or(vec![None], |it| it.versions.clone()),
            replay_rounds: running.map_or(0, |it| it.replay_rounds),
            taken: times.map(|(shape, all)| (*shape, counts(all))).collect(),
        }
    }

    pub fn add(&mut self, run: &[Observed]) {
        let was_running = std::mem::take(&mut self.is_running);
        let Some(experiment) = self.experiments.last_mut().filter(|_| was_running) else {
            return;
        };
        self.has_advanced = false;
        let all = run.iter().flat_map(|it| &it.series);
        for series in all.filter(|it| it.trial == Some(self.index)) {
            let known = experiment.times.entry(series.shape).or_default();
            known.resize(experiment.versions.len(), Vec::new());
            let least = known.iter().map(Vec::len).min().unwrap_or(0);
            for (known, times) in known.iter_mut().zip(&series.versions_ms) {
                self.has_advanced |= known.len() == least && !times.is_empty();
                known.extend(times);
            }
        }
        for outcome in run.iter().filter_map(|it| it.kernels.get(self.index)) {
            self.problem = outcome.problem.clone().or(self.problem.take());
            self.has_replayed |= outcome.replayed > 0;
            experiment.register_limits.extend(&outcome.register_limits);
        }
    }

    /// For all its launches, from the last experiment that has rounds for half their time. `set` is its own part.
    pub fn estimate(&self, set: &Set, profile: &Profile) -> Option<Estimate> {
        let total_ms = profile.kernel_ms(self.index);
        self.experiments.iter().rev().find_map(|experiment| {
            let version = experiment.version_of(set)?;
            let of_shape = |(shape, shape_ms)| {
                let times = experiment.times.get(&shape)?;
                Estimate::of_shape(shape_ms, &times[0], &times[version])
            };
            let measured = profile.shapes(self.index).filter_map(of_shape).sum();
            extended(measured, total_ms)
        })
    }

    pub fn total_ms(&self, profile: &Profile) -> f64 {
        profile.kernel_ms(self.index)
    }

    pub fn register_limit(&self, set: &Set) -> Option<u32> {
        let limit = |it: &Experiment| it.register_limits.get(&it.version_of(set)?).copied();
        self.experiments.iter().filter_map(limit).min()
    }
}

/// Takes what was measured of at least half of the time to hold for all of it.
pub fn extended(measured: Estimate, total_ms: f64) -> Option<Estimate> {
    (total_ms > 0.0 && 2.0 * measured.before_ms >= total_ms).then(|| measured.scaled_to(total_ms))
}

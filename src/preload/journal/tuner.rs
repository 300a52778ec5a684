//! For `tune` and `apply`: which version each launch runs, which launches are timed, and what came of it.

use super::launch::Unrecorded;
use super::verifier::{PlanError, read_plan};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use scope_advice_core::model::Scope;
use scope_advice_core::recording::KernelId;
use scope_advice_core::verify::{Edit, LaunchShape, Observed, Series, Trial, TrialOutcome, Trials};
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// So many launches of a shape are timed in each version, and then ever fewer.
const TIMED_LAUNCHES: u64 = 64;
const REPLAYED_LAUNCHES: u64 = 8;
/// A kernel is replayed no more once that has taken this long.
const REPLAY_BUDGET: Duration = Duration::from_secs(2);
/// Past this, the new shapes of a kernel are one series, and are not compared.
const MOST_SERIES: usize = 20_000;

/// Where a time goes: a series, and the version that ran, if not the program's own launch.
#[derive(Clone, Copy)]
pub struct Slot {
    pub series: usize,
    pub version: Option<usize>,
}

/// What to do with one launch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Pass,
    Time,
    /// Time it in the next version.
    Alternate,
    Replay,
}

#[derive(Default)]
struct Turns {
    /// By version, with the times that are still on their way.
    taken: Vec<usize>,
    replays: u64,
    cannot_replay: bool,
}

#[derive(Default)]
struct State {
    places: FxHashMap<(Arc<str>, Option<usize>, LaunchShape), usize>,
    observed: Observed,
    /// By series.
    turns: Vec<Turns>,
    /// By trial.
    replay_time: Vec<Duration>,
    has_news: bool,
}

/// A kernel's id is its place among the trials.
pub struct Tuner {
    trials: Trials,
    state: Mutex<State>,
    /// A fixed order could fall in step with the program's own.
    random: RandomState,
}

impl Tuner {
    pub fn read(path: &Path) -> Result<Tuner, PlanError> {
        let trials: Trials = read_plan(path)?;
        let mut state = State::default();
        (state.observed.kernels).resize_with(trials.kernels.len(), Default::default);
        (state.replay_time).resize(trials.kernels.len(), Duration::ZERO);
        Ok(Tuner {
            trials,
            state: Mutex::new(state),
            random: RandomState::new(),
        })
    }

    pub fn is_timing(&self) -> bool {
        self.trials.are_timed
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.trials.kernels.iter().any(|it| it.name == name)
    }

    pub fn find(&self, name: &str, build: &str) -> Option<KernelId> {
        let found =
            (self.trials.kernels.iter()).position(|it| it.name == name && it.build == build);
        if found.is_none() {
            self.state.lock().observed.other_builds.insert(name.into());
        }
        found.map(KernelId)
    }

    pub fn trial(&self, kernel: KernelId) -> &Trial {
        &self.trials.kernels[kernel.0]
    }

    /// `None` for the program's own code.
    pub fn edits(&self, kernel: KernelId, version: usize) -> Option<&[Edit]> {
        self.trial(kernel).versions.get(version)?.as_deref()
    }

    /// Counts a launch of a kernel or a graph, and returns its series.
    pub fn count(
        &self,
        name: &Arc<str>,
        kernel: Option<KernelId>,
        shape: LaunchShape,
    ) -> (usize, Step) {
        let state = &mut *self.state.lock();
        let mut key = (name.clone(), kernel.map(|it| it.0), shape);
        let is_pooled = state.turns.len() >= MOST_SERIES && !state.places.contains_key(&key);
        if is_pooled {
            key.2 = LaunchShape {
                is_node: shape.is_node,
                ..LaunchShape::default()
            };
        }
        let trial = kernel.map(|it| self.trial(it));
        let versions = trial.map_or(1, |it| it.versions.len());
        let entry = state.places.entry(key);
        let place = *entry.or_insert_with_key(|&(_, index, shape)| {
            let earlier = trial.and_then(|it| it.taken.iter().find(|it| it.0 == shape));
            let mut taken = earlier.map_or(Vec::new(), |it| it.1.clone());
            taken.resize(versions, 0);
            state.turns.push(Turns {
                taken,
                cannot_replay: shape.is_node || trial.is_none_or(|it| it.replay_rounds == 0),
                replays: 0,
            });
            state.observed.series.push(Series {
                name: name.to_string(),
                trial: index,
                shape,
                versions_ms: vec![Vec::new(); versions],
                ..Series::default()
            });
            state.turns.len() - 1
        });
        state.observed.series[place].launches += 1;
        state.has_news = true;
        let (number, turns) = (state.observed.series[place].launches, &state.turns[place]);
        let is_among = |first: u64| self.random.hash_one((place, number)) % number < first;
        let may_replay = kernel.is_some_and(|it| state.replay_time[it.0] < REPLAY_BUDGET);
        let step = match () {
            () if !is_among(TIMED_LAUNCHES * versions as u64) => Step::Pass,
            () if trial.is_none() || is_pooled => Step::Time,
            () if may_replay && !turns.cannot_replay && is_among(REPLAYED_LAUNCHES) => Step::Replay,
            // Its rounds are of one launch each, and one of several launches would not pair with them.
            () if turns.replays > 0 => Step::Time,
            () => Step::Alternate,
        };
        (place, step)
    }

    /// The versions in a new order for each round.
    pub fn shuffled(&self, kernel: KernelId, round: impl std::hash::Hash) -> Vec<usize> {
        let mut versions = Vec::from_iter(0..self.trial(kernel).versions.len());
        versions.sort_by_key(|version| self.random.hash_one((&round, version)));
        versions
    }

    /// Takes the turn of one of the versions that have been timed least.
    pub fn take_turn(&self, series: usize) -> usize {
        let taken = &mut self.state.lock().turns[series].taken;
        let order = |&version: &usize| {
            let round = taken[version];
            (round, self.random.hash_one((series, round, version)))
        };
        let next = (0..taken.len()).min_by_key(order).unwrap_or(0);
        taken[next] += 1;
        next
    }

    /// The version did not run after all. One that never can keeps its turn, so that the others get theirs.
    pub fn give_back(&self, series: usize, version: usize, why: &Unrecorded) {
        self.state.lock().turns[series].taken[version] -= usize::from(why.is_temporary());
    }

    pub fn add_time(&self, slot: Slot, milliseconds: f32) {
        let state = &mut *self.state.lock();
        let series = &mut state.observed.series[slot.series];
        match slot.version {
            Some(version) => series.versions_ms[version].push(milliseconds),
            None => series.own_ms.push(milliseconds),
        }
        state.has_news = true;
    }

    pub fn note_replay(&self, kernel: KernelId, series: usize, took: Duration) {
        let state = &mut *self.state.lock();
        state.turns[series].replays += 1;
        state.replay_time[kernel.0] += took;
        state.observed.kernels[kernel.0].replayed += 1;
    }

    /// Returns whether the series can alternate instead.
    pub fn refuse_replay(&self, series: usize) -> bool {
        let turns = &mut self.state.lock().turns[series];
        turns.cannot_replay = true;
        turns.replays == 0
    }

    fn note(&self, kernel: KernelId, change: impl FnOnce(&mut TrialOutcome)) {
        let state = &mut *self.state.lock();
        change(&mut state.observed.kernels[kernel.0]);
        state.has_news = true;
    }

    pub fn note_changed(&self, kernel: KernelId) {
        self.note(kernel, |it| it.changed += 1);
    }

    pub fn note_unchanged(&self, kernel: KernelId, why: &Unrecorded) {
        self.note(kernel, |it| {
            it.unchanged += 1;
            if it.problem.is_none() || !why.is_temporary() {
                it.problem = Some(why.clone().into_reason(Scope::Sys).reason);
            }
        });
    }

    pub fn note_register_limit(&self, kernel: KernelId, version: usize, limit: u32) {
        self.note(kernel, |it| {
            let known = it.register_limits.entry(version).or_insert(limit);
            *known = limit.min(*known);
        });
    }

    pub fn has_news(&self) -> bool {
        self.state.lock().has_news
    }

    /// All that was observed, which then is news no more.
    pub fn take_news(&self) -> Observed {
        let mut state = self.state.lock();
        state.has_news = false;
        state.observed.clone()
    }
}

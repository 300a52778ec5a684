//! Where the program's GPU time goes without advice, from the launches that were timed.

use scope_advice_core::verify::{LaunchShape, Observed};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Default)]
struct Mean {
    sum: f64,
    count: usize,
}

impl Mean {
    fn add(&mut self, times: &[f32]) {
        self.sum += times.iter().copied().map(f64::from).sum::<f64>();
        self.count += times.len();
    }

    fn value(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }
}

#[derive(Default)]
struct Launches {
    /// In one run.
    count: u64,
    unchanged: Mean,
    /// With advice, or for a graph with events around its nodes. It stands in until there is a better time.
    changed: Mean,
}

impl Launches {
    fn total_ms(&self) -> Option<f64> {
        Some(self.unchanged.value().or(self.changed.value())? * self.count as f64)
    }
}

/// The standard sum of no numbers is -0, which is printed with its sign.
fn total(times: impl Iterator<Item = f64>) -> f64 {
    times.fold(0.0, |sum, time| sum + time)
}

/// By trial, name and shape.
#[derive(Default)]
pub struct Profile(BTreeMap<(Option<usize>, String, LaunchShape), Launches>);

impl Profile {
    /// The launches are counted in the last run that was whole, or else in the first.
    pub fn add(&mut self, run: &[Observed], is_whole: bool) {
        let counts = is_whole || self.0.is_empty();
        if counts {
            self.0.values_mut().for_each(|it| it.count = 0);
        }
        for series in run.iter().flat_map(|it| &it.series) {
            let key = (series.trial, series.name.clone(), series.shape);
            let launches = self.0.entry(key).or_default();
            launches.count += series.launches * u64::from(counts);
            launches.unchanged.add(&series.own_ms);
            for (version, times) in series.versions_ms.iter().enumerate() {
                match (series.trial, version) {
                    (Some(_), 0) => launches.unchanged.add(times),
                    _ => launches.changed.add(times),
                }
            }
        }
    }

    /// The time of each shape of a kernel that has a trial.
    pub fn shapes(&self, trial: usize) -> impl Iterator<Item = (LaunchShape, f64)> {
        let from = |trial| (Some(trial), String::new(), LaunchShape::default());
        (self.0.range(from(trial)..from(trial + 1)))
            .filter_map(|(key, it)| Some((key.2, it.total_ms()?)))
    }

    pub fn kernel_ms(&self, trial: usize) -> f64 {
        total(self.shapes(trial).map(|it| it.1))
    }

    /// A graph's time includes that of its nodes.
    fn outermost(&self) -> impl Iterator<Item = &Launches> {
        self.0.iter().filter(|it| !it.0.2.is_node).map(|it| it.1)
    }

    pub fn total_ms(&self) -> f64 {
        total(self.outermost().filter_map(Launches::total_ms))
    }

    pub fn untimed_launches(&self) -> u64 {
        let untimed = self.outermost().filter(|it| it.total_ms().is_none());
        untimed.map(|it| it.count).sum()
    }
}

//! The time that a version saves over launches of many shapes, from rounds within each shape.
//!
//! Each shape has a ratio estimate, whose error follows from the scatter of its rounds. The shapes count by
//! their part of the time, and the interval is Student's t with Welch's degrees of freedom.

use super::speedup::{MIN_ROUNDS, student_t};
use crate::model::Ratio;

/// With fewer rounds, none can be told for an outlier.
const ROUNDS_TO_TRIM: usize = 8;
/// In median absolute deviations: about four standard deviations.
const OUTLIER: f64 = 6.0;

/// Times in one run of the program. Sums of them are estimates for all their launches together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    pub before_ms: f64,
    pub after_ms: f64,
    /// Of `after_ms`, given `before_ms`.
    variance: f64,
    /// The sum of each shape's squared variance over its degrees of freedom.
    welch: f64,
}

impl Estimate {
    /// For launches that took `total_ms` in all, from the times of some rounds. `None` with too few.
    pub fn of_shape(total_ms: f64, before: &[f32], after: &[f32]) -> Option<Estimate> {
        let rounds = (before.iter().zip(after)).map(|(&a, &b)| (f64::from(a), f64::from(b)));
        let rounds = without_outliers(rounds.filter(|(a, b)| *a > 0.0 && *b > 0.0).collect());
        if rounds.len() < MIN_ROUNDS || total_ms <= 0.0 {
            return None;
        }
        let count = rounds.len() as f64;
        let sum =
            |of: &dyn Fn(f64, f64) -> f64| rounds.iter().map(|it| of(it.0, it.1)).sum::<f64>();
        let mean_before = sum(&|before, _| before) / count;
        let ratio = sum(&|_, after| after) / count / mean_before;
        let scatter = sum(&|before, after| (after - ratio * before).powi(2)) / (count - 1.0);
        let variance = scatter / count * (total_ms / mean_before).powi(2);
        Some(Estimate {
            before_ms: total_ms,
            after_ms: total_ms * ratio,
            variance,
            welch: variance.powi(2) / (count - 1.0),
        })
    }

    pub fn unchanged(total_ms: f64) -> Estimate {
        Estimate {
            before_ms: total_ms,
            after_ms: total_ms,
            ..Estimate::default()
        }
    }

    /// For more launches of the same kind, which took `total_ms` with these.
    pub fn scaled_to(self, total_ms: f64) -> Estimate {
        let factor = total_ms / self.before_ms;
        Estimate {
            before_ms: total_ms,
            after_ms: self.after_ms * factor,
            variance: self.variance * factor.powi(2),
            welch: self.welch * factor.powi(4),
        }
    }

    /// `None` if it is of no launch.
    pub fn ratio(self) -> Option<Ratio> {
        let freedom = match self.welch > 0.0 {
            true => self.variance.powi(2) / self.welch,
            false => f64::INFINITY,
        };
        let margin = student_t(freedom.round() as usize) * self.variance.sqrt() / self.after_ms;
        let speedup = self.before_ms / self.after_ms;
        let (low, high) = (speedup / margin.exp(), speedup * margin.exp());
        (low > 0.0 && high.is_finite()).then_some(Ratio { speedup, low, high })
    }
}

impl std::iter::Sum for Estimate {
    fn sum<I: Iterator<Item = Estimate>>(all: I) -> Estimate {
        all.fold(Estimate::default(), |sum, it| Estimate {
            before_ms: sum.before_ms + it.before_ms,
            after_ms: sum.after_ms + it.after_ms,
            variance: sum.variance + it.variance,
            welch: sum.welch + it.welch,
        })
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

/// A cold cache or another process can multiply one launch's time. If more than one round in eight stands
/// out, the launches do differ, and all count.
fn without_outliers(mut rounds: Vec<(f64, f64)>) -> Vec<(f64, f64)> {
    if rounds.len() >= ROUNDS_TO_TRIM {
        let gain = |round: &(f64, f64)| (round.0 / round.1).ln();
        let middle = median(rounds.iter().map(gain));
        let distance = |round: &(f64, f64)| (gain(round) - middle).abs();
        let limit = (OUTLIER * median(rounds.iter().map(distance))).max(0.05);
        let outliers = rounds.iter().filter(|it| distance(it) > limit).count();
        if outliers * ROUNDS_TO_TRIM <= rounds.len() {
            rounds.retain(|it| distance(it) <= limit);
        }
    }
    rounds
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shapes_count_by_their_time_and_an_outlier_does_not() {
        let mut cold = [2.0; 8];
        cold[0] = 40.0;
        let halved = Estimate::of_shape(60.0, &cold, &[1.0; 8]).unwrap();
        let whole: Estimate = [halved, Estimate::unchanged(40.0)].into_iter().sum();
        assert_eq!((whole.before_ms, whole.after_ms), (100.0, 70.0));
        assert!(whole.ratio().unwrap().is_faster());
        assert!(Estimate::of_shape(1.0, &[2.0; 9], &[1.0; 2]).is_none());
        assert!(Estimate::default().ratio().is_none());
    }

    #[test]
    fn the_interval_holds_the_truth_99_times_in_100() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut times = |ms: f32, count| {
            let noise = |_| ms * (0.85 + 0.1 * (random.f32() + random.f32() + random.f32()));
            Vec::from_iter((0..count).map(noise))
        };
        let holds = |_: &_| {
            let long = Estimate::of_shape(80.0, &times(8.0, 5), &times(4.0, 5));
            let short = Estimate::of_shape(20.0, &times(0.1, 30), &times(0.2, 30));
            let found = long.into_iter().chain(short).sum::<Estimate>().ratio();
            found.is_some_and(|it| it.low < 1.25 && 1.25 < it.high && it.high < 2.0)
        };
        let count = (0..2000).filter(holds).count();
        assert!((1960..2000).contains(&count), "{count}");
    }
}

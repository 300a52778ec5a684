//! A speed-up and its spread, from rounds in which both versions ran.
//!
//! The estimate is the geometric mean of the rounds' ratios, with Student's t interval on their
//! logarithms. Pairing by round cancels slow drift, such as a GPU warming up. It errs towards
//! "no measurable change": an outlier widens the interval.

use crate::model::Ratio;
use serde::Serialize;

pub const MIN_ROUNDS: usize = 3;
/// High, since a program has many kernels and each is a chance to be wrong.
pub const CONFIDENCE_PERCENT: u32 = 99;

/// The 0.995 quantile of Student's t, by degrees of freedom from 2.
const T: [f64; 19] = [
    9.925, 5.841, 4.604, 4.032, 3.707, 3.499, 3.355, 3.250, 3.169, 3.106, 3.055, 3.012, 2.977,
    2.947, 2.921, 2.898, 2.878, 2.861, 2.845,
];

/// Past the table its last entry serves, which is slightly too wide.
pub(super) fn student_t(freedom: usize) -> f64 {
    T[freedom.saturating_sub(2).min(T.len() - 1)]
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Faster,
    Slower,
    NoChange,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Speedup {
    pub verdict: Verdict,
    /// Geometric means.
    pub before_ms: f64,
    pub after_ms: f64,
    /// `before_ms / after_ms`, and the ends of its interval.
    pub speedup: f64,
    pub low: f64,
    pub high: f64,
}

impl Speedup {
    /// From each round's time before and after. `None` with too few rounds, or a time that is not
    /// above zero.
    pub fn of(rounds: &[(f64, f64)]) -> Option<Speedup> {
        let usable = |time: f64| time.is_finite() && time > 0.0;
        if rounds.len() < MIN_ROUNDS || !rounds.iter().all(|(a, b)| usable(*a) && usable(*b)) {
            return None;
        }
        let count = rounds.len() as f64;
        let mean = |of: &dyn Fn(f64, f64) -> f64| {
            let values = rounds
                .iter()
                .map(|(before, after)| of(before.ln(), after.ln()));
            values.sum::<f64>() / count
        };
        let gain = mean(&|before, after| before - after);
        let scatter = mean(&|before, after| (before - after - gain).powi(2));
        let margin = student_t(rounds.len() - 1) * (scatter / (count - 1.0)).sqrt();
        let [speedup, low, high] = [gain, gain - margin, gain + margin].map(f64::exp);
        Some(Speedup {
            verdict: match (Ratio { speedup, low, high }) {
                ratio if ratio.is_faster() => Verdict::Faster,
                ratio if ratio.is_slower() => Verdict::Slower,
                _ => Verdict::NoChange,
            },
            before_ms: mean(&|before, _| before).exp(),
            after_ms: mean(&|_, after| after).exp(),
            speedup,
            low,
            high,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_students() {
        // The logarithms to base 2 of the ratios are 1, 2 and 3: mean 2, standard error 1/sqrt(3).
        let found = Speedup::of(&[(2.0, 1.0), (4.0, 1.0), (8.0, 1.0)]).unwrap();
        assert!((found.speedup - 4.0).abs() < 1e-9);
        assert!((found.high.log2() - 7.7302).abs() < 1e-3, "{found:?}");
        assert!((found.low.log2() + 3.7302).abs() < 1e-3, "{found:?}");
        assert_eq!(found.verdict, Verdict::NoChange);
    }

    #[test]
    fn too_little_is_no_measurement() {
        assert_eq!(Speedup::of(&[(2.0, 1.0); 2]), None);
        for bad in [0.0, -1.0, f64::NAN, f64::INFINITY] {
            assert_eq!(Speedup::of(&[(2.0, 1.0), (2.0, bad), (2.0, 1.0)]), None);
        }
    }

    /// How many of 2,000 experiments end in `verdict`, with 5% noise on a drifting clock.
    fn experiments_with(speedup: f64, verdict: Verdict) -> usize {
        let mut random = fastrand::Rng::with_seed(7);
        let mut experiment = || {
            let mut time = |round: u8| (1.0 + 0.1 * f64::from(round)) * (1.0 + 0.05 * random.f64());
            let rounds: Vec<_> = (0..7).map(|n| (time(n), time(n) / speedup)).collect();
            Speedup::of(&rounds).unwrap().verdict
        };
        (0..2000).filter(|_| experiment() == verdict).count()
    }

    #[test]
    fn noise_is_no_change_and_a_real_change_is_found() {
        assert!(experiments_with(1.0, Verdict::NoChange) >= 1980);
        assert!(experiments_with(1.1, Verdict::Faster) >= 1980);
        assert!(experiments_with(0.9, Verdict::Slower) >= 1980);
        let steady = Speedup::of(&[(1.005, 1.0); 30]).unwrap();
        assert_eq!(steady.verdict, Verdict::NoChange);
    }
}

//! What `tune` measured of a recording's advice.

use super::{Confidence, Place};
use serde::{Deserialize, Serialize};
use std::fmt;

/// A smaller change is not put down to the advice, however steady it is.
pub const SMALLEST_CHANGE: f64 = 1.01;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurements {
    pub findings: Vec<Measured>,
    /// The sum of the times of all kernels in one run, without advice.
    pub gpu_ms: f64,
    /// The launches that `gpu_ms` lacks.
    pub untimed_launches: u64,
    /// Of `gpu_ms`, with the findings that are kept.
    pub program: Option<Ratio>,
}

/// The advice of one confidence for one place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measured {
    pub place: Place,
    pub confidence: Confidence,
    /// A hash of the edits and the builds. More evidence can change the advice, and this then holds no more.
    pub edits: String,
    /// Its kernels' part of the GPU time, from 0 to 1.
    pub share: f64,
    /// Of its kernels, with no other advice.
    pub alone: Option<Ratio>,
    /// If it is kept: of the kernels of all that is kept with it.
    pub kept: Option<Ratio>,
    /// Why it has no figure alone, or what a rebuild must mind. A clause.
    pub remark: Option<String>,
}

impl Measured {
    /// The part of the program's GPU time that it saves alone.
    pub fn saving(&self) -> f64 {
        (self.alone).map_or(0.0, |it| self.share * (1.0 - 1.0 / it.speedup))
    }

    pub fn verdict(&self) -> &'static str {
        match (self.alone, self.kept) {
            (Some(alone), Some(_)) if alone.is_faster() => "faster",
            (Some(alone), None) if alone.is_faster() => "faster only without the others",
            (_, Some(_)) => "faster with the others",
            (Some(alone), None) if alone.is_slower() => "slower",
            (Some(_), None) => "no measurable change",
            (None, None) => "not measured",
        }
    }
}

/// The time before over the time after, and the ends of its 99% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ratio {
    pub speedup: f64,
    pub low: f64,
    pub high: f64,
}

impl Ratio {
    pub fn is_faster(self) -> bool {
        self.low > SMALLEST_CHANGE
    }

    pub fn is_slower(self) -> bool {
        self.high < 1.0 / SMALLEST_CHANGE
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ratio { speedup, low, high } = self;
        write!(f, "{speedup:.2}x ({low:.2} to {high:.2})")
    }
}

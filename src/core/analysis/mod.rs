//! From a recording to findings. `docs/rules.md` explains the rules.
//!
//! Each folder imports only from those before it: `graph`, `rules`, `solve`, `explain`.

mod condition;
mod explain;
mod graph;
mod options;
mod rules;
mod solve;

pub use condition::Condition;
pub use graph::operations::place_of;
pub use options::Options;

use crate::model::{Confidence, Findings, Recording, Verdict};
use explain::verdicts;
use rules::{early_reads, races};
use solve::solver::Solver;
use std::cmp::Reverse;

pub fn analyze(recording: &Recording, options: &Options) -> Findings {
    let solver = Solver::new(recording, options);
    let mut verdicts = verdicts::all(&solver, options.paper);
    verdicts.sort_by_key(|verdict| Reverse(gain(verdict)));
    let races = solver.all_evidence().flat_map(|it| &it.races.reported);
    Findings {
        races: races::merge(races.cloned().chain(early_reads::races(recording))),
        verdicts,
    }
}

fn gain(verdict: &Verdict) -> u64 {
    let own = (verdict.advice.iter()).filter(|advice| advice.confidence != Confidence::Paper);
    own.map(|advice| advice.gain_cycles).max().unwrap_or(0)
}

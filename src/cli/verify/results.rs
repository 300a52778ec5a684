//! What the runs showed. The table and the JSON both render this.

use super::experiments::Experiment;
use super::output::Expected;
use super::runner::TimedRun;
use anyhow::{Context, bail};
use scope_advice_core::code::source::demangle;
use scope_advice_core::verify::{CONFIDENCE_PERCENT, Plan, PlannedKernel, Speedup};
use serde::Serialize;

const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Results {
    pub format: u32,
    pub rounds: usize,
    pub confidence_percent: u32,
    pub compared: Compared,
    pub experiments: Vec<Outcome>,
    /// Advice that was not tried, as clauses.
    pub left_out: Vec<String>,
}

/// What was held equal besides the exit status.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Compared {
    Check,
    Stdout { lines: usize, varying_lines: usize },
}

#[derive(Serialize)]
pub struct Outcome {
    pub title: String,
    /// Empty if there is no advice, and both sides ran the same code.
    pub changes: Vec<String>,
    pub kernels: Vec<KernelResult>,
    /// How a run with the advice differed from those without.
    pub mismatch: Option<String>,
    #[serde(skip)]
    pub only_stdout_differs: bool,
}

#[derive(Serialize)]
pub struct KernelResult {
    pub name: String,
    #[serde(skip)]
    pub symbol: String,
    pub build: String,
    /// In one run without the advice.
    pub launches: u64,
    #[serde(flatten)]
    pub measured: Measured,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Measured {
    /// The times are of one launch.
    Yes(Speedup),
    No {
        verdict: &'static str,
        reason: String,
    },
}

/// `before` is empty if no kernel can be timed. Else it starts with a run that only warms the
/// caches, so its run `n + 1` and each experiment's run `n` are of the same round.
pub fn summarize(
    before: &[TimedRun],
    experiments: Vec<Experiment>,
    checked: bool,
    left_out: Vec<String>,
) -> Results {
    let expected = Expected::from(&Vec::from_iter(before.iter().map(|run| &run.output)));
    let outcome = |experiment: Experiment| {
        let after = || experiment.runs.iter();
        let by_ending = after().find_map(|run| misbehaves(run, &before[0]));
        let by_stdout = after().find_map(|run| expected.difference(&run.output));
        let by_stdout = by_stdout.filter(|_| !checked && by_ending.is_none());
        Outcome {
            only_stdout_differs: by_stdout.is_some(),
            mismatch: by_ending.or(by_stdout),
            kernels: (measured_kernels(&experiment.plan))
                .map(|kernel| measure(kernel, &before[1..], &experiment.runs))
                .collect(),
            title: experiment.title,
            changes: experiment.changes,
        }
    };
    Results {
        format: FORMAT,
        rounds: before.len().saturating_sub(1),
        confidence_percent: CONFIDENCE_PERCENT,
        compared: match checked {
            true => Compared::Check,
            false => Compared::Stdout {
                lines: expected.compared_lines(),
                varying_lines: expected.varying_lines(),
            },
        },
        experiments: experiments.into_iter().map(outcome).collect(),
        left_out,
    }
}

/// How a run ended otherwise than `usual`, or failed its check.
pub fn misbehaves(run: &TimedRun, usual: &TimedRun) -> Option<String> {
    if run.ending.exit == usual.ending.exit {
        return run.failed_check.clone();
    }
    let (ending, usual) = (run.ending, usual.ending.exit);
    Some(format!("the program {ending}, and at first it {usual}") + &run.stderr_tail)
}

/// The edited kernels, or with no edits all.
fn measured_kernels(plan: &Plan) -> impl Iterator<Item = &PlannedKernel> {
    let all = !plan.has_edits();
    (plan.kernels.iter()).filter(move |kernel| all || !kernel.edits.is_empty())
}

fn measure(kernel: &PlannedKernel, before: &[TimedRun], after: &[TimedRun]) -> KernelResult {
    let speedup = || {
        let rounds = (before.iter().zip(after))
            .map(|(before, after)| Ok((time(kernel, before)?.1, time(kernel, after)?.1)))
            .collect::<anyhow::Result<Vec<_>>>()?;
        Speedup::of(&rounds).context("too few runs gave it a time")
    };
    let first = before.first().and_then(|run| time(kernel, run).ok());
    KernelResult {
        name: demangle(&kernel.name),
        symbol: kernel.name.clone(),
        build: kernel.build.clone(),
        launches: first.map_or(0, |(launches, _)| launches),
        measured: speedup().map_or_else(
            |reason| Measured::No {
                verdict: "not_measured",
                reason: reason.to_string(),
            },
            Measured::Yes,
        ),
    }
}

/// The timed launches of a kernel and their mean, which stays comparable if their number varies.
fn time(kernel: &PlannedKernel, run: &TimedRun) -> anyhow::Result<(u64, f64)> {
    let (mut launches, mut untimed, mut total_ms) = (0, 0, 0.0);
    for time in &run.times {
        if (&time.name, &time.build) == (&kernel.name, &kernel.build) {
            if let Some(problem) = &time.problem {
                bail!("{problem}");
            }
            launches += time.launches;
            untimed += time.untimed_launches;
            total_ms += time.total_ms;
        }
    }
    match (launches, untimed) {
        (0, 0) => bail!("a run did not launch this build of it"),
        (0, _) => bail!("none of its launches could be timed"),
        _ => Ok((launches, total_ms / launches as f64)),
    }
}

//! `verify`: measures the advice with no rebuild, and compares what the program does with it.
//!
//! Every timed run compiles the same kernels from their PTX, so the versions differ in the edits
//! alone. The command fails if the program behaves otherwise with the advice.

mod experiments;
mod output;
mod results;
pub mod runner;
mod table;

use crate::options::{self, Options};
use crate::{Exit, console, kernel_filter, outputs, process, recordings, report::warn_of_races};
use anyhow::{bail, ensure};
use experiments::{Experiment, Selection};
use results::Measured;
use runner::{Runner, Runs, TimedRun};
use scope_advice_core::recording;
use scope_advice_core::report::{Report, printable};
use scope_advice_core::verify::{MIN_ROUNDS, Plan};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  scope-advice verify -- ./app
  scope-advice verify --recording app.sarec --each -- ./app")]
pub struct Args {
    /// Keep the new recording in this file, for `patch`
    #[arg(long, value_name = "FILE", conflicts_with = "recording")]
    record: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    /// Timed runs of each version
    #[arg(long, value_name = "N", default_value_t = 7)]
    #[arg(value_parser = clap::value_parser!(u16).range(MIN_ROUNDS as i64..=1000))]
    runs: u16,
    /// Also write the results as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    shared: Runs,
    #[command(flatten)]
    options: Options<{ options::RECORDER | options::BASELINE }>,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    // What an interrupted run did is no finding.
    verify(&args).or_else(|error| process::interruption().ok_or(error))
}

fn verify(args: &Args) -> anyhow::Result<Exit> {
    let mut reporting = args.options.0.config()?.reporting;
    let runner = Runner::new(&args.shared, &args.options.0)?;
    let given = &args.shared.recording;
    let inputs = recordings::files(given)?.into_iter().chain(runner.inputs());
    outputs::check(&reporting, args.json.iter().chain(&args.record), inputs)?;
    outputs::check_baseline(&reporting)?;

    let recording = if given.is_empty() {
        console::note("recording the program");
        let (recording, ending, tail) = runner.record()?;
        if let Exit::Signal(_) = ending.exit {
            bail!("while it was recorded, the program {ending}{tail}");
        }
        recording
    } else {
        let recording = recordings::load(given, false)?;
        reporting = kernel_filter::narrow(reporting, &recording)?;
        recording
    };
    ensure!(process::interruption().is_none(), "interrupted");
    if let Some(path) = &args.record {
        recording::write(&recording, path)?;
    }
    runner::check_saw_kernels(&recording)?;
    let report = Report::new(&recording, &reporting)?;
    warn_of_races(&report);
    let (mut experiments, left_out) = experiments::choose(&report, &args.selection);

    let unchanged = Plan::new(&recording, &[]);
    let before = match unchanged.kernels.is_empty() {
        true => Vec::new(),
        false => take_turns(&runner, &unchanged, &mut experiments, args.runs.into())?,
    };
    let results = results::summarize(&before, experiments, args.shared.check.is_some(), left_out);
    console::print(table::render(&results))?;
    if let Some(path) = &args.json {
        outputs::write_or_print(Some(path), serde_json::to_string_pretty(&results)? + "\n")?;
    }
    let outcomes = &results.experiments;
    let differs = outcomes.iter().any(|outcome| outcome.mismatch.is_some());
    let mut kernels = outcomes.iter().flat_map(|outcome| &outcome.kernels);
    let measured = kernels.any(|kernel| matches!(kernel.measured, Measured::Yes(_)));
    ensure!(
        differs || measured || before.is_empty(),
        "no kernel could be measured"
    );
    Ok(Exit::failed_if(differs))
}

/// Runs every version once in each round, and returns the runs without the advice.
fn take_turns(
    runner: &Runner,
    unchanged: &Plan,
    experiments: &mut [Experiment],
    rounds: usize,
) -> anyhow::Result<Vec<TimedRun>> {
    let progress = console::progress(1 + rounds * (1 + experiments.len()));
    let time = |title: &str, plan: &Plan, limit| {
        progress.set_message(printable(title));
        let run = runner.time(plan, limit)?;
        ensure!(process::interruption().is_none(), "interrupted");
        progress.inc(1);
        Ok(run)
    };
    let mut before = vec![time("warming up", unchanged, runner.limit)?];
    let (ending, tail) = (before[0].ending, &before[0].stderr_tail);
    if ending.has_failed() {
        let told = format!("even without the advice, the program {ending}{tail}");
        ensure!(matches!(ending.exit, Exit::Code(_)), told);
        progress.suspend(|| console::warning(told));
    }
    let limit = Some(runner.limit_after(before[0].wall));

    let mut order = vec![None];
    order.extend(experiments.iter_mut().map(Some));
    for _ in 0..rounds {
        for turn in &mut order {
            let Some(version) = turn else {
                let run = time("without the advice", unchanged, limit)?;
                if let Some(problem) = results::misbehaves(&run, &before[0]) {
                    bail!("even without the advice, {problem}");
                }
                before.push(run);
                continue;
            };
            // A version that has crashed or hung once has shown all that it can.
            let failed = |run| results::misbehaves(run, &before[0]).is_some();
            if version.runs.last().is_some_and(failed) {
                progress.inc(1);
            } else {
                let run = time(&version.title, &version.plan, limit)?;
                version.runs.push(run);
            }
        }
        // Going second may be faster, so the versions swap places.
        order.reverse();
    }
    Ok(before)
}

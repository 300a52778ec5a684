//! `tune`: records a program, measures its advice in as few runs as it can, and writes the diff of what was faster.

mod kernel;
mod profile;
mod search;
mod table;

use crate::console::{self, counted};
use crate::options::{self, Options};
use crate::patch::{self, Include};
use crate::verify::runner::{self, Runner, Runs};
use crate::{Exit, driver, kernel_filter, outputs, process, recordings, report::warn_of_races};
use anyhow::ensure;
use scope_advice_core::config::Reporting;
use scope_advice_core::model::{Confidence, Measurements, Recording};
use scope_advice_core::recording;
use scope_advice_core::report::{self, Report, printable};
use search::Search;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// A wide interval gets a second run, and more if all is then over within this.
const TIME_TO_REFINE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  scope-advice tune -- python train.py
  scope-advice tune --recording runs/ --html report.html -- ./app
  git apply scope-advice.diff")]
pub struct Args {
    /// Keep the recording, with the measurements, in this file
    #[arg(long, value_name = "FILE", default_value = "scope-advice.sarec")]
    record: PathBuf,
    /// Write the diff to this file
    #[arg(long, value_name = "FILE", default_value = "scope-advice.diff")]
    diff: PathBuf,
    /// Write paths relative to this folder, where the diff is to be applied
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    root: PathBuf,
    /// The least certain advice to measure
    #[arg(long, value_name = "WORD", default_value = "safe")]
    include: Include,
    /// The most runs that measure
    #[arg(long, value_name = "N", default_value_t = 30)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1000))]
    runs: u16,
    /// Also write the report, with the measured gains, as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also write it as SARIF
    #[arg(long, value_name = "FILE")]
    sarif: Option<PathBuf>,
    /// Also write it as one HTML page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    shared: Runs,
    #[command(flatten)]
    options: Options<{ options::RECORDER | options::BASELINE | options::ALL }>,
}

/// How the program runs without advice.
struct Usual {
    exit: Exit,
    limit: Duration,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let mut reporting = Reporting {
        json: args.json.clone(),
        sarif: args.sarif.clone(),
        html: args.html.clone(),
        ..args.options.0.config()?.reporting
    };
    let root = patch::root_folder(&args.root)?;
    let runner = Runner::new(&args.shared, &args.options.0)?;
    let given = &args.shared.recording;
    let mut inputs = recordings::files(given)?;
    // A recording may get its own measurements.
    if *given == [args.record.clone()] {
        inputs.clear();
    }
    inputs.extend(runner.inputs());
    outputs::check(&reporting, [&args.record, &args.diff], inputs)?;
    outputs::check_baseline(&reporting)?;

    let start = Instant::now();
    let (mut recording, usual) = record(&runner, given)?;
    if !given.is_empty() {
        reporting = kernel_filter::narrow(reporting, &recording)?;
    }
    (recording.runs.iter_mut()).for_each(|it| it.measurements = None);
    recording::write(&recording, &args.record)?;
    // That of an earlier run must not pass for this one's.
    outputs::write_or_print(Some(&args.diff), "")?;
    let report = Report::new(&recording, &reporting)?;
    warn_of_races(&report);
    let mut findings = report.to_try(args.include.into());
    let count = findings.len();
    findings.retain(|it| !report.edited_kernels(&[it]).is_empty());
    let left_out = left_out(&report, args.include, count - findings.len());
    let mut search = Search::new(&report, findings);
    let (runs, failure) = measure(&args, &runner, &usual, &mut search, (&recording, start))?;
    if let Some(failure) = failure {
        recording::write(&recording, &args.record)?;
        console::error(format_args!(
            "while the advice was measured, {failure}\nThe diff is empty. `scope-advice verify --each` \
             tries one finding at a time."
        ));
        return Ok(Exit::FAILED);
    }
    let measurements = (runs > 0).then(|| search.measurements());
    if measurements.as_ref().is_some_and(|it| it.gpu_ms == 0.0) && process::interruption().is_none()
    {
        let help = driver::help_without_launches();
        console::warning(format_args!("no launch was timed: {help}"));
    }
    let how = method(&search, runs);
    let report = match measurements.clone() {
        Some(measurements) => report.with_measurements(measurements),
        None => report,
    };
    let mut text = match &measurements {
        Some(_) => table::rows(&report, args.include.into()) + &how,
        None if process::interruption().is_some() => "Nothing was measured.\n".into(),
        None => "There is no advice to measure.\n".into(),
    };
    text += &left_out;
    text += &write_diff(&report, &args, &root)?;
    text.extend(measurements.as_ref().map(table::whole_program));
    console::print(text)?;
    report.write_files()?;
    Ok(process::interruption().unwrap_or(Exit::SUCCESS))
}

fn record(runner: &Runner, given: &[PathBuf]) -> anyhow::Result<(Recording, Usual)> {
    let mut exit = Exit::SUCCESS;
    let (recording, took) = if given.is_empty() {
        let (_waiting, start) = (console::waiting("recording the program"), Instant::now());
        let (recording, ending, tail) = runner.record()?;
        if ending.has_failed() && process::interruption().is_none() {
            let told = format!("while it was recorded, the program {ending}{tail}");
            ensure!(matches!(ending.exit, Exit::Code(_)), told);
            console::warning(told);
        }
        exit = ending.exit;
        (recording, start.elapsed())
    } else {
        let recording = recordings::load(given, false)?;
        let runs = recording.runs.iter();
        let longest = runs.map(|it| it.costs.end_to_end_ms as u64).max();
        (recording, Duration::from_millis(longest.unwrap_or(0)))
    };
    if process::interruption().is_none() {
        runner::check_saw_kernels(&recording)?;
    }
    let limit = runner.limit_after(took);
    Ok((recording, Usual { exit, limit }))
}

/// Returns how many runs it made, and how the last one failed, if it did. The recording is saved after each.
fn measure(
    args: &Args,
    runner: &Runner,
    usual: &Usual,
    search: &mut Search,
    (recording, start): (&Recording, Instant),
) -> anyhow::Result<(u16, Option<String>)> {
    let (mut runs, mut saved) = (0, recording.clone());
    while search.running_kernels() > 0 && runs < args.runs && process::interruption().is_none() {
        runs += 1;
        let kernels = counted(search.running_kernels(), "kernel");
        let waiting = console::waiting(format!("run {runs}: measuring the advice in {kernels}"));
        let began = Instant::now();
        let run = runner.try_out(&search.trials(), usual.limit)?;
        drop(waiting);
        let is_whole = process::interruption().is_none();
        if is_whole && run.ending.exit != usual.exit {
            let failure = format!("the program {}{}", run.ending, run.stderr_tail);
            return Ok((runs, Some(failure)));
        }
        if is_whole && run.failed_check.is_some() {
            return Ok((runs, run.failed_check));
        }
        search.add(&run.observed, is_whole);
        let measurements = search.measurements();
        search.plan_next_run(runs < 2 || start.elapsed() + began.elapsed() < TIME_TO_REFINE);
        if is_whole && search.running_kernels() > 0 {
            console::note(so_far(&measurements));
        }
        if let Some(last) = saved.runs.last_mut() {
            last.measurements = Some(measurements);
        }
        recording::write(&saved, &args.record)?;
    }
    Ok((runs, None))
}

fn so_far(Measurements { findings, .. }: &Measurements) -> String {
    let measured = findings.iter().filter(|it| it.alone.is_some()).count();
    let kept = findings.iter().filter(|it| it.kept.is_some()).count();
    let all = counted(findings.len(), "finding");
    format!("so far: {measured} of {all} measured, and {kept} faster")
}

fn method(search: &Search, runs: u16) -> String {
    let replayed = search.kernels.iter().filter(|it| it.has_replayed).count();
    let how = match (replayed, search.kernels.len() - replayed) {
        (0, _) => "taking the versions in turn".into(),
        (_, 0) => "replaying launches".into(),
        (some, _) => format!(
            "replaying the launches of {}, and else taking the versions in turn",
            counted(some, "kernel")
        ),
    };
    let unfinished = match process::interruption() {
        Some(_) => " It was interrupted.",
        None if search.running_kernels() > 0 => " More --runs would tell more.",
        None => "",
    };
    let runs = counted(runs, "run");
    format!("Measured in {runs}, by {how}.{unfinished}\n")
}

fn left_out(report: &Report, include: Include, without_ptx: usize) -> String {
    let findings = report.to_try(Confidence::Review).into_iter();
    let to_review = findings.filter(|it| it.confidence > include.into()).count();
    let counts = [
        (
            without_ptx,
            "in kernels that were recorded through SASS or did not run",
        ),
        (to_review, "to review (--include review takes them)"),
    ];
    let line = |(count, why)| format!("Not measured: {} {why}.\n", counted(count, "finding"));
    counts.into_iter().filter(|it| it.0 > 0).map(line).collect()
}

/// Returns what to tell of it.
fn write_diff(report: &Report, args: &Args, root: &Path) -> anyhow::Result<String> {
    let patch = report::patch::make_measured(report, root);
    outputs::write_or_print(Some(&args.diff), &patch.diff)?;
    let mut lines = Vec::new();
    if !patch.diff.is_empty() {
        let (edited, file) = (counted(patch.edited, "line"), console::quoted(&args.diff));
        lines.push(format!("The diff edits {edited}: git apply {file}"));
    }
    for needs in &patch.requires {
        lines.push(format!("Some edits need {needs}."));
    }
    for left in &patch.left_alone {
        lines.push(format!("Not in the diff: {left}"));
    }
    if patch.in_libraries > 0 {
        let places = counted(patch.in_libraries, "place");
        lines.push(format!("Not in the diff: {places} in libraries"));
    }
    if patch.left_alone.len() + patch.in_libraries > 0 {
        let review = match args.include {
            Include::Review => " --include review",
            Include::Safe => "",
        };
        let words = console::command_line(&args.shared.program.words);
        let file = console::quoted(&args.record);
        lines.push(format!(
            "The gain below needs those too: scope-advice apply {file}{review} -- {words}"
        ));
    }
    patch.warnings.iter().for_each(console::warning);
    Ok(lines.iter().map(|line| printable(line) + "\n").collect())
}

//! `apply`: runs a program with chosen advice in its kernels' PTX, and says what it changed. It ends as the
//! program did.

use crate::console::{self, counted};
use crate::options::{self, Options};
use crate::patch::Include;
use crate::recordings::Recordings;
use crate::session::Session;
use crate::{Exit, driver, report::warn_of_races};
use anyhow::ensure;
use scope_advice_core::config::variable;
use scope_advice_core::model::Confidence;
use scope_advice_core::report::{self, Report, Suggestion};
use scope_advice_core::verify::{Observed, Trial, Trials};
use std::collections::BTreeSet;
use std::ffi::OsString;

const PLACES_SHOWN: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  scope-advice apply scope-advice.sarec -- ./app    # what `tune` measured faster
  scope-advice apply app.sarec --only lock.cu:12 -- ./app")]
pub struct Args {
    #[command(flatten)]
    recordings: Recordings,
    /// Apply only the advice for this place, as a report names it; may be repeated
    #[arg(long, value_name = "PLACE")]
    only: Vec<String>,
    /// The least certain advice to apply
    #[arg(long, value_name = "WORD", default_value = "safe")]
    include: Include,
    #[command(flatten)]
    options: Options<{ options::BASELINE | options::ALL }>,
    /// The program and its arguments
    #[arg(required = true, last = true, value_name = "PROGRAM", help_heading = None)]
    words: Vec<OsString>,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let (recording, reporting) = args.recordings.load(args.options.0.reporting()?)?;
    let report = Report::new(&recording, &reporting)?;
    let findings = choose(&report, &args)?;
    let edited = report.edited_kernels(&findings).into_iter();
    let trials = Trials {
        are_timed: false,
        kernels: Vec::from_iter(edited.map(|it| Trial {
            name: it.name,
            build: it.build,
            versions: vec![Some(it.edits)],
            ..Trial::default()
        })),
    };
    console::note(announcement(&report, &findings));
    warn_of_races(&report);
    let mut session = Session::new(&args.words, &args.options.0, None)?;
    session.command.env_remove(variable::TRACE);
    session.give(variable::TRIALS, &trials)?;
    let ending = session.run(None)?;
    match session.observed() {
        Ok(observed) => tell(&trials, &observed),
        Err(error) => {
            console::error(error);
            return Ok(ending.exit.or(Exit::ERROR));
        }
    }
    Ok(ending.exit)
}

/// The places that are named, or else what `tune` chose, or else all.
fn choose<'r>(report: &'r Report, args: &Args) -> anyhow::Result<Vec<&'r Suggestion>> {
    let mut findings = report.to_try(args.include.into());
    let count = findings.len();
    findings.retain(|it| !report.edited_kernels(&[it]).is_empty());
    let name = |it: &Suggestion| report.name_of(&it.place);
    let is_named = |it: &Suggestion, place: &str| {
        (name(it).strip_suffix(place))
            .is_some_and(|rest| rest.is_empty() || rest.ends_with(['/', ' ']))
    };
    let known = findings.iter().take(PLACES_SHOWN);
    let known = match String::from_iter(known.map(|it| format!("\n  {}", name(it)))) {
        none if none.is_empty() => "There is none.".into(),
        places => format!("There is some for:{places}"),
    };
    for place in &args.only {
        ensure!(
            findings.iter().any(|it| is_named(it, place)),
            "--only {place} names no advice that can be applied (--include review and --all add more). {known}"
        );
    }
    ensure!(
        !findings.is_empty(),
        match count {
            0 => "there is no advice to apply (--include review and --all add more)",
            _ =>
                "all advice is in kernels that were recorded through SASS or did not run, which cannot be edited",
        }
    );
    if !args.only.is_empty() {
        findings.retain(|it| args.only.iter().any(|place| is_named(it, place)));
    } else if report.has_measurements() {
        // A place's safe advice may be what was tuned, though it also has some to review.
        findings.retain(|it| it.is_kept());
        for safe in report.to_try(Confidence::Safe) {
            if safe.is_kept() && findings.iter().all(|it| it.place != safe.place) {
                findings.push(safe);
            }
        }
        ensure!(
            !findings.is_empty(),
            "`tune` measured none of this advice faster; --only names some to apply all the same, and \
             --include review adds what was tuned with it"
        );
    }
    Ok(findings)
}

fn announcement(report: &Report, findings: &[&Suggestion]) -> String {
    let mut lines = vec![format!("applying {}:", counted(findings.len(), "finding"))];
    for finding in findings {
        let (title, assumptions) = report.describe(finding);
        let kind = match finding.confidence {
            Confidence::Safe => "safe",
            _ => "review",
        };
        let place = report.name_of(&finding.place);
        lines.push(format!("  {place} [{kind}]: {title}"));
        lines.extend(assumptions.iter().map(|it| format!("    assumes: {it}")));
    }
    if (findings.iter().flat_map(|it| report.changes(it))).all(|it| it.advice.any_input) {
        lines.push("This follows from the code, whatever the input.".into());
    } else {
        lines.push(format!(
            "This assumes that the run shares no more memory, between threads or with other work, than the {} \
             did. Nothing checks that.",
            counted(report.recording().runs.len(), "recorded run")
        ));
    }
    lines.join("\n")
}

fn tell(trials: &Trials, observed: &[Observed]) {
    let builds = Vec::from_iter(trials.kernels.iter().map(|it| (&*it.name, &*it.build)));
    let mut has_changed = false;
    for (index, name) in report::distinct_names(&builds).into_iter().enumerate() {
        let outcomes = observed.iter().filter_map(|it| it.kernels.get(index));
        let changed: u64 = outcomes.clone().map(|it| it.changed).sum();
        let unchanged: u64 = outcomes.clone().map(|it| it.unchanged).sum();
        let mut line = format!("{name}: {} ran with the advice", counted(changed, "launch"));
        if let Some(why) = outcomes.clone().find_map(|it| it.problem.as_ref()) {
            line += &format!(", and {unchanged} without: {why}");
        }
        if changed + unchanged > 0 {
            console::note(line);
        }
        has_changed |= changed > 0;
    }
    for name in BTreeSet::from_iter(observed.iter().flat_map(|it| &it.other_builds)) {
        let name = report::kernel_name(name);
        console::note(format_args!(
            "{name}: a build ran unchanged, as the advice is for another"
        ));
    }
    if !has_changed {
        let help = driver::help_without_launches();
        console::warning(format_args!("no launch ran with the advice: {help}"));
    }
}

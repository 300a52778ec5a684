//! `report`: the report of recordings, on stdout.

use crate::options::{self, Options};
use crate::recordings::{self, Recordings};
use crate::{Exit, console, outputs};
use scope_advice_core::config::Reporting;
use scope_advice_core::model::Recording;
use scope_advice_core::report::{Report, terminal_width, wants_color};
use std::io::Write;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  scope-advice report app.sarec
  scope-advice report job.sarec --kernel layer_norm
  scope-advice report recordings/ --html report.html --fail-on safe")]
pub struct Args {
    #[command(flatten)]
    recordings: Recordings,
    #[command(flatten)]
    options: Options<{ options::REPORT }>,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let reporting = args.options.0.reporting()?;
    outputs::check(&reporting, None, recordings::files(&args.recordings.paths)?)?;
    let (recording, reporting) = args.recordings.load(reporting)?;
    print(&recording, &reporting)
}

/// Before advice is tried out.
pub fn warn_of_races(report: &Report) {
    if let count @ 1.. = report.findings().races.len() {
        let races = console::counted(count, "possible race");
        console::warning(format_args!("the report shows {races}: look there first"));
    }
}

pub fn print(recording: &Recording, reporting: &Reporting) -> anyhow::Result<Exit> {
    let report = console::explaining("analyzing", || Report::new(recording, reporting))?
        .within(terminal_width(std::io::stdout()));
    report.write_files()?;
    console::print(report.render(reporting.format, wants_color(&std::io::stdout())))?;
    let unsaid = report.left_unsaid(reporting.format, wants_color(&std::io::stderr()));
    // With stderr gone there is nowhere left to complain.
    let _ = std::io::stderr().write_all(unsaid.as_bytes());
    let fails = reporting.fail_on.is_some_and(|it| report.fails(it));
    Ok(Exit::failed_if(fails))
}

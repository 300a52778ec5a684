//! `baseline`: the findings of recordings, as a file for `--baseline`.

use crate::recordings::{self, Recordings};
use crate::{Exit, outputs};
use scope_advice_core::config::Reporting;
use scope_advice_core::report::{self, Report};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  scope-advice baseline app.sarec --out known.json
  scope-advice run --baseline known.json --fail-on safe -- ./app")]
pub struct Args {
    #[command(flatten)]
    recordings: Recordings,
    /// Write to this file, not to stdout
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    outputs::check(
        &Reporting::default(),
        &args.out,
        recordings::files(&args.recordings.paths)?,
    )?;
    let (recording, reporting) = args.recordings.load(Reporting::default())?;
    let report = Report::new(&recording, &reporting)?;
    outputs::write_or_print(args.out.as_deref(), report::baseline(&report))?;
    Ok(Exit::SUCCESS)
}

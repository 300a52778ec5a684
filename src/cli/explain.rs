//! `explain`: the witnesses of one source line, as text or as a graph.

use crate::options::{self, Options};
use crate::{Exit, console, recordings};
use anyhow::ensure;
use scope_advice_core::recording::EXTENSION;
use scope_advice_core::report::{self, Report};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(override_usage = "scope-advice explain [OPTIONS] <RECORDING>... <FILE:LINE>")]
#[command(after_help = "Examples:
  scope-advice explain app.sarec lock.cu:12
  scope-advice explain app.sarec lock.cu:12 --format dot | dot -Tsvg >why.svg")]
pub struct Args {
    /// Recordings, or folders of them, and then the line as FILE:LINE; the end of the file's path is enough
    #[arg(required = true, value_name = "RECORDING")]
    paths: Vec<PathBuf>,
    /// With dot, a graph for Graphviz
    #[arg(long, value_name = "WORD", default_value = "text")]
    format: Format,
    /// Merge recordings even if they are of different builds of the program
    #[arg(long)]
    mix_builds: bool,
    #[command(flatten)]
    options: Options<{ options::RULES }>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Dot,
}

pub fn run(mut args: Args) -> anyhow::Result<Exit> {
    // With no place, the error lists those of the recording.
    let is_alone = args.paths.len() == 1;
    let is_recording = |path: &Path| {
        (is_alone && path.exists()) || path.is_dir() || path.extension() == Some(EXTENSION.as_ref())
    };
    let place = args.paths.pop_if(|last| !is_recording(last));
    let place = place.unwrap_or_default().display().to_string();
    ensure!(
        !args.paths.is_empty(),
        "there is no recording {place}: make one with `scope-advice run --record app.sarec -- ./app`, \
         and then use `scope-advice explain app.sarec FILE:LINE`"
    );
    let reporting = args.options.0.reporting()?;
    let recording = recordings::load(&args.paths, args.mix_builds)?;
    let report =
        Report::new(&recording, &reporting)?.within(report::terminal_width(std::io::stdout()));
    let as_dot = args.format == Format::Dot;
    console::print(report::explain(&report, &place, as_dot)?)?;
    Ok(Exit::SUCCESS)
}

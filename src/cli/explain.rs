//! `explain`: the witnesses of one source line, as text or as a graph.

use crate::options::{self, Options};
use crate::recordings::Recordings;
use crate::{Exit, console};
use scope_advice_core::report::{self, Report};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// Recordings, or folders of them
    #[arg(required = true, value_name = "RECORDING")]
    paths: Vec<PathBuf>,
    /// The line, as the report names it; the end of the file's path is enough
    #[arg(value_name = "FILE:LINE")]
    place: String,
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

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let reporting = args.options.0.reporting()?;
    let recordings = Recordings {
        paths: args.paths,
        mix_builds: args.mix_builds,
    };
    let recording = recordings.load()?;
    let report = Report::new(&recording, &reporting)?;
    console::print(report::explain(
        &report,
        &args.place,
        args.format == Format::Dot,
    )?)?;
    Ok(Exit::SUCCESS)
}

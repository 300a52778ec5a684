//! `patch`: the advice as a unified diff on stdout. What it leaves alone is listed on stderr.

use crate::kernel_filter::KernelFilter;
use crate::options::{self, Options};
use crate::recordings::Recordings;
use crate::{Exit, console};
use anyhow::{Context, ensure};
use scope_advice_core::model::Confidence;
use scope_advice_core::report::{Report, patch};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  scope-advice patch app.sarec | git apply
  scope-advice patch app.sarec --root .. | git -C .. apply    # from a build folder")]
pub struct Args {
    #[command(flatten)]
    recordings: Recordings,
    #[command(flatten)]
    kernels: KernelFilter,
    /// The least certain advice to take
    #[arg(long, value_name = "WORD", default_value = "safe")]
    include: Include,
    /// Write paths relative to this folder, where the diff is to be applied
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    root: PathBuf,
    #[command(flatten)]
    options: Options<{ options::BASELINE | options::ALL }>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Include {
    Safe,
    Review,
}

impl From<Include> for Confidence {
    fn from(include: Include) -> Confidence {
        match include {
            Include::Safe => Confidence::Safe,
            Include::Review => Confidence::Review,
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let reporting = args.options.0.reporting()?;
    let shown = args.root.display();
    let root = (args.root.canonicalize()).with_context(|| format!("--root {shown}"))?;
    ensure!(root.is_dir(), "--root {shown} is not a folder");
    let recording = args.recordings.load()?;
    let reporting = args.kernels.narrow(reporting, &recording)?;
    let report = Report::new(&recording, &reporting)?;
    let patch = patch::make(&report, args.include == Include::Review, &root);
    console::print(&patch.diff)?;
    for left in &patch.left_alone {
        console::note(format_args!("left alone: {left}"));
    }
    if patch.in_libraries > 0 {
        console::note(format_args!(
            "left alone: {} in libraries (--all lists them)",
            console::counted(patch.in_libraries, "place")
        ));
    }
    for needs in &patch.requires {
        console::note(format_args!("some edits need {needs}"));
    }
    if patch.without_gain > 0 {
        console::note(format_args!(
            "left out: {} whose advice gains nothing on this GPU and depends on the input (--all keeps them)",
            console::counted(patch.without_gain, "line")
        ));
    }
    patch.warnings.iter().for_each(console::warning);
    if patch.diff.is_empty() {
        console::note(if patch.left_alone.len() + patch.in_libraries > 0 {
            "the diff is empty: all advice was left alone"
        } else if patch.without_gain > 0 || !patch.warnings.is_empty() {
            "the diff is empty"
        } else {
            "the diff is empty: there is nothing to change"
        });
    }
    Ok(Exit::SUCCESS)
}

//! `patch`: the advice as a unified diff on stdout, or written into the files. What it leaves alone is listed on stderr.

use crate::options::{self, Options};
use crate::recordings::Recordings;
use crate::{Exit, console};
use anyhow::{Context, ensure};
use scope_advice_core::model::Confidence;
use scope_advice_core::recording::{check_writable, replace_file};
use scope_advice_core::report::Report;
use scope_advice_core::report::patch::{self, Patch};
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  scope-advice patch app.sarec | git apply
  scope-advice patch app.sarec --apply              # the same, without git
  scope-advice patch app.sarec --apply --root ..    # from a build folder")]
pub struct Args {
    #[command(flatten)]
    recordings: Recordings,
    /// The least certain advice to take
    #[arg(long, value_name = "WORD", default_value = "safe")]
    include: Include,
    /// Write paths relative to this folder, where the diff is to be applied
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    root: PathBuf,
    /// Edit the files, instead of printing the diff
    #[arg(long)]
    apply: bool,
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

pub fn root_folder(given: &Path) -> anyhow::Result<PathBuf> {
    let shown = given.display();
    let root = (given.canonicalize()).with_context(|| format!("--root {shown}"))?;
    ensure!(root.is_dir(), "--root {shown} is not a folder");
    Ok(root)
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let reporting = args.options.0.reporting()?;
    let root = root_folder(&args.root)?;
    let (recording, reporting) = args.recordings.load(reporting)?;
    let report = Report::new(&recording, &reporting)?;
    let patch = patch::make(&report, args.include == Include::Review, &root);
    match args.apply {
        true => apply(&patch, &root)?,
        false => console::print(&patch.diff)?,
    }
    for left in &patch.left_alone {
        console::note(format_args!("left alone: {left}"));
    }
    if patch.in_libraries > 0 {
        let places = console::counted(patch.in_libraries, "place");
        console::note(format!(
            "left alone: {places} in libraries (--all lists them)"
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

fn apply(patch: &Patch, root: &Path) -> anyhow::Result<()> {
    for (path, _) in &patch.files {
        let file = root.join(path);
        let refusal = || format!("cannot edit {}, so no file was changed", path.display());
        let permissions = file.metadata().with_context(refusal)?.permissions();
        ensure!(!permissions.readonly(), "{}: it is read-only", refusal());
        check_writable(&file).with_context(refusal)?;
    }
    for (path, bytes) in &patch.files {
        replace_file(&root.join(path), |file| file.write_all(bytes))
            .with_context(|| format!("cannot edit {}", path.display()))?;
        console::note(format_args!("edited {}", path.display()));
    }
    Ok(())
}

//! `trace`: `run`, with every event sent to the host. The library writes the files.

use crate::options::{self, Options};
use crate::session::Program;
use crate::{Exit, console, run};
use scope_advice_core::config::variable;
use std::collections::BTreeSet;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const DEFAULT_FOLDER: &str = "scope-advice-trace";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  scope-advice trace --kernel reduce --launches 1 -- ./app")]
pub struct Args {
    #[command(flatten)]
    options: Options<{ options::TRACE | options::RUN }>,
    #[command(flatten)]
    program: Program,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let mut settings = args.options.0;
    let folder = (settings.get(variable::TRACE)).unwrap_or_else(|| DEFAULT_FOLDER.into());
    settings.set(variable::TRACE, &folder);
    let folder = Path::new(&folder);

    let before = contents(folder);
    let exit = run::record_and_report(&args.program.words, &settings)?;
    let written = &contents(folder) - &before;
    if written.is_empty() {
        console::warning("no trace was written, as no kernel was recorded");
    }
    for (path, _) in written {
        console::note(format_args!("wrote {}", path.display()));
    }
    Ok(exit)
}

fn contents(folder: &Path) -> BTreeSet<(PathBuf, Option<SystemTime>)> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let modified = |entry: &DirEntry| entry.metadata().ok()?.modified().ok();
    entries.map(|it| (it.path(), modified(&it))).collect()
}

//! Recordings named on the command line, read and merged.

use crate::console;
use crate::kernel_filter::{self, KernelFilter};
use crate::session::Part;
use anyhow::{bail, ensure};
use scope_advice_core::code::source;
use scope_advice_core::config::Reporting;
use scope_advice_core::model::Recording;
use scope_advice_core::recording::{self, ContentError, EXTENSION, Error};
use std::collections::HashSet;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

const CONFLICTS_SHOWN: usize = 5;

#[derive(clap::Args)]
pub struct Recordings {
    /// Recordings, or folders of them
    #[arg(required = true, value_name = "RECORDING", help_heading = None)]
    pub paths: Vec<PathBuf>,
    /// Merge recordings even if they are of different builds of the program
    #[arg(long, help_heading = None)]
    mix_builds: bool,
    #[command(flatten)]
    kernels: KernelFilter,
}

impl Recordings {
    /// Also gives `reporting` the kernels that were asked for.
    pub fn load(&self, mut reporting: Reporting) -> anyhow::Result<(Recording, Reporting)> {
        let recording = load(&self.paths, self.mix_builds)?;
        reporting.kernels = self.kernels.parts();
        let reporting = kernel_filter::narrow(reporting, &recording)?;
        Ok((recording, reporting))
    }
}

/// Each file once, however often it is named.
pub fn files(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if path.is_dir() {
            let found = recording::list(path)?;
            ensure!(
                !found.is_empty(),
                "{} holds no .{EXTENSION} file",
                path.display()
            );
            files.extend(found);
        } else {
            files.push(path.clone());
        }
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    Ok(files)
}

pub fn load(paths: &[PathBuf], mix_builds: bool) -> anyhow::Result<Recording> {
    // Read one at a time, since most of each repeats the others.
    let mut failure = None;
    let (mut files, mut seen) = (files(paths)?, HashSet::new());
    if files.len() > 1 {
        // A copy of a recording is no further evidence.
        files.retain(|file| digest(file).is_none_or(|digest| seen.insert(digest)));
    }
    let (mut inspection, mut run) = (None, None);
    let parts = files.into_iter().map_while(|file| {
        let part = recording::read(&file).map_err(|error| failure = Some(error));
        let (name, part) = (file.display().to_string(), part.ok()?);
        match part.runs.is_empty() {
            true => inspection = Some(name.clone()),
            false => run = Some(name.clone()),
        }
        Some((name, part))
    });
    let merged = recording::merge(parts);
    if let Some(error) = failure {
        if let Error::Content { cause, .. } = &error
            && matches!(cause, ContentError::NotARecording)
        {
            bail!(
                "{error}\nMake one with `scope-advice run --record app.sarec -- ./app`. For compiled \
                 code, use `scope-advice inspect FILE --record app.sarec`."
            );
        }
        bail!(error);
    }
    if let (Some(inspection), Some(run)) = (inspection, run) {
        bail!("{inspection} is from `inspect`, and {run} from a run: give them one at a time");
    }
    if !merged.conflicts.is_empty() && !mix_builds {
        let shown = merged.conflicts.iter().take(CONFLICTS_SHOWN);
        bail!(
            "the recordings are of different builds ({}):\n{}Record them again with one build, or pass --mix-builds.",
            console::counted(merged.conflicts.len(), "difference"),
            String::from_iter(shown.map(|conflict| format!("  {conflict}\n")))
        );
    }
    Ok(merged.noting_conflicts())
}

/// `None` for a pipe, which can be read only once, and for a file whose error is yet to be told.
fn digest(file: &Path) -> Option<String> {
    let size = file.metadata().ok().filter(Metadata::is_file)?.len();
    let bytes = (size <= recording::MAX_BYTES).then(|| std::fs::read(file).ok())??;
    Some(source::sha256_hex(&bytes))
}

/// Merges what one command has just recorded. Mixed builds are noted: refusing would lose the run.
pub fn merge_parts(parts: Vec<Part>) -> Recording {
    let parts = parts.into_iter().map(|part| (part.name, part.recording));
    recording::merge(parts).noting_conflicts()
}

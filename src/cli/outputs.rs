//! The files that a command writes. They are checked before a program runs, so that a slip in a path
//! costs neither the run nor another file.

use crate::session::Part;
use crate::{Exit, console, driver, recordings};
use anyhow::{Context, ensure};
use scope_advice_core::config::{Config, Reporting};
use scope_advice_core::model::Recording;
use scope_advice_core::recording;
use scope_advice_core::report::Report;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

/// Writes to the file, or without one to stdout.
pub fn write_or_print(path: Option<&Path>, content: impl AsRef<[u8]>) -> anyhow::Result<()> {
    match path {
        Some(path) => recording::replace_file(path, |file| file.write_all(content.as_ref()))
            .with_context(|| format!("cannot write {}", path.display())),
        None => console::print(content),
    }
}

/// Each output must be writable, and be neither another output nor an input. The report's files and its
/// baseline count among those.
pub fn check<'a>(
    reporting: &'a Reporting,
    outputs: impl IntoIterator<Item = &'a PathBuf>,
    inputs: impl IntoIterator<Item = PathBuf>,
) -> anyhow::Result<()> {
    let inputs = inputs.into_iter().chain(reporting.baseline.clone());
    let inputs = Vec::from_iter(inputs.map(|path| identity(&path)));
    let reports = [&reporting.json, &reporting.sarif, &reporting.html];
    let mut earlier = Vec::new();
    for path in reports.into_iter().flatten().chain(outputs) {
        let shown = path.display();
        recording::check_writable(path).with_context(|| format!("cannot write {shown}"))?;
        if path.is_file() || !path.exists() {
            let file = identity(path);
            ensure!(
                !inputs.contains(&file),
                "{shown} is an input, and would be overwritten"
            );
            ensure!(!earlier.contains(&file), "{shown} is named for two outputs");
            earlier.push(file);
        }
    }
    Ok(())
}

fn identity(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let in_real_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    (path.canonicalize().ok().or_else(in_real_folder)).unwrap_or(path)
}

fn prepare_folder(folder: &Path) -> anyhow::Result<()> {
    fs::create_dir_all(folder)
        .and_then(|()| recording::check_writable(&recording::process_file(folder, "probe")))
        .with_context(|| format!("cannot write in {}", folder.display()))
}

/// The folder that gets one recording for each process, if one was asked for.
pub fn record_folder(config: &Config) -> Option<&Path> {
    (config.recording.record.as_deref()).filter(|path| recording::names_folder(path))
}

/// Makes the folders of a run and checks all that can be checked of its report.
pub fn prepare_run(config: &Config, inputs: Vec<PathBuf>) -> anyhow::Result<()> {
    let trace = config.recording.trace.as_ref().map(|trace| &*trace.folder);
    let folder = record_folder(config);
    for folder in trace.into_iter().chain(folder) {
        prepare_folder(folder)?;
    }
    let record = config.recording.record.iter().filter(|_| folder.is_none());
    check(&config.reporting, record, inputs)?;
    check_baseline(&config.reporting)
}

pub fn check_baseline(reporting: &Reporting) -> anyhow::Result<()> {
    Report::new(&Recording::default(), reporting)?;
    Ok(())
}

/// Keeps the recording and delivers the report. A failure of one does not stop the other.
pub fn finish_run(
    config: &Config,
    parts: Vec<Part>,
    deliver: fn(&Recording, &Reporting) -> anyhow::Result<Exit>,
) -> Exit {
    let folder = record_folder(config);
    let mut kept = folder.map_or(Ok(()), |folder| keep_each(&parts, folder));
    let is_some_lost = parts.iter().any(|part| part.is_lost);
    let merged = recordings::merge_parts(parts);
    if let (Some(file), None) = (&config.recording.record, folder) {
        kept = recording::write(&merged, file).map_err(Into::into);
    }
    let delivered = deliver(&merged, &config.reporting);
    warn_of_no_gpu(&merged);
    match (kept, delivered) {
        (Ok(()), Ok(Exit::SUCCESS)) if is_some_lost && config.reporting.fail_on.is_some() => {
            console::error("--fail-on cannot pass, as a process's recording was lost");
            Exit::ERROR
        }
        (Ok(()), Ok(exit)) => exit,
        (kept, delivered) => {
            let errors = [kept.as_ref().err(), delivered.as_ref().err()];
            errors.into_iter().flatten().for_each(console::error);
            if kept.is_err() || config.recording.record.is_none() {
                rescue(&merged);
            }
            Exit::ERROR
        }
    }
}

/// What the recording cannot know of why it holds no kernel.
pub fn warn_of_no_gpu(recording: &Recording) {
    if recording.runs.iter().all(|run| run.launches == 0)
        && let Err(why) = driver::usable_device()
    {
        console::warning(format_args!(
            "there is no GPU to record here: {why}. Run this on a machine with an NVIDIA GPU and \
             its driver (in Docker, with `--gpus all`). `scope-advice inspect PROGRAM` needs neither."
        ));
    }
}

/// Process numbers repeat, in containers above all, so an earlier file keeps its name.
fn keep_each(parts: &[Part], folder: &Path) -> anyhow::Result<()> {
    for part in parts {
        let mut path = folder.join(&part.name);
        let stem = path.file_stem().unwrap_or_default().display().to_string();
        for copy in 2.. {
            if !path.exists() {
                break;
            }
            path.set_file_name(format!("{stem}-{copy}.{}", recording::EXTENSION));
        }
        recording::write(&part.recording, &path)?;
    }
    Ok(())
}

fn rescue(merged: &Recording) {
    let keep = || -> anyhow::Result<PathBuf> {
        let mut file = (tempfile::Builder::new().prefix("scope-advice-"))
            .suffix(&format!(".{}", recording::EXTENSION))
            .tempfile()?;
        recording::encode(merged, &mut file)?;
        Ok(file.keep()?.1)
    };
    match keep() {
        Ok(path) => console::note(format_args!("the recording is in {}", path.display())),
        Err(error) => console::error(error.context("the recording is lost")),
    }
}

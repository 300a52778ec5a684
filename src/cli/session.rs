//! One run of a program under the preload library, and the recordings that its processes leave.
//!
//! There is always at least one recording, and it says how the program ended.

use crate::options::Settings;
use crate::process::{self, Ending};
use crate::{Exit, console, library};
use anyhow::Context;
use scope_advice_core::config::variable;
use scope_advice_core::model::{Outcome, Recording, Run};
use scope_advice_core::recording;
use scope_advice_core::verify::{OBSERVED_EXTENSION, Observed};
use serde::{Serialize, de::DeserializeOwned};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;
use std::time::Duration;
use tempfile::TempDir;

/// The command line at the end of a subcommand's own.
#[derive(clap::Args)]
pub struct Program {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments, help_heading = None)]
    pub words: Vec<OsString>,
}

pub struct Session {
    /// Callers may set its streams and folder.
    pub command: Command,
    pub spool: TempDir,
}

/// One process's recording, and the name of its file.
pub struct Part {
    pub name: String,
    pub recording: Recording,
    /// The process left no recording that can be read, and this one says so.
    pub is_lost: bool,
}

impl Part {
    /// A recording of a program with no facts.
    pub fn empty(words: &[OsString], pid: u32, outcome: Outcome) -> Part {
        let run = Run {
            tool_version: env!("CARGO_PKG_VERSION").into(),
            command: Vec::from_iter(words.iter().map(|word| word.display().to_string())),
            pid,
            outcome,
            ..Run::default()
        };
        let file = recording::process_file(Path::new(""), recording::EXTENSION);
        Part {
            name: file_name(&file),
            recording: Recording {
                runs: vec![run],
                ..Recording::default()
            },
            is_lost: false,
        }
    }
}

impl Session {
    /// `words` is not empty. The spool is made in `near`, or among the temporary files.
    pub fn new(
        words: &[OsString],
        settings: &Settings,
        near: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let near = std::path::absolute(near.map_or_else(std::env::temp_dir, PathBuf::from))?;
        let spool = (tempfile::Builder::new().prefix(".scope-advice-"))
            .tempdir_in(&near)
            .with_context(|| format!("cannot make a folder in {}", near.display()))?;

        static WARNED: Once = Once::new();
        let ignored = settings.config()?.recording.originals.ignored;
        WARNED.call_once(|| ignored.iter().for_each(console::warning));

        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        settings.apply(&mut command);
        // The program may change its folder before the library looks at these.
        for variable in [variable::TRACE, variable::SANITIZER, variable::TOOLKIT] {
            if let Some(path) = settings.get(variable) {
                command.env(variable, std::path::absolute(path)?);
            }
        }
        let inherited = |name| std::env::var_os(name).unwrap_or_default();
        let preload = library::preload_list(&library::path()?, &inherited("LD_PRELOAD"));
        // AddressSanitizer refuses to start behind any preloaded library, although ours replaces
        // none of its functions.
        let mut asan = OsString::from("verify_asan_link_order=0:");
        asan.push(inherited("ASAN_OPTIONS"));
        command
            .env("LD_PRELOAD", preload)
            .env("ASAN_OPTIONS", asan)
            .env(variable::SPOOL, spool.path())
            .env_remove(variable::RECORD)
            .env_remove(variable::VERIFY_PLAN)
            .env_remove(variable::TRIALS);
        Ok(Session { command, spool })
    }

    pub fn run(&mut self, limit: Option<Duration>) -> anyhow::Result<Ending> {
        process::run(&mut self.command, limit)
    }

    /// Tells its processes which kernels to change or time, in the file that the variable then names.
    pub fn give(&mut self, variable: &str, plan: &impl Serialize) -> anyhow::Result<()> {
        let file = self.spool.path().join("plan.json");
        std::fs::write(&file, serde_json::to_vec(plan)?).context("cannot write the plan")?;
        self.command.env(variable, file);
        Ok(())
    }

    /// What came of the trials: one for each process that used CUDA.
    pub fn observed(&self) -> anyhow::Result<Vec<Observed>> {
        self.results(OBSERVED_EXTENSION)
            .context("cannot read what the program's processes left")
    }

    /// The JSON files of one kind that its processes left. One that was killed may have left an empty one.
    pub fn results<T: DeserializeOwned>(&self, extension: &str) -> anyhow::Result<Vec<T>> {
        let mut results = Vec::new();
        for entry in std::fs::read_dir(self.spool.path())? {
            let path = entry?.path();
            if file_name(&path).ends_with(extension) && path.metadata()?.len() > 0 {
                results.push(serde_json::from_slice(&std::fs::read(path)?)?);
            }
        }
        Ok(results)
    }

    fn empty_part(&self, pid: u32, outcome: Outcome) -> Part {
        let words = std::iter::once(self.command.get_program()).chain(self.command.get_args());
        Part::empty(&Vec::from_iter(words.map(OsString::from)), pid, outcome)
    }

    pub fn collect(&self, ending: &Ending) -> Vec<Part> {
        let lost = |error: recording::Error| {
            // The spool's name would mean nothing to the user.
            let why = match error {
                recording::Error::Content { cause, .. } => cause.to_string(),
                other => other.to_string(),
            };
            let outcome = Outcome::Incomplete(format!("a recording was lost: {why}"));
            Part {
                is_lost: true,
                ..self.empty_part(0, outcome)
            }
        };
        let read = |path: PathBuf| {
            let name = file_name(&path);
            match recording::read(&path) {
                Ok(recording) => Part {
                    name,
                    recording,
                    is_lost: false,
                },
                Err(error) => Part {
                    name,
                    ..lost(error)
                },
            }
        };
        let mut parts: Vec<Part> = match recording::list(self.spool.path()) {
            Ok(paths) => paths.into_iter().map(read).collect(),
            Err(error) => vec![lost(error)],
        };
        parts.retain(|part| !part.recording.runs.is_empty());
        if parts.is_empty() {
            parts.push(self.empty_part(ending.pid, Outcome::Complete));
        }
        if ending.has_failed() {
            mark(&mut parts, ending);
        }
        parts
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}

/// Tells a failure on the program's own run. A launcher or a script has none, so there the runs
/// that were cut short tell it, or else the last.
fn mark(parts: &mut [Part], ending: &Ending) {
    let runs = parts.iter_mut().flat_map(|part| &mut part.recording.runs);
    let closest = runs.max_by_key(|run| (run.pid == ending.pid, run.outcome != Outcome::Complete));
    let Some(run) = closest else { return };
    match (&run.outcome, ending.exit) {
        (Outcome::Complete, Exit::Signal(_)) => {
            run.outcome = Outcome::Incomplete(format!("the program {ending}"))
        }
        (Outcome::Incomplete(why), _) => {
            run.outcome = Outcome::Incomplete(format!("{why}; the program {ending}"));
        }
        _ => run.notes.push(format!("The program {ending}.")),
    }
}

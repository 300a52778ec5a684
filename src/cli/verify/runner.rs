//! One run of the program, with the same stdin each time and its output kept.

use super::output::Output;
use crate::capture::Capture;
use crate::options::Settings;
use crate::process::{self, Ending};
use crate::session::{Program, Session};
use crate::{console, outputs, recordings};
use anyhow::{Context, ensure};
use scope_advice_core::config::{Seconds, variable};
use scope_advice_core::model::Recording;
use scope_advice_core::verify::{KernelTime, Observed, Plan, TIMINGS_EXTENSION, Timings, Trials};
use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub fn check_saw_kernels(recording: &Recording) -> anyhow::Result<()> {
    outputs::warn_of_no_gpu(recording);
    ensure!(
        !recording.kernels.is_empty() || recording.runs.iter().any(|run| run.launches > 0),
        "no kernel was seen, so there is nothing to measure; `scope-advice run` shows the program's output"
    );
    // These say why nothing was recorded: for one, that `--kernel` matches none of the kernels.
    if recording.kernels.iter().all(|it| it.facts.is_empty()) {
        let notes = BTreeSet::from_iter(recording.runs.iter().flat_map(|run| &run.notes));
        notes.into_iter().for_each(console::warning);
    }
    Ok(())
}

/// The options that `tune` and `verify` share.
#[derive(clap::Args)]
pub struct Runs {
    /// Take the advice from this recording or folder, and record nothing; may be repeated
    #[arg(long, value_name = "PATH")]
    pub recording: Vec<PathBuf>,
    /// A shell command that checks each timed run, given its stdout; verify then compares no stdout
    #[arg(long, value_name = "COMMAND")]
    pub check: Option<String>,
    /// Give each run this file as its stdin (default: the command's own stdin, if it is a file)
    #[arg(long, value_name = "FILE")]
    stdin: Option<PathBuf>,
    /// Kill a run after this long (default: ten times the first or the recorded run, and a minute)
    #[arg(long, value_name = "TIME")]
    run_timeout: Option<Seconds>,
    #[command(flatten)]
    pub program: Program,
}

pub struct Runner<'a> {
    runs: &'a Runs,
    settings: &'a Settings,
    stdin: Option<PathBuf>,
    /// The user's, if they gave one.
    pub limit: Option<Duration>,
}

pub struct TimedRun {
    pub ending: Ending,
    pub wall: Duration,
    /// Of all the program's processes.
    pub times: Vec<KernelTime>,
    pub output: Output,
    pub stderr_tail: String,
    /// How the user's check failed, as a clause with its last lines.
    pub failed_check: Option<String>,
}

pub struct TriedRun {
    pub ending: Ending,
    pub observed: Vec<Observed>,
    pub stderr_tail: String,
    pub failed_check: Option<String>,
}

impl<'a> Runner<'a> {
    pub fn new(runs: &'a Runs, settings: &'a Settings) -> anyhow::Result<Self> {
        Ok(Runner {
            runs,
            settings,
            stdin: repeatable_stdin(runs.stdin.as_deref())?,
            limit: runs.run_timeout.and_then(Seconds::limit),
        })
    }

    /// With the advice a run may take ten times as long as without, and a minute more to compile.
    pub fn limit_after(&self, usual: Duration) -> Duration {
        self.limit.unwrap_or(
            usual
                .saturating_mul(10)
                .saturating_add(Duration::from_secs(60)),
        )
    }

    /// The files that every run reads.
    pub fn inputs(&self) -> impl Iterator<Item = PathBuf> {
        (self.stdin.clone().into_iter()).chain(which::which(&self.runs.program.words[0]))
    }

    fn session(&self, stdout: &Capture, stderr: &Capture) -> anyhow::Result<Session> {
        let mut session = Session::new(&self.runs.program.words, self.settings, None)?;
        let stdin = match &self.stdin {
            Some(path) => File::open(path)
                .with_context(|| format!("cannot read {}", path.display()))?
                .into(),
            None => Stdio::null(),
        };
        let command = session.command.stdin(stdin).env_remove(variable::TRACE);
        command.stdout(stdout.sink()?).stderr(stderr.sink()?);
        Ok(session)
    }

    /// However it ends. Also returns the last lines of its output.
    pub fn record(&self) -> anyhow::Result<(Recording, Ending, String)> {
        let output = Capture::new()?;
        let mut session = self.session(&output, &output)?;
        let ending = session.run(self.limit)?;
        let recording = recordings::merge_parts(session.collect(&ending));
        Ok((recording, ending, output.tail()))
    }

    pub fn try_out(&self, trials: &Trials, limit: Duration) -> anyhow::Result<TriedRun> {
        let (stdout, stderr) = (Capture::new()?, Capture::new()?);
        let mut session = self.session(&stdout, &stderr)?;
        session.give(variable::TRIALS, trials)?;
        // It would make the GPU wait for the host in every time.
        session.command.env_remove("CUDA_LAUNCH_BLOCKING");
        Ok(TriedRun {
            ending: session.run(Some(limit))?,
            observed: session.observed()?,
            stderr_tail: stderr.tail(),
            failed_check: self.checked(&stdout)?,
        })
    }

    /// The check is the user's own shell command. It reads the program's stdout on its stdin.
    fn checked(&self, stdout: &Capture) -> anyhow::Result<Option<String>> {
        let Some(check) = self
            .runs
            .check
            .as_deref()
            .filter(|_| process::interruption().is_none())
        else {
            return Ok(None);
        };
        let output = Capture::new()?;
        let mut shell = Command::new("sh");
        shell.args(["-c", check]).stdin(File::open(stdout.path())?);
        shell.stdout(output.sink()?).stderr(output.sink()?);
        let ending = process::run(&mut shell, None)?;
        Ok(ending
            .has_failed()
            .then(|| format!("the check {ending}{}", output.tail())))
    }

    pub fn time(&self, plan: &Plan, limit: Option<Duration>) -> anyhow::Result<TimedRun> {
        let (stdout, stderr) = (Capture::new()?, Capture::new()?);
        let mut session = self.session(&stdout, &stderr)?;
        session.give(variable::VERIFY_PLAN, plan)?;
        let start = Instant::now();
        let ending = session.run(limit)?;
        let wall = start.elapsed();
        let timings = (session.results::<Timings>(TIMINGS_EXTENSION))
            .context("cannot read the kernels' times")?;
        Ok(TimedRun {
            ending,
            wall,
            times: timings.into_iter().flat_map(|it| it.kernels).collect(),
            output: Output::read(File::open(stdout.path())?)?,
            stderr_tail: stderr.tail(),
            failed_check: self.checked(&stdout)?,
        })
    }
}

/// A file that each run can open anew.
fn repeatable_stdin(given: Option<&Path>) -> anyhow::Result<Option<PathBuf>> {
    if let Some(path) = given {
        let option = format!("--stdin {}", path.display());
        let found = path.metadata().context(option.clone())?;
        ensure!(found.is_file(), "{option} is not a regular file");
        return Ok(Some(path.into()));
    }
    let own = PathBuf::from("/proc/self/fd/0");
    let kind = own.metadata().map(|found| found.file_type());
    if kind.as_ref().is_ok_and(|kind| kind.is_fifo()) {
        console::note(
            "stdin is a pipe, which cannot be read again: the runs get none (see --stdin)",
        );
    }
    Ok(kind.is_ok_and(|kind| kind.is_file()).then_some(own))
}

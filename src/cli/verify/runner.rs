//! One run of the program, with the same stdin each time and its output kept.

use super::output::Output;
use crate::capture::Capture;
use crate::options::Settings;
use crate::process::{self, Ending};
use crate::session::Session;
use crate::{Exit, console, recordings, trials};
use anyhow::{Context, bail, ensure};
use scope_advice_core::config::variable;
use scope_advice_core::model::Recording;
use scope_advice_core::verify::{KernelTime, Observed, Plan, TIMINGS_EXTENSION, Timings, Trials};
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// With the advice a run may take this many times as long as without, and this much more to compile.
pub const TIME_LIMIT: (u32, Duration) = (10, Duration::from_secs(60));

pub struct Runner<'a> {
    pub words: &'a [OsString],
    pub settings: &'a Settings,
    pub stdin: Option<PathBuf>,
    pub check: Option<&'a str>,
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

impl Runner<'_> {
    fn session(&self, stdout: &Capture, stderr: &Capture) -> anyhow::Result<Session> {
        let mut session = Session::new(self.words, self.settings, None)?;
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
    pub fn record_until_its_end(
        &self,
        limit: Option<Duration>,
    ) -> anyhow::Result<(Recording, Ending, String)> {
        let output = Capture::new()?;
        let mut session = self.session(&output, &output)?;
        let ending = session.run(limit)?;
        Ok((
            recordings::merge_parts(session.collect(&ending)),
            ending,
            output.tail(),
        ))
    }

    pub fn record(&self, limit: Option<Duration>) -> anyhow::Result<Recording> {
        let (recording, ending, tail) = self.record_until_its_end(limit)?;
        if let (Some(failure), Exit::Signal(_)) = (ending.failure(), ending.exit) {
            bail!("while it was recorded, the program {failure}{tail}");
        }
        Ok(recording)
    }

    pub fn try_out(&self, trials: &Trials, limit: Duration) -> anyhow::Result<TriedRun> {
        let (stdout, stderr) = (Capture::new()?, Capture::new()?);
        let mut session = self.session(&stdout, &stderr)?;
        trials::ask(&mut session, trials)?;
        // It would make the GPU wait for the host in every time.
        session.command.env_remove("CUDA_LAUNCH_BLOCKING");
        Ok(TriedRun {
            ending: session.run(Some(limit))?,
            observed: trials::observed(&session)?,
            stderr_tail: stderr.tail(),
            failed_check: self.checked(&stdout)?,
        })
    }

    fn checked(&self, stdout: &Capture) -> anyhow::Result<Option<String>> {
        match self.check {
            Some(check) if process::interruption().is_none() => run_check(check, stdout),
            _ => Ok(None),
        }
    }

    pub fn time(&self, plan: &Plan, limit: Option<Duration>) -> anyhow::Result<TimedRun> {
        let (stdout, stderr) = (Capture::new()?, Capture::new()?);
        let mut session = self.session(&stdout, &stderr)?;
        let plan_file = session.spool.path().join("plan.json");
        fs::write(&plan_file, serde_json::to_vec(plan)?).context("cannot write the plan")?;
        session.command.env(variable::VERIFY_PLAN, plan_file);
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
pub fn repeatable_stdin(given: Option<&Path>) -> anyhow::Result<Option<PathBuf>> {
    if let Some(path) = given {
        let found = (path.metadata()).with_context(|| format!("--stdin {}", path.display()))?;
        ensure!(
            found.is_file(),
            "--stdin {} is not a regular file",
            path.display()
        );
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

/// The check is the user's own shell command. It reads the program's stdout on its stdin.
fn run_check(check: &str, stdout: &Capture) -> anyhow::Result<Option<String>> {
    let output = Capture::new()?;
    let mut shell = Command::new("sh");
    shell.args(["-c", check]).stdin(File::open(stdout.path())?);
    shell.stdout(output.sink()?).stderr(output.sink()?);
    let failure = process::run(&mut shell, None)?.failure();
    Ok(failure.map(|failure| format!("the check {failure}{}", output.tail())))
}

//! The command's own words. Results go to stdout and everything else to stderr. A reader that has
//! gone is no error, and text from users cannot carry terminal controls.

use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
pub use scope_advice_core::report::count as counted;
use scope_advice_core::report::printable;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

pub fn print(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match (stdout.write_all(text.as_ref())).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to stdout"),
    }
}

pub fn note(message: impl Display) {
    let lines: Vec<_> = message.to_string().split('\n').map(printable).collect();
    let line = format!("scope-advice: {}\n", lines.join("\n"));
    // With stderr gone there is nowhere left to complain.
    let _ = io::stderr().write_all(line.as_bytes());
}

pub fn warning(message: impl Display) {
    note(format_args!("warning: {message}"));
}

pub fn error(error: impl Display) {
    note(format_args!("error: {error:#}"));
}

/// As a shell would need it.
pub fn quoted(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    printable(&shlex::try_quote(&word).unwrap_or(word.clone()))
}

pub fn command_line(words: &[OsString]) -> String {
    Vec::from_iter(words.iter().map(quoted)).join(" ")
}

/// Drawn on stderr, and only if that is a terminal.
pub fn progress(steps: usize) -> ProgressBar {
    let template = "[{bar:30}] {pos}/{len} {elapsed} {wide_msg}";
    drawn(
        ProgressBar::new(steps as u64),
        template,
        Duration::from_millis(500),
    )
}

fn drawn(bar: ProgressBar, template: &str, tick: Duration) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| bar.style());
    let bar = bar
        .with_style(style.progress_chars("=> "))
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(tick);
    bar
}

/// Says `what` if the work takes long enough for the user to wonder.
pub fn explaining<T>(what: &str, work: impl FnOnce() -> T) -> T {
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            if ended.recv_timeout(Duration::from_secs(2)) == Err(RecvTimeoutError::Timeout) {
                note(format_args!("{what}..."));
            }
        });
        let _running = running;
        work()
    })
}

/// Says what the command waits for. On a terminal, the time since shows below that until this is dropped.
pub fn waiting(what: impl Display) -> ProgressBar {
    note(what);
    drawn(
        ProgressBar::new_spinner(),
        "{spinner} {elapsed}",
        Duration::from_millis(200),
    )
}

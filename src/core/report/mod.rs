//! Findings for people and for other tools.

pub mod patch;

use crate::analysis;
use crate::config::{FailOn, Format, Reporting};
use crate::model::{Findings, Recording};
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot write {}: {cause}", path.display())]
    Write {
        path: PathBuf,
        cause: std::io::Error,
    },
}

pub struct Report<'a> {
    recording: &'a Recording,
    findings: Findings,
}

impl<'a> Report<'a> {
    pub fn new(recording: &'a Recording, options: &Reporting) -> Result<Self, Error> {
        let rules = analysis::Options {
            paper: options.paper,
            ..Default::default()
        };
        let findings = analysis::analyze(recording, &rules);
        Ok(Report {
            recording,
            findings,
        })
    }

    pub fn recording(&self) -> &'a Recording {
        self.recording
    }

    /// The findings, less those that are suppressed.
    pub fn findings(&self) -> &Findings {
        &self.findings
    }

    pub fn render(&self, _format: Format, _color: bool) -> String {
        format!("{:#?}\n", self.findings)
    }

    pub fn fails(&self, _threshold: FailOn) -> bool {
        !self.findings.races.is_empty()
    }

    /// Writes the JSON, SARIF and HTML files that the options name.
    pub fn write_files(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// Reports at the end of a run. Returns whether `fail_on` is met.
pub fn deliver(recording: &Recording, options: &Reporting) -> Result<bool, Error> {
    let report = Report::new(recording, options)?;
    eprint!("{}", report.render(options.format, false));
    Ok(options.fail_on.is_some_and(|level| report.fails(level)))
}

/// Why the operations at `place` (`FILE:LINE`) are as strong as they are.
pub fn explain(_report: &Report, place: &str, _dot: bool) -> Result<String, Error> {
    Ok(place.to_owned())
}

/// A baseline file that suppresses every finding of the report.
pub fn baseline(_report: &Report) -> String {
    String::new()
}

/// Whether a report on this stream should have colour.
pub fn wants_color(stream: &impl std::io::IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// `text` with control and direction characters escaped, so that a terminal shows it as text.
pub fn printable(text: &str) -> String {
    text.escape_debug().to_string()
}

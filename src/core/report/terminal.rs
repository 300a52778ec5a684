//! Where a report meets the standard streams. The preload library and `run` both end here.

use super::data::Report;
use super::error::Error;
use crate::config::{Format, Reporting};
use crate::model::Recording;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;

/// In fewer columns, the borders would leave a cell no room.
const NARROWEST: usize = 50;

/// The width of the terminal on this stream, or else `COLUMNS`.
pub fn terminal_width(stream: impl AsFd) -> Option<usize> {
    let measured = terminal_size::terminal_size_of(stream).map(|(width, _)| width.0.into());
    let width: usize = measured.or_else(|| std::env::var("COLUMNS").ok()?.parse().ok())?;
    (width > 0).then(|| width.max(NARROWEST))
}

/// Reports at the end of a run, and writes the report's files. Returns whether `fail_on` is met.
pub fn deliver(recording: &Recording, options: &Reporting) -> Result<bool, Error> {
    let report = Report::new(recording, options)?.within(terminal_width(io::stderr()));
    let written = report.write_files();
    let color = wants_color(&io::stderr());
    let rendered = report.render(options.format, color);
    // The program may have closed these streams, and then there is nobody to tell.
    if options.format == Format::Classic {
        let _ = io::stdout().write_all(rendered.as_bytes());
        let _ = io::stdout().flush();
    } else {
        let _ = io::stderr().write_all(rendered.as_bytes());
    }
    let _ = io::stderr().write_all(report.left_unsaid(options.format, color).as_bytes());
    written.map(|()| options.fail_on.is_some_and(|it| report.fails(it)))
}

/// Whether a report on this stream should have colour.
pub fn wants_color(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && allows_color(std::env::var_os)
}

pub fn allows_color(variable: impl Fn(&'static str) -> Option<OsString>) -> bool {
    variable("NO_COLOR").is_none_or(|value| value.is_empty())
        && variable("TERM").is_none_or(|terminal| terminal != "dumb")
}

//! Findings for people and for other tools.
//!
//! A [`Report`] holds the analysis's findings with what every format needs: which are suppressed or
//! folded away, and the edits that carry them out. Text, SARIF and HTML all render the same
//! [`diagnostic::Diagnostic`]s. Only `terminal` touches the standard streams.

mod alike;
mod anchor;
mod baseline;
mod call_sites;
mod counts;
mod coverage;
mod data;
mod diagnostic;
mod error;
mod formats;
pub mod kernel_names;
mod libraries;
pub mod machine_code;
mod measured;
mod notices;
mod paper;
pub mod patch;
mod places;
mod remedy;
mod seq_cst;
mod suggestion;
mod summary;
mod suppress;
mod table;
pub mod terminal;
mod witness;
mod words;

pub use data::{Report, Suggestion};
pub use error::{BaselineError, Error, PlaceError};
pub use formats::explain::explain;
pub use kernel_names::{distinct_names, kernel_name};
pub use table::table;
pub use terminal::{deliver, terminal_width, wants_color};
pub use words::{count, percent, printable};

use crate::code::reader;
use crate::config::{FailOn, Format, Reporting};
use crate::fix::{self, Sources};
use crate::model::{Confidence, Findings, Kernel, Place, Recording, SiteRef};
use crate::{analysis, recording};
use formats::{classic, html, json, sarif, text};
use std::collections::BTreeSet;
use std::io::Write;
use suppress::Suppressed;

impl<'a> Report<'a> {
    pub fn new(recording: &'a Recording, options: &Reporting) -> Result<Self, Error> {
        let rules = analysis::Options {
            paper: options.paper,
            ..Default::default()
        };
        Report::of(recording, analysis::analyze(recording, &rules), options)
    }

    /// A report of findings that are already made.
    pub fn of(
        recording: &'a Recording,
        mut analyzed: Findings,
        options: &Reporting,
    ) -> Result<Self, Error> {
        let mut sources = Sources::new(recording);
        sources.stale = fix::stale_files(&sources, &analyzed.verdicts);
        let known = options
            .baseline
            .as_deref()
            .map(baseline::read)
            .transpose()?;
        let is_named = |kernel: &Kernel| reader::is_selected(&options.kernels, &kernel.name);
        let named = Vec::from_iter(recording.kernels.iter().map(is_named));
        let is_kept = |at: &SiteRef| named[at.kernel] || !options.only_those_kernels;
        (analyzed.races).retain(|race| race.accesses.iter().any(|it| is_kept(&it.site)));
        let suppressed = Suppressed::find(&analyzed, &sources, &known.unwrap_or_default());
        let unsuppressed = suppressed.leave_out(&analyzed);
        if options.only_those_kernels {
            // A line is edited as a whole, so it is kept as a whole.
            let kept = (analyzed.verdicts.iter()).filter(|it| it.copies.iter().any(is_kept));
            let places = BTreeSet::from_iter(kept.map(|it| it.place.clone()));
            analyzed.verdicts.retain(|it| places.contains(&it.place));
        }
        let mut by_place = Vec::from_iter(0..analyzed.verdicts.len());
        by_place.sort_by_key(|&it| &analyzed.verdicts[it].place);
        let mut report = Report {
            by_place,
            recording,
            options: options.clone(),
            named,
            unsuppressed,
            sources,
            analyzed,
            suppressed,
            suggestions: Vec::new(),
            measurements: (recording.runs.iter().rev()).find_map(|run| run.measurements.clone()),
            width: None,
        };

        report.suggestions = suggestion::collect(&report);
        measured::attach(&mut report);
        Ok(report)
    }

    /// Fits the text format's tables and notes into so many columns.
    pub fn within(self, width: Option<usize>) -> Self {
        Report { width, ..self }
    }

    pub fn recording(&self) -> &'a Recording {
        self.recording
    }

    /// The findings, less the advice and the races that are suppressed.
    pub fn findings(&self) -> &Findings {
        &self.unsuppressed
    }

    /// Whether the report has the operations at this place. `--kernel` may leave them out.
    pub fn has_line(&self, place: &Place) -> bool {
        seq_cst::at_place(self, place).next().is_some()
    }

    /// Only text has colour.
    pub fn render(&self, format: Format, color: bool) -> String {
        match format {
            Format::Text => text::render(self, color),
            Format::Json => json::render(self),
            Format::Sarif => sarif::render(self),
            Format::Html => html::render(self),
            Format::Classic => classic::render(self),
        }
    }

    /// What the format has no room for, as text for stderr. Only the classic format leaves any.
    pub fn left_unsaid(&self, format: Format, color: bool) -> String {
        match format {
            Format::Classic => text::beside_classic(self, color),
            _ => String::new(),
        }
    }

    /// Whether the report shows a finding at least this serious: a race is more so than safe advice,
    /// and that more than advice to review. What is suppressed or folded away does not count, nor
    /// does advice that changes no machine code. A run in which nothing was checked always fails.
    pub fn fails(&self, threshold: FailOn) -> bool {
        let counts = |it: &Suggestion| match threshold {
            FailOn::Race => false,
            FailOn::Safe => it.confidence == Confidence::Safe,
            FailOn::Review => it.confidence <= Confidence::Review,
        };
        self.checked_nothing()
            || !self.unsuppressed.races.is_empty()
            || self
                .shown()
                .any(|it| counts(it) && machine_code::is_changed(self, &it.changes))
    }

    /// Writes the JSON, SARIF and HTML files that the options name. One that cannot be written does
    /// not keep the others from being.
    pub fn write_files(&self) -> Result<(), Error> {
        let files = [
            (&self.options.json, Format::Json),
            (&self.options.sarif, Format::Sarif),
            (&self.options.html, Format::Html),
        ];
        let mut result = Ok(());
        for (path, format) in files {
            let Some(path) = path.clone() else { continue };
            let written = recording::replace_file(&path, |file| {
                file.write_all(self.render(format, false).as_bytes())
            });
            result = result.and(written.map_err(|cause| Error::Write { path, cause }));
        }
        result
    }
}

/// A baseline file that suppresses every finding of the report, also those suppressed now.
pub fn baseline(report: &Report) -> String {
    baseline::render(&report.analyzed, &report.sources)
}

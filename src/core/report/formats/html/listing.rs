//! The user's source files, with each verdict and race beside its line.

use crate::model::{Confidence, Place, Race, Status};
use crate::report::data::Report;
use crate::report::words::printable;
use crate::report::{diagnostic, summary};
use maud::{Markup, html};
use std::collections::BTreeMap;

/// Lines shown on each side of an annotated one.
const CONTEXT: u32 = 8;

/// The id of a place's row, if its source is listed.
pub fn anchor(report: &Report, place: &Place) -> Option<String> {
    let (file, line) = place.line()?;
    report
        .sources
        .code(file)
        .and(report.sources.text_at(place))?;
    let mut raced = report.analyzed.races.iter().flat_map(Race::places);
    let mut verdicts = report.analyzed.verdicts.iter();
    (verdicts.any(|it| it.place == *place) || raced.any(|it| it == place))
        .then(|| row_id(report, file, line))
}

fn row_id(report: &Report, file: &str, line: u32) -> String {
    let earlier = report.sources.files().take_while(|path| *path != file);
    format!("f{}-{line}", earlier.count())
}

type Annotations = BTreeMap<u32, Vec<(&'static str, String)>>;

fn annotations<'r>(report: &'r Report) -> BTreeMap<&'r str, Annotations> {
    let mut files: BTreeMap<&str, Annotations> = BTreeMap::new();
    let mut add = |place: &'r Place, class, text| {
        if let Place::Line { file, line } = place
            && report.sources.code(file).is_some()
        {
            let notes = files.entry(file).or_default().entry(*line).or_default();
            let note = (class, text);
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
    };
    for (race, suppressed) in report.analyzed.races.iter().zip(&report.suppressed.races) {
        let text = if suppressed.is_some() {
            "possible race (suppressed)"
        } else {
            "possible race"
        };
        for access in &race.accesses {
            add(&access.place, "race", text.to_owned());
        }
    }
    for verdict in &report.analyzed.verdicts {
        let class = match verdict.status {
            _ if !report.is_analyzed(verdict) => "note",
            Status::Advice if verdict.advice_in(Confidence::Safe).is_some() => "safe",
            Status::Advice => "review",
            Status::Needed => "needed",
            Status::Unreached => "note",
            Status::Unknown => "unknown",
        };
        let text = format!(
            "{}; {}",
            diagnostic::describe(report, verdict),
            summary::verdict_text(report, verdict)
        );
        add(&verdict.place, class, text);
    }
    files
}

pub fn render(report: &Report) -> Markup {
    let files = annotations(report);
    html! {
        @if !files.is_empty() {
            section #source {
                h2 { "Source" }
                @for (file, notes) in &files { (listing(report, file, notes)) }
            }
        }
    }
}

fn listing(report: &Report, file: &str, notes: &Annotations) -> Markup {
    let is_near = |line: u32| {
        let around = line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT);
        notes.range(around).next().is_some()
    };
    let lines = report.sources.lines(file).into_iter().flatten();
    html! {
        h3.file { (printable(report.sources.path(file))) }
        div.scroll { table.listing {
            @for (&line, text) in lines.filter(|entry| is_near(*entry.0)) {
                @if line > 1 && !is_near(line - 1) { tr { th { "…" } td {} } }
                @let here = notes.get(&line).map_or(&[][..], Vec::as_slice);
                tr id=[here.first().map(|_| row_id(report, file, line))] class=[here.first().map(|note| note.0)] {
                    th { (line) }
                    td {
                        code { (printable(text)) }
                        @for (class, note) in here { div class={ "aside " (class) } { (note) } }
                    }
                }
            }
        } }
    }
}

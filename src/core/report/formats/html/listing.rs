//! A source file or a kernel's code, with counts and gains beside its lines, and findings under them.

use super::outline::{Listing, Outline, Row};
use super::{card, syntax};
use crate::fix::rewrite::Language;
use crate::model::{Confidence, Place, Status, Verdict};
use crate::report::data::{Folded, Report};
use crate::report::words::{self, printable};
use crate::report::{diagnostic, summary, witness};
use maud::{Markup, html};
use std::collections::{BTreeMap, BTreeSet};

/// Lines shown on each side of a row.
const CONTEXT: u32 = 6;
/// So few lines between two rows are not worth folding.
const LEAST_FOLDED: usize = 4;
/// More lines than this between two rows are left out of the page.
const MOST_FOLDED: usize = 2000;

pub fn render(outline: &Outline, index: usize, most_gain: u64) -> Markup {
    let listing = &outline.listings[index];
    let rows = Rows { outline, most_gain };
    html! {
        section.listing id={ "f" (index) } {
            header {
                h2 { (printable(&listing.title)) }
                div.row {
                    span.line { @if listing.file.is_some() { "line" } @else { "offset" } }
                    span.count { "warp executions" }
                    span.gain { "gain" }
                }
            }
            @match &listing.file {
                Some(file) => (rows.of_file(file, listing)),
                None => @for (place, row) in &listing.rows { (rows.with_notes(place, row, None)) },
            }
        }
    }
}

struct Rows<'o> {
    outline: &'o Outline<'o>,
    /// In cycles, of any finding on the page.
    most_gain: u64,
}

impl Rows<'_> {
    fn of_file(&self, file: &str, listing: &Listing) -> Markup {
        let rows = (listing.rows.iter()).filter_map(|row| Some((row.0.line()?.1, row)));
        let rows = BTreeMap::from_iter(rows);
        let text = self.coloured(file);
        let numbers = BTreeSet::from_iter(text.keys().chain(rows.keys()).copied());
        let numbers = Vec::from_iter(numbers);
        let is_near = |line: u32| {
            let around = line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT);
            rows.range(around).next().is_some()
        };
        let lines = |numbers: &[u32]| {
            html! {
                @for number in numbers {
                    @match rows.get(number) {
                        Some((place, row)) => (self.with_notes(place, row, text.get(number))),
                        None => div.row { span.line { (number) } code { (text[number]) } },
                    }
                }
            }
        };
        html! {
            @for part in numbers.chunk_by(|&a, &b| is_near(a) == is_near(b)) {
                @let length = words::count(part.len(), "line");
                @if is_near(part[0]) || part.len() < LEAST_FOLDED {
                    (lines(part))
                } @else if part.len() <= MOST_FOLDED {
                    details.gap { summary { (length) } (lines(part)) }
                } @else {
                    p.gap { (length) " left out" }
                }
            }
        }
    }

    /// Of a library's file, only some lines were recorded.
    fn coloured(&self, file: &str) -> BTreeMap<u32, Markup> {
        let lines = self.outline.report.sources.lines(file);
        let lines = Vec::from_iter(lines.into_iter().flatten());
        let mut coloured = BTreeMap::new();
        for run in lines.chunk_by(|a, b| a.0 + 1 == *b.0) {
            let text = Vec::from_iter(run.iter().map(|line| line.1.as_str()));
            let numbers = run.iter().map(|line| *line.0);
            coloured.extend(numbers.zip(syntax::lines(&text, Language::of(file))));
        }
        coloured
    }

    fn with_notes(&self, place: &Place, row: &Row, text: Option<&Markup>) -> Markup {
        let (outline, report) = (self.outline, self.outline.report);
        let findings = row.findings.iter().chain(&row.races).min();
        let tone = findings.map(|&index| outline.findings[index].diagnostic.kind.name());
        // Advice that is folded away should not catch the eye.
        let tone_of = |verdict: &Verdict| match tone_of(report, verdict) {
            "safe" | "review" if row.findings.is_empty() => "note",
            tone => tone,
        };
        let tone = tone.or(row.verdicts.first().map(|verdict| tone_of(verdict)));
        let counted = row.verdicts.iter().filter(|it| it.evidence.launches > 0);
        let executions = counted.map(|it| it.evidence.executions).max();
        html! {
            div id=[outline.id(place)] class={ "row " (tone.unwrap_or_default()) } {
                span.line {
                    @match place {
                        Place::Line { line, .. } => (line),
                        Place::Code { offset, .. } => (format!("{offset:#x}")),
                    }
                }
                span.count { @if let Some(executions) = executions { (words::number(executions)) } }
                (self.gain(row))
                div.text {
                    code { @match text { Some(text) => (text), None => (self.instructions(place, row)) } }
                    @for verdict in &row.verdicts {
                        span class={ "verdict " (tone_of(verdict)) } {
                            (diagnostic::describe(report, verdict)) "; " (summary::verdict_text(report, verdict))
                        }
                    }
                    @for index in &row.races { a.verdict.race href={ "#n" (index) } { "in a possible race" } }
                    @if row.has_suppressed_race { span.verdict.note { "possible race (suppressed)" } }
                }
            }
            @for &index in &row.findings { (card::finding(outline, index)) }
            @for suggestion in &row.folded {
                @let why = match suggestion.folded {
                    Some(Folded::Library) => "in library code",
                    Some(Folded::Suppressed(_)) => "suppressed",
                    _ => "with nothing to gain",
                };
                (card::folded(outline, &diagnostic::of_suggestion(report, suggestion), why))
            }
            @for verdict in row.verdicts.iter().filter(|it| !report.folds(it)) {
                @for one in witness::worth_showing(verdict) { (card::of_witness(outline, verdict, one)) }
            }
        }
    }

    /// That of the row's best advice. An estimate has a bar for its part of the greatest.
    fn gain(&self, row: &Row) -> Markup {
        let mut findings = row.findings.iter().map(|&it| &self.outline.findings[it]);
        let best = findings.find_map(|it| Some((it, it.suggestion?.gain_cycles, it.gain()?)));
        let Some((finding, cycles, note)) = best else {
            return html! { span.gain {} };
        };
        let percent = 100.0 * cycles as f64 / self.most_gain.max(1) as f64;
        html! {
            @match finding.speed_up() {
                Some(factor) => span.gain title=(printable(note)) { b { (format!("{factor:.2}x")) } },
                None => span.gain title=(printable(note)) style=(format!("--bar:{percent:.0}%")) {
                    (words::roughly(cycles)) " cycles"
                },
            }
        }
    }

    /// What stands for a line whose text is not known.
    fn instructions(&self, place: &Place, row: &Row) -> String {
        let report = self.outline.report;
        let copies = row.verdicts.iter().flat_map(|it| &it.copies);
        let all = copies.map(|at| at.origin(report.recording).instruction.to_string());
        let text = words::list(BTreeSet::from_iter(all), 2);
        printable(&match place {
            Place::Code {
                kernel, function, ..
            } if function != kernel && !function.is_empty() => {
                format!("{}: {text}", report.short_name_of(place))
            }
            _ => text,
        })
    }
}

fn tone_of(report: &Report, verdict: &Verdict) -> &'static str {
    match verdict.status {
        _ if !report.is_analyzed(verdict) => "note",
        Status::Advice if verdict.advice_in(Confidence::Safe).is_some() => "safe",
        Status::Advice => "review",
        Status::Needed => "needed",
        Status::Unreached => "note",
        Status::Unknown => "unknown",
    }
}

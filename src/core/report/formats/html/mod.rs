//! The report as one HTML page that needs no script and loads nothing.

mod drawing;
mod listing;

use crate::fix::rewrite::Hunk;
use crate::model::{Duty, Place, Verdict};
use crate::report::data::Report;
use crate::report::diagnostic::{self, Diagnostic, Mark};
use crate::report::words::printable;
use crate::report::{counts, coverage, libraries, notices, summary, witness};
use maud::{DOCTYPE, Markup, PreEscaped, html};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub fn render(report: &Report) -> String {
    let folded = report
        .suggestions
        .iter()
        .filter(|suggestion| suggestion.folded.is_some() && !report.sums_up_suggestion(suggestion));
    let folded: Vec<_> = folded
        .map(|one| diagnostic::of_suggestion(report, one))
        .collect();
    let command = report
        .recording
        .runs
        .first()
        .map(|run| printable(&run.command.join(" ")));
    let sites = summary::site_rows(report);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { "scope-advice report" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header {
                    h1 { "scope-advice" @if let Some(command) = command { " " code { (command) } } }
                    @for line in summary::lines(report) { p { (prose(&line)) } }
                    (table("counts", &counts::kernel_rows(report)))
                    (table("counts", &coverage::library_rows(report)))
                }
                (section(report, "races", "Possible races", diagnostic::races(report).collect()))
                (section(report, "advice", "Advice, by gain", diagnostic::advice(report).collect()))
                @if !folded.is_empty() {
                    details #folded {
                        summary { "Folded away (" (folded.len()) ")" }
                        @for one in &folded { (card(report, one)) }
                    }
                }
                (section(report, "library-races", "Possible races in libraries", libraries::races(report)))
                (section(report, "notices", "What was not seen", notices::collect(report)))
                (section(report, "inputs", "Ruled out by an input", notices::ruled_out(report)))
                (witnesses(report))
                (listing::render(report))
                @if sites.len() > 1 {
                    details #sites {
                        summary { "Every synchronizing operation" }
                        (table("sites", &sites))
                    }
                }
            }
        }
    };
    page.into_string() + "\n"
}

/// Text in which backticks mark code.
fn prose(text: &str) -> Markup {
    let text = printable(text);
    let paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @if paired {
            @for (index, part) in text.split('`').enumerate() {
                @if index % 2 == 1 { code { (part) } } @else { (part) }
            }
        } @else { (text) }
    }
}

fn table(class: &str, rows: &[Vec<String>]) -> Markup {
    html! {
        @if !rows.is_empty() { div.scroll { table class=(class) {
            @for (index, row) in rows.iter().enumerate() {
                tr { @for cell in row {
                    @if index == 0 { th { (cell) } } @else { td { (printable(cell)) } }
                } }
            }
        } } }
    }
}

fn section(report: &Report, id: &str, title: &str, diagnostics: Vec<Diagnostic>) -> Markup {
    html! {
        @if !diagnostics.is_empty() {
            section id=(id) {
                h2 { (title) }
                @for one in &diagnostics { (card(report, one)) }
            }
        }
    }
}

fn card(report: &Report, diagnostic: &Diagnostic) -> Markup {
    let kind = diagnostic.kind.name();
    html! {
        article class=(kind) {
            h3 { span.tag { (kind) } " " (prose(&diagnostic.title)) }
            @for one in &diagnostic.marks { (mark(report, one, diagnostic.hunks.is_empty())) }
            @for one in &diagnostic.hunks { (hunk(one)) }
            @for one in &diagnostic.context { (mark(report, one, true)) }
            (facts(diagnostic.notes.iter().map(|note| (note.label, note.text.clone()))))
        }
    }
}

fn facts(facts: impl Iterator<Item = (&'static str, String)>) -> Markup {
    html! { dl { @for (label, text) in facts { dt { (label) } dd { (prose(&text)) } } } }
}

fn link(report: &Report, place: &Place) -> Markup {
    let name = printable(&report.name_of(place));
    html! {
        @match listing::anchor(report, place) {
            Some(id) => a.place href={ "#" (id) } { (name) },
            None => span.place { (name) },
        }
    }
}

fn mark(report: &Report, mark: &Mark, with_source: bool) -> Markup {
    html! {
        p { (link(report, &mark.place)) " " span.label { (prose(&mark.label)) } }
        @if let Some(text) = report.sources.text_at(&mark.place).filter(|_| with_source) {
            pre { (printable(text.trim())) }
        }
    }
}

fn hunk(hunk: &Hunk) -> Markup {
    html! {
        pre.diff {
            @for line in hunk.before.lines() { del { "- " (printable(line)) } }
            @for line in hunk.after().lines() { ins { "+ " (printable(line)) } }
        }
    }
}

/// A drawing for each reason to keep a fence or an ordered access.
fn witnesses(report: &Report) -> Markup {
    let is_drawn = |verdict: &&Verdict| {
        let orders = verdict.witnesses.iter().any(|w| w.duty != Duty::Atomicity);
        orders && !report.folds(verdict)
    };
    let mut verdicts: Vec<_> = report.analyzed.verdicts.iter().filter(is_drawn).collect();
    verdicts.sort_by_key(|verdict| &verdict.place);
    html! {
        @if !verdicts.is_empty() {
            section #witnesses {
                h2 { "What must stay, and why" }
                @for verdict in verdicts { @for one in witness::worth_showing(verdict) {
                    @let tag = if witness::is_assumed_away(verdict, one) { "review" } else { "needed" };
                    article class=(tag) {
                        h3 { span.tag { (tag) } " " (witness::title(report, verdict, one)) }
                        p { (link(report, &verdict.place)) " " span.label { (diagnostic::describe(report, verdict)) } }
                        @if !one.steps.is_empty() { div.scroll { (drawing::render(report, verdict, one)) } }
                        (facts(witness::facts(report, one).into_iter()))
                    }
                } }
            }
        }
    }
}

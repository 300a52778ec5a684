//! The report as one HTML page that starts from the source, needs no script and loads nothing.

mod card;
mod drawing;
mod listing;
mod navigation;
mod outline;
mod syntax;

use crate::report::data::Report;
use crate::report::words::printable;
use crate::report::{counts, coverage, libraries, notices, summary};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use outline::Outline;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

pub fn render(report: &Report) -> String {
    let outline = &Outline::new(report);
    let most_gain = report.shown().map(|it| it.gain_cycles).max().unwrap_or(0);
    let run = report.recording.runs.first();
    let command = run.map(|run| printable(&run.command.join(" ")));

    let mut sections = vec![
        (
            "library-races",
            "Possible races in libraries",
            libraries::races(report),
        ),
        ("notices", "What was not seen", notices::collect(report)),
        (
            "inputs",
            "Ruled out by an input",
            notices::ruled_out(report),
        ),
    ];
    sections.retain(|section| !section.2.is_empty());
    let tables = [counts::kernel_rows(report), coverage::library_rows(report)];
    let has_tables = tables.iter().any(|rows| !rows.is_empty());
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
            body.uncounted[report.is_inspection()] {
                nav {
                    h1 { a href="#summary" { "scope-advice" } }
                    @for (id, title, all) in &sections {
                        a.section href={ "#" (id) } { (title) " (" (all.len()) ")" }
                    }
                    @if has_tables { a.section href="#counts" { "Counts by kernel" } }
                    (navigation::render(outline))
                }
                main {
                    header #summary {
                        @if let Some(command) = command { h2 { code { (command) } } }
                        @for line in summary::lines(report) { p { (card::prose(&line)) } }
                    }
                    @for index in 0..outline.listings.len() { (listing::render(outline, index, most_gain)) }
                    @for (id, title, all) in &sections {
                        section id=(id) { h2 { (title) } @for one in all { (card::notice(outline, one)) } }
                    }
                    @if has_tables {
                        section #counts { h2 { "Counts by kernel" } @for rows in &tables { (table(rows)) } }
                    }
                }
            }
        }
    };
    page.into_string() + "\n"
}

fn table(rows: &[Vec<String>]) -> Markup {
    html! {
        @if !rows.is_empty() { div.scroll { table {
            @for (index, row) in rows.iter().enumerate() {
                tr { @for cell in row {
                    @if index == 0 { th { (cell) } } @else { td { (printable(cell)) } }
                } }
            }
        } } }
    }
}

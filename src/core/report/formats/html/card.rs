//! A finding, a notice or a witness, as a box.

use super::drawing;
use super::outline::Outline;
use crate::fix::rewrite::Hunk;
use crate::model::{Place, Verdict, Witness};
use crate::report::diagnostic::{Diagnostic, Mark};
use crate::report::witness;
use crate::report::words::{Note, printable};
use maud::{Markup, html};

/// Text in which backticks mark code.
pub fn prose(text: &str) -> Markup {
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

/// Under its own line, with links to the findings before and after it.
pub fn finding(outline: &Outline, index: usize) -> Markup {
    let (diagnostic, all) = (&outline.findings[index].diagnostic, outline.findings.len());
    html! {
        article id={ "n" (index) } class=(diagnostic.kind.name()) {
            span.turn {
                @if index > 0 { a href={ "#n" (index - 1) } rel="prev" { "previous" } }
                " " (index + 1) " of " (all) " "
                @if index + 1 < all { a href={ "#n" (index + 1) } rel="next" { "next" } }
            }
            h3 { (title(diagnostic)) }
            (body(outline, diagnostic, true))
        }
    }
}

/// Under its own line, and closed.
pub fn folded(outline: &Outline, diagnostic: &Diagnostic, why: &str) -> Markup {
    html! {
        details.card.note {
            summary { "folded away, " (why) ": " (prose(&diagnostic.title)) }
            (body(outline, diagnostic, true))
        }
    }
}

pub fn notice(outline: &Outline, diagnostic: &Diagnostic) -> Markup {
    html! {
        article class=(diagnostic.kind.name()) {
            h3 { (title(diagnostic)) }
            (body(outline, diagnostic, false))
        }
    }
}

pub fn of_witness(outline: &Outline, verdict: &Verdict, one: &Witness) -> Markup {
    let report = outline.report;
    let is_assumed_away = witness::is_assumed_away(verdict, one);
    html! {
        details.card.witness.review[is_assumed_away].needed[!is_assumed_away] {
            summary { (prose(&witness::title(report, verdict, one))) }
            @if !one.steps.is_empty() { div.scroll { (drawing::render(outline, verdict, one)) } }
            (facts(&witness::facts(report, one)))
        }
    }
}

fn title(diagnostic: &Diagnostic) -> Markup {
    html! { span.tag { (diagnostic.kind.name()) } " " (prose(&diagnostic.title)) }
}

fn body(outline: &Outline, diagnostic: &Diagnostic, is_under_line: bool) -> Markup {
    // The row above says all that a single mark would.
    let is_said = is_under_line && diagnostic.marks.len() == 1;
    html! {
        @for one in diagnostic.marks.iter().filter(|_| !is_said) { (mark(outline, one)) }
        @for one in &diagnostic.hunks { (hunk(one)) }
        (facts(&diagnostic.notes))
        @for one in &diagnostic.context { (mark(outline, one)) }
    }
}

fn facts(notes: &[Note]) -> Markup {
    html! { dl { @for note in notes { dt { (note.label) } dd { (prose(&note.text)) } } } }
}

fn link(outline: &Outline, place: &Place) -> Markup {
    let name = printable(&outline.report.name_of(place));
    html! {
        @match outline.id(place) {
            Some(id) => a.place href={ "#" (id) } { (name) },
            None => span.place { (name) },
        }
    }
}

fn mark(outline: &Outline, mark: &Mark) -> Markup {
    html! {
        p { (link(outline, &mark.place)) " " span.label { (prose(&mark.label)) } }
        @if let Some(text) = outline.report.sources.text_at(&mark.place) {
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

//! The lists to move by: findings in the order of the report, and then files and kernels.

use super::card::prose;
use super::outline::{Finding, Listing, Outline};
use crate::report::words::{self, printable};
use maud::{Markup, html};

pub fn render(outline: &Outline) -> Markup {
    let listings = |title: &str, has_file: bool| {
        let all = outline.listings.iter().enumerate();
        let own = all.filter(|it| it.1.file.is_some() == has_file);
        list(title, own.map(|(index, it)| listing(outline, index, it)))
    };
    let findings = outline.findings.iter().enumerate();
    html! {
        (list("Findings", findings.map(|(index, it)| finding(outline, index, it))))
        (listings("Files", true))
        (listings("Kernels without source lines", false))
    }
}

/// Each scrolls by itself, so that hundreds of findings do not hide the files.
fn list(title: &str, items: impl Iterator<Item = Markup>) -> Markup {
    let items = Vec::from_iter(items);
    html! {
        @if !items.is_empty() {
            h2 { (title) " (" (words::number(items.len() as u64)) ")" }
            ol { @for item in items { li { (item) } } }
        }
    }
}

fn finding(outline: &Outline, index: usize, finding: &Finding) -> Markup {
    let kind = finding.diagnostic.kind.name();
    let place = finding.place().map(|it| outline.report.short_name_of(it));
    let place = printable(&place.unwrap_or_default());
    html! {
        a class=(kind) href={ "#n" (index) } {
            span.tag { (kind) } span.place title=(place) { (words::cut_middle(&place, 34)) }
            span.about { (prose(&finding.diagnostic.title)) }
            @if let Some(gain) = finding.gain() { span.about.label { (prose(gain)) } }
        }
    }
}

fn listing(outline: &Outline, index: usize, listing: &Listing) -> Markup {
    let title = printable(&listing.title);
    // The end of a path tells files apart.
    let mut folders = title.rmatch_indices('/').filter(|_| listing.file.is_some());
    let short = folders.nth(1).map_or(&*title, |it| &title[it.0 + 1..]);
    let kind_of = |index: usize| outline.findings[index].diagnostic.kind.name();
    let count = |kind| listing.findings().filter(|&it| kind_of(it) == kind).count();
    html! {
        a href={ "#f" (index) } title=(title) {
            span.place { (words::cut_middle(short, 68)) }
            @for kind in ["race", "safe", "review", "paper"] {
                @if let count @ 1.. = count(kind) { span class={ "total " (kind) } { (count) " " (kind) } }
            }
        }
    }
}

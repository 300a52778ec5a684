//! The report for a terminal, in the manner of a compiler's diagnostics.

use super::classic;
use crate::fix::rewrite::Hunk;
use crate::model::Place;
use crate::report::data::Report;
use crate::report::diagnostic::{self, Diagnostic, Kind, Mark};
use crate::report::words::{self, printable};
use crate::report::{libraries, notices, summary};
use annotate_snippets::{
    Annotation, AnnotationKind, Group, Level, Origin, Patch, Renderer, Snippet,
};
use std::ops::Range;

/// Longer lines of prose are hard to read, however wide the terminal.
const MAX_WIDTH: usize = 100;
const NOTE_MARGIN: usize = 8;

pub fn render(report: &Report, color: bool) -> String {
    let all = diagnostic::races(report)
        .chain(diagnostic::advice(report))
        .chain(notices::ruled_out(report))
        .chain(libraries::races(report))
        .chain(notices::collect(report));
    diagnostics(report, all, color) + &summary::render(report)
}

/// What the classic format has no room for.
pub fn beside_classic(report: &Report, color: bool) -> String {
    let more = report.shown().filter(|shown| {
        let mut changes = report.changes(shown).into_iter();
        !changes.all(|it| classic::can_say(it.verdict, it.advice))
    });
    let count = more.count();
    let more = (count > 0).then(|| {
        let findings = words::count(count, "more finding");
        Diagnostic::new(Kind::Note, format!("the text format shows {findings}"))
    });
    let gains = report.shown().filter_map(|shown| {
        let gain = diagnostic::measured_gain(shown)?;
        let title = format!("{}: {gain}", report.name_of(&shown.place));
        Some(Diagnostic::new(Kind::Note, title))
    });
    let all = diagnostic::races(report)
        .chain(libraries::races(report))
        .chain(notices::collect(report))
        .chain(gains)
        .chain(more);
    diagnostics(report, all, color)
}

pub fn diagnostics(
    report: &Report,
    all: impl IntoIterator<Item = Diagnostic>,
    color: bool,
) -> String {
    let renderer = match color {
        true => Renderer::styled(),
        false => Renderer::plain(),
    };
    let one = |diagnostic| renderer.render(&groups(report, &diagnostic)) + "\n\n";
    all.into_iter().map(one).collect()
}

fn groups(report: &Report, diagnostic: &Diagnostic) -> Vec<Group<'static>> {
    let level = match diagnostic.kind {
        Kind::Race => Level::ERROR.with_name("warning"),
        Kind::Advice(_) => Level::HELP.with_name("advice"),
        Kind::Unknown => Level::WARNING.with_name("unknown"),
        Kind::Warning => Level::WARNING,
        Kind::Note => Level::NOTE,
    };
    let mut title = level.primary_title(printable(&diagnostic.title));
    if let Kind::Race | Kind::Advice(_) = diagnostic.kind {
        title = title.id(diagnostic.kind.name());
    }
    let mut main = Group::with_title(title);
    let has_text = |mark: &&Mark| report.sources.text_at(&mark.place).is_some();
    let marks = diagnostic.marks.iter().chain(&diagnostic.context);
    let mut with_text: Vec<_> = marks.filter(has_text).collect();
    while let Some(file) = with_text.first().and_then(|mark| mark.place.file()) {
        let marks = Vec::from_iter(with_text.extract_if(.., |it| it.place.file() == Some(file)));
        main = main.element(snippet(report, file, &marks));
    }
    for mark in diagnostic.marks.iter().filter(|mark| !has_text(mark)) {
        let name = report.name_of(&mark.place);
        main = main.element(Origin::path(printable(&format!("{name}: {}", mark.label))));
    }
    let width = report.width.unwrap_or(MAX_WIDTH).min(MAX_WIDTH);
    for note in &diagnostic.notes {
        let columns = width.saturating_sub(NOTE_MARGIN + note.label.len());
        let text = wrapped(&printable(&note.text), columns);
        main = main.element(Level::NOTE.with_name(note.label).message(text));
    }
    let mut groups = vec![main];
    if !diagnostic.hunks.is_empty() {
        let removes = |hunk: &Hunk| hunk.edits.iter().all(|edit| edit.text.is_empty());
        let help = Level::HELP.secondary_title(match diagnostic.hunks.iter().all(removes) {
            true => "remove it",
            false => "write instead",
        });
        groups.push(help.elements(diagnostic.hunks.iter().map(patches)));
    }
    groups
}

/// Breaks lines at spaces, but not inside backticks.
fn wrapped(text: &str, columns: usize) -> String {
    let mut is_code = false;
    let pieces = text.split(|c| {
        is_code ^= c == '`';
        c == ' ' && !is_code
    });
    let mut lines: Vec<String> = Vec::new();
    for piece in pieces {
        match lines.last_mut() {
            Some(line) if line.chars().count() + piece.chars().count() < columns => {
                line.extend([" ", piece])
            }
            _ => lines.push(piece.into()),
        }
    }
    lines.join("\n")
}

/// The marked lines of one file. The lines between them are there for the renderer to show or fold.
fn snippet(report: &Report, file: &str, marks: &[&Mark]) -> Snippet<'static, Annotation<'static>> {
    let line_of = |mark: &&Mark| mark.place.line().map_or(0, |(_, line)| line);
    let first = marks.iter().map(line_of).min().unwrap_or_default();
    let lines = report.sources.lines(file);
    let text_of = |line| {
        lines
            .and_then(|it| it.get(&line))
            .map_or("", String::as_str)
    };
    let mut source = String::new();
    let mut starts = Vec::new();
    for line in first..=marks.iter().map(line_of).max().unwrap_or_default() {
        starts.push(source.len());
        source += &(printable(text_of(line)) + "\n");
    }
    let annotation = |(index, mark): (usize, &&Mark)| {
        let line = text_of(line_of(mark));
        let start = starts[(line_of(mark) - first) as usize];
        let span = mark
            .span
            .clone()
            .unwrap_or_else(|| code_of(report, &mark.place, line));
        let offset = |at: usize| start + printable(line.get(..at).unwrap_or(line)).len();
        let kind = match index {
            0 => AnnotationKind::Primary,
            _ => AnnotationKind::Context,
        };
        kind.span(offset(span.start)..offset(span.end))
            .label(printable(&mark.label))
    };
    Snippet::source(source)
        .path(printable(report.sources.path(file)))
        .line_start(first as usize)
        .annotations(marks.iter().enumerate().map(annotation))
}

/// The bytes of a line without its indentation and, where that is known, its comment.
fn code_of(report: &Report, place: &Place, text: &str) -> Range<usize> {
    if let Some((code, line)) = report.sources.code_at(place)
        && let tokens = code.tokens_on(line)
        && !tokens.is_empty()
    {
        let (span, start) = (code.span_of(&tokens), code.line_span(line).start);
        return span.start - start..span.end - start;
    }
    let end = text.trim_end().len();
    end - text.trim().len()..end
}

fn patches(hunk: &Hunk) -> Snippet<'static, Patch<'static>> {
    let shown = |text: &str| Vec::from_iter(text.split('\n').map(printable)).join("\n");
    let offset = |at| shown(&hunk.before[..at]).len();
    let patches = hunk.edits.iter().map(|edit| {
        let span = offset(edit.span.start)..offset(edit.span.end);
        Patch::new(span, shown(&edit.text))
    });
    Snippet::source(shown(&hunk.before))
        .line_start(hunk.first_line as usize)
        .patches(patches)
}

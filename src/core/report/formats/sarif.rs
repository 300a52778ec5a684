//! The report as SARIF 2.1.0, for code scanning and for editors.

use crate::code::source;
use crate::fix::rewrite::Hunk;
use crate::model::{Confidence, Outcome, Place};
use crate::report::anchor::Anchors;
use crate::report::data::{Folded, Report};
use crate::report::diagnostic::{self, Diagnostic, Kind};
use crate::report::notices;
use crate::report::suppress::By;
use crate::report::words::{self, printable};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
const ROOT: &str = "SRCROOT";

/// Each rule's kind, level and description.
const RULES: [(Kind, &str, &str); 5] = [
    (
        Kind::Race,
        "error",
        "Conflicting accesses that nothing orders.",
    ),
    (
        Kind::Advice(Confidence::Safe),
        "warning",
        "Synchronization that is stronger than the program needs.",
    ),
    (
        Kind::Advice(Confidence::Review),
        "note",
        "Synchronization that can be weaker if an assumption holds.",
    ),
    (
        Kind::Advice(Confidence::Paper),
        "note",
        "What the published rules say. It can break the program.",
    ),
    (
        Kind::Unknown,
        "note",
        "Synchronization that could not be analyzed.",
    ),
];

pub fn render(report: &Report) -> String {
    let anchors = Anchors::new(&report.sources);
    let (mut results, mut general) = (Vec::new(), Vec::new());
    let mut add = |found: Diagnostic, by: Option<By>, fix: Option<Value>| {
        // GitHub ignores suppressions, and refuses a whole log for one result without a file.
        match result(report, &anchors, &found, by) {
            _ if by.is_some() && !report.options.all => {}
            Some(mut entry) => {
                fix.into_iter().for_each(|it| entry["fixes"] = json!([it]));
                results.push(entry);
            }
            None => general.extend(by.is_none().then(|| notification(report, &found))),
        }
    };
    for (race, by) in report.analyzed.races.iter().zip(&report.suppressed.races) {
        add(diagnostic::of_race(report, race), *by, None);
    }
    for suggestion in &report.suggestions {
        let by = match suggestion.folded {
            Some(Folded::NoGain | Folded::Library) => continue,
            Some(Folded::Suppressed(by)) => Some(by),
            None => None,
        };
        let found = diagnostic::of_suggestion(report, suggestion);
        let hunks = report.guarded_hunks(suggestion);
        let file = suggestion.place.file().filter(|_| !hunks.is_empty());
        let fix = file.map(|file| fix(report, file, &found.title, &hunks));
        add(found, by, fix);
    }
    for notice in notices::collect(report) {
        add(notice, None, None);
    }

    let rules = RULES.map(|(kind, level, text)| {
        json!({
            "id": kind.name(),
            "shortDescription": { "text": text },
            "defaultConfiguration": { "level": level },
        })
    });
    let complete = report
        .recording
        .runs
        .iter()
        .all(|run| run.outcome == Outcome::Complete);
    let mut run = json!({
        "tool": { "driver": { "name": "scope-advice", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
        "invocations": [{
            "executionSuccessful": complete && !report.checked_nothing(),
            "toolExecutionNotifications": general,
        }],
        "columnKind": "unicodeCodePoints",
        "results": results,
    });
    if let Some(folder) = &report.sources.folder {
        let uri = format!("file://{}/", encode(&folder.to_string_lossy()));
        run["originalUriBaseIds"] = json!({ ROOT: { "uri": uri } });
    }
    words::pretty_json(&json!({ "$schema": SCHEMA, "version": "2.1.0", "runs": [run] }))
}

fn notification(report: &Report, found: &Diagnostic) -> Value {
    let level = match found.kind {
        Kind::Note => "note",
        Kind::Race => "error",
        _ => "warning",
    };
    let mut entry = json!({ "level": level, "message": message(found) });
    if !found.marks.is_empty() {
        let locations = found.marks.iter().map(|it| location(report, &it.place));
        entry["locations"] = locations.collect();
    }
    entry
}

/// For code without lines, that is the line that launched its kernel.
fn in_a_file(report: &Report, place: &Place) -> Option<Value> {
    let mut found = location(report, place);
    if let Place::Code { kernel, .. } = place {
        let mut kernels = report
            .recording
            .kernels
            .iter()
            .filter(|it| *it.name == **kernel);
        let host = kernels.find_map(|it| it.launched_from.as_ref())?;
        found["physicalLocation"] = json!({
            "artifactLocation": artifact(report, &host.file),
            "region": { "startLine": host.line.max(1) },
        });
    }
    Some(found)
}

/// `None` if none of its places is in a file.
fn result(
    report: &Report,
    anchors: &Anchors,
    found: &Diagnostic,
    suppressed: Option<By>,
) -> Option<Value> {
    let index = RULES.iter().position(|rule| rule.0 == found.kind);
    let index = index.unwrap_or(RULES.len() - 1);
    let marks = found.marks.iter().chain(&found.call_sites);
    let mut locations = marks.enumerate().filter_map(|(id, mark)| {
        let mut location = in_a_file(report, &mark.place)?;
        location["id"] = json!(id);
        location["message"] = text(&mark.label);
        Some(location)
    });
    let first = locations.next()?;
    let anchors: Vec<_> = found.marks.iter().map(|m| anchors.of(&m.place)).collect();
    let identity = words::pretty_json(&(found.kind.name(), anchors));
    let suppressions = suppressed.map(|by| match by {
        By::Comment => json!({ "kind": "inSource" }),
        By::Baseline => json!({ "kind": "external" }),
    });
    Some(json!({
        "ruleId": RULES[index].0.name(),
        "ruleIndex": index,
        "level": RULES[index].1,
        "message": message(found),
        "locations": [first],
        "relatedLocations": locations.collect::<Value>(),
        "partialFingerprints": BTreeMap::from([("sourceText/v1", source::sha256_hex(identity.as_bytes()))]),
        "suppressions": suppressions.into_iter().collect::<Value>(),
    }))
}

fn fix(report: &Report, file: &str, title: &str, hunks: &[Hunk]) -> Value {
    let replacements: Value = hunks.iter().flat_map(replacements).collect();
    let change =
        json!({ "artifactLocation": artifact(report, file), "replacements": replacements });
    json!({ "description": text(title), "artifactChanges": [change] })
}

fn replacements(hunk: &Hunk) -> impl Iterator<Item = Value> {
    let position = |offset: usize| {
        let before = &hunk.before[..offset];
        let on_line = before.rsplit('\n').next().unwrap_or_default();
        let line = hunk.first_line as usize + before.matches('\n').count();
        (line, on_line.chars().count() + 1)
    };
    hunk.edits.iter().map(move |edit| {
        let (start, end) = (position(edit.span.start), position(edit.span.end));
        json!({
            "deletedRegion": { "startLine": start.0, "startColumn": start.1, "endLine": end.0, "endColumn": end.1 },
            "insertedContent": { "text": edit.text },
        })
    })
}

fn location(report: &Report, place: &Place) -> Value {
    match place {
        Place::Line { file, line } => {
            let mut region = json!({ "startLine": (*line).max(1) });
            if let Some(text) = report.sources.text_at(place) {
                region["snippet"] = json!({ "text": text });
            }
            json!({ "physicalLocation": { "artifactLocation": artifact(report, file), "region": region } })
        }
        Place::Code { function, .. } => json!({ "logicalLocations": [{
            "kind": "function",
            "fullyQualifiedName": report.name_of(place),
            "decoratedName": function,
        }] }),
    }
}

fn artifact(report: &Report, file: &str) -> Value {
    match report.sources.path(file) {
        path if path.starts_with('/') => json!({ "uri": format!("file://{}", encode(path)) }),
        path => json!({ "uri": encode(path), "uriBaseId": ROOT }),
    }
}

fn encode(path: &str) -> String {
    let byte = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    };
    path.bytes().map(byte).collect()
}

fn message(found: &Diagnostic) -> Value {
    let mut lines = vec![escape(&found.title)];
    lines.extend(found.notes.iter().map(|note| escape(&note.to_string())));
    for written in found.hunks.iter().map(Hunk::after) {
        if !written.trim().is_empty() {
            lines.push(escape(&format!("write: {}", written.trim())));
        }
    }
    json!({ "text": lines.join("\n") })
}

fn text(plain: &str) -> Value {
    json!({ "text": escape(plain) })
}

/// In a SARIF message, brackets make a link and braces a placeholder.
fn escape(plain: &str) -> String {
    let no_links = printable(plain).replace("](", "] (");
    no_links.replace('{', "{{").replace('}', "}}")
}

//! The end of a report: what is folded away, what was seen, and tables by kernel and by library.

use super::data::{Folded, Report};
use super::table::table;
use super::words::{self, printable};
use super::{counts, coverage, diagnostic, measured};
use crate::model::{Status, Verdict};
use crate::verify::Change;
use std::collections::BTreeSet;

/// In fewer columns, the counts would leave a library's name no room.
const WIDE: usize = 72;
const NOTHING: &str = "a fence, an atomic or an ordered access, or in its PTX an mbarrier, a cluster barrier or a proxy fence";

pub fn render(report: &Report) -> String {
    let mut text = String::new();
    if report.is_inspection() && !report.analyzed.verdicts.is_empty() {
        text += &table(&site_rows(report), 0..0, report.width);
    }
    text += "scope-advice: ";
    for line in lines(report) {
        text += &(printable(&line) + "\n");
    }
    let numbers =
        |rows: &[Vec<String>]| table(rows, 1..rows.first().map_or(1, Vec::len), report.width);
    text += &numbers(&counts::kernel_rows(report));
    let libraries = coverage::library_rows(report);
    text + &match report.width {
        Some(..WIDE) => table(&in_two_columns(&libraries), 0..0, report.width),
        _ => numbers(&libraries),
    }
}

/// Each row's name, and its counts as a phrase.
fn in_two_columns(rows: &[Vec<String>]) -> Vec<Vec<String>> {
    let row = |row: &Vec<String>| {
        let counts = row.iter().zip(&rows[0]).skip(1).filter(|it| it.0 != "-");
        let counts = counts.map(|(count, heading)| match heading.strip_suffix('s') {
            Some(noun) if count == "1" => format!("1 {noun}"),
            _ => format!("{count} {heading}"),
        });
        vec![row[0].clone(), Vec::from_iter(counts).join(", ")]
    };
    let header = rows.first().map(|it| vec![it[0].clone(), "counts".into()]);
    Vec::from_iter(header.into_iter().chain(rows.iter().skip(1).map(row)))
}

/// Whether the operation stays for want of evidence, and no recorded launch is known to need it.
fn is_only_assumed(verdict: &Verdict) -> bool {
    let widest = verdict.witnesses.first();
    verdict.evidence.launches == 0 || widest.is_some_and(|it| it.run.is_none())
}

/// A verdict in a few words.
pub fn verdict_text(report: &Report, verdict: &Verdict) -> String {
    let advice = verdict.advice.iter().map(|advice| {
        let to = diagnostic::change(&Change { verdict, advice }).unwrap_or("remove".into());
        let confidence = diagnostic::Kind::Advice(advice.confidence).name();
        format!("{confidence}: {to}")
    });
    let status = match verdict.status {
        _ if !report.is_analyzed(verdict) => Some("not analyzed"),
        Status::Advice => None,
        Status::Needed if is_only_assumed(verdict) => Some("may be needed"),
        Status::Needed => Some("needed"),
        Status::Unreached if verdict.evidence.unrecorded_launches > 0 => Some("not seen to run"),
        Status::Unreached => Some("never ran"),
        Status::Unknown => Some("unknown"),
    };
    Vec::from_iter(status.map(String::from).into_iter().chain(advice)).join("; ")
}

/// A header, and every operation that is not summed up, in source order.
fn site_rows(report: &Report) -> Vec<Vec<String>> {
    let mut rows = vec![["place", "operation", "verdict"].map(String::from).to_vec()];
    let verdicts = (report.by_place.iter()).map(|&it| &report.analyzed.verdicts[it]);
    for verdict in verdicts.filter(|it| !report.sums_up_verdict(it)) {
        let mut text = verdict_text(report, verdict);
        if report.suppressed.advice.contains_key(&verdict.place) {
            text += " (suppressed)";
        }
        let place = words::cut_middle(&report.name_of(&verdict.place), 96);
        rows.push(vec![place, diagnostic::describe(report, verdict), text]);
    }
    rows
}

/// The sentences above the table.
pub fn lines(report: &Report) -> Vec<String> {
    let mut lines = vec![what_was_seen(report)];
    lines.extend(measured::whole_program(report));
    lines.extend(folded(report));
    let verdicts = report.operations().filter(|it| report.is_worth_naming(it));
    let mut name = |start: &str, end: &str, is_meant: &dyn Fn(&Verdict) -> bool| {
        let meant = verdicts.clone().filter(|verdict| is_meant(verdict));
        let places = BTreeSet::from_iter(meant.map(|verdict| &verdict.place));
        if !places.is_empty() {
            lines.push(format!("{start}: {}{end}", report.list_of(places, 6)));
        }
    };
    if !report.is_inspection() {
        let help = " (`scope-advice explain` shows why)";
        name("needed as written", help, &|it| {
            it.status == Status::Needed && !is_only_assumed(it)
        });
        name("may be needed, for all that was recorded", help, &|it| {
            it.status == Status::Needed && is_only_assumed(it)
        });
    }
    let is_all_seen = |verdict: &Verdict| verdict.evidence.unrecorded_launches == 0;
    name("never ran, so no advice", "", &|it| {
        it.status == Status::Unreached && is_all_seen(it)
    });
    name("ran in no recorded launch, so no advice", "", &|it| {
        it.status == Status::Unreached && !is_all_seen(it)
    });
    if let proxies @ 1.. = report.analyzed.verdicts.len() - report.operations().count() {
        let proxies = words::count(proxies, "proxy fence");
        lines.push(format!("not analyzed, so no advice: {proxies} in machine code, or other than `fence.proxy.async`"));
    }
    lines
}

fn what_was_seen(report: &Report) -> String {
    let recording = report.recording;
    let summed = coverage::of(report, |kernel| report.sums_up(kernel));
    let listed = report.kernels().filter(|it| !report.sums_up(it.0)).count();
    let operations = report.operations().filter(|it| !report.sums_up_verdict(it));
    let operations = words::count(operations.count(), "synchronizing operation");
    let kernels = words::count(listed, "kernel");
    if report.checked_nothing() {
        return "nothing was checked".into();
    }
    if report.is_inspection() && recording.kernels.is_empty() {
        return format!("no kernel was found with {NOTHING}");
    }
    if report.is_inspection() {
        return format!(
            "{operations} in {kernels}, analyzed from the code alone; a run can find more"
        );
    }

    let mut seen = words::count(report.launches(), "launch");
    if recording.runs.len() > 1 {
        seen += &format!(" in {}", words::count(report.good_runs().count(), "run"));
    }
    let devices = report.good_runs().flat_map(|run| &run.devices);
    let devices = BTreeSet::from_iter(devices.map(|it| it.name.clone()));
    if !devices.is_empty() {
        seen += &format!(" on {}", words::list(devices, 2));
    }
    if recording.kernels.is_empty() {
        return format!("{seen}; no kernel that was examined has {NOTHING}");
    }
    let of_libraries = words::count(summed.kernels, "library kernel");
    match (listed, summed.kernels) {
        (_, 0) => format!("{operations} in {kernels}; {seen}"),
        (0, _) => format!("synchronization was seen only in {of_libraries}; {seen}"),
        _ => format!("{operations} in {kernels}, besides {of_libraries}; {seen}"),
    }
}

fn folded(report: &Report) -> Option<String> {
    let all = report.suggestions.iter();
    let count = |why| all.clone().filter(|it| it.folded == Some(why)).count();
    let (no_gain, in_library) = (count(Folded::NoGain), count(Folded::Library));
    let advice = all.filter(|it| it.is_suppressed()).count();
    let races = report.suppressed.races.iter().flatten().count();
    let groups = [
        (no_gain, "with nothing to gain on this GPU"),
        (in_library, "in library code"),
        (advice + races, "suppressed"),
    ];
    let parts = groups.into_iter().filter(|&(count, _)| count > 0);
    let parts = parts.map(|(count, why)| words::count(count, "finding") + " " + why);
    let mut list = Vec::from_iter(parts).join(", ");
    if no_gain + in_library > 0 {
        list += " (`--all` shows more)";
    }
    (!list.is_empty()).then(|| format!("folded away: {list}"))
}

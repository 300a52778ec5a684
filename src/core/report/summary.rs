//! The end of a report: what is folded away, what was seen, and a table by kernel.

use super::suggestion::Folded;
use super::{Report, diagnostic, notices, printable, words};
use crate::model::{Confidence, Outcome, SiteRef, Status, Verdict};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use tabled::builder::Builder;
use tabled::settings::object::Columns;
use tabled::settings::{Alignment, Style};

/// How many kernels get a row of their own without `--all`.
const KERNEL_ROWS: usize = 12;

/// The table's columns after the kernel's name. An operation counts in one of the six after `races`.
pub const COLUMNS: [&str; 8] = [
    "races",
    "safe",
    "review",
    "folded",
    "needed",
    "unreached",
    "unknown",
    "safe gain",
];
const RACES: usize = 0;
const SAFE: usize = 1;
const REVIEW: usize = 2;
const FOLDED: usize = 3;
const NEEDED: usize = 4;
const UNREACHED: usize = 5;
const UNKNOWN: usize = 6;
const GAIN: usize = 7;

pub type Counts = [u64; COLUMNS.len()];

pub fn render(report: &Report) -> String {
    let mut text = String::new();
    if report.is_inspection() && !report.judged.verdicts.is_empty() {
        text += &table(site_rows(report), None);
    }
    for line in lines(report) {
        text += &(printable(&line) + "\n");
    }
    if !report.recording.kernels.is_empty() {
        text += &table(kernel_rows(report), Some(1));
    }
    text
}

fn table(rows: Vec<Vec<String>>, first_number: Option<usize>) -> String {
    let cell = |text: &String| printable(text).replace('\t', " ");
    let mut table = Builder::from_iter(rows.iter().map(|row| row.iter().map(cell))).build();
    table.with(Style::sharp());
    if let Some(column) = first_number {
        table.modify(Columns::new(column..), Alignment::right());
    }
    format!("{table}\n")
}

/// Each verdict's column.
fn columns(report: &Report) -> Vec<usize> {
    let by_status = report
        .judged
        .verdicts
        .iter()
        .map(|verdict| match verdict.status {
            Status::Advice => FOLDED,
            Status::Needed => NEEDED,
            Status::Unreached => UNREACHED,
            Status::Unknown => UNKNOWN,
        });
    let mut columns: Vec<_> = by_status.collect();
    for (index, advice) in report.shown().flat_map(|shown| &shown.changes) {
        match advice.confidence {
            Confidence::Safe => columns[*index] = SAFE,
            Confidence::Review => columns[*index] = columns[*index].min(REVIEW),
            Confidence::Paper => {}
        }
    }
    columns
}

/// The counts over everything that lies in one of the kernels that `wanted` accepts.
fn counts(report: &Report, columns: &[usize], wanted: impl Fn(usize) -> bool) -> Counts {
    let mut counts = Counts::default();
    for (verdict, &column) in report.unsuppressed.verdicts.iter().zip(columns) {
        if verdict.copies.iter().any(|copy| wanted(copy.kernel)) {
            counts[column] += 1;
            if column == SAFE {
                let safe = verdict
                    .advice
                    .iter()
                    .find(|a| a.confidence == Confidence::Safe);
                counts[GAIN] = counts[GAIN].saturating_add(safe.map_or(0, |a| a.gain_cycles));
            }
        }
    }
    let races = report.unsuppressed.races.iter();
    let races = races.filter(|race| race.accesses.iter().any(|a| wanted(a.site.kernel)));
    counts[RACES] = races.count() as u64;
    counts
}

pub fn totals(report: &Report) -> Counts {
    counts(report, &columns(report), |_| true)
}

/// A header, the kernels with the most to act on, the others together, and the total.
pub fn kernel_rows(report: &Report) -> Vec<Vec<String>> {
    let kernels = &report.recording.kernels;
    let columns = columns(report);
    let mut rank: BTreeMap<usize, (bool, Reverse<usize>)> = BTreeMap::new();
    for access in report
        .unsuppressed
        .races
        .iter()
        .flat_map(|race| &race.accesses)
    {
        rank.insert(access.site.kernel, (true, Reverse(0)));
    }
    let by_gain = report
        .shown()
        .flat_map(|shown| &shown.changes)
        .map(|change| change.0);
    for (position, index) in by_gain.chain(0..columns.len()).enumerate() {
        for SiteRef { kernel, .. } in &report.judged.verdicts[index].copies {
            rank.entry(*kernel).or_insert((false, Reverse(position)));
        }
    }
    let mut order: Vec<_> = (0..kernels.len()).collect();
    order.sort_by_key(|kernel| Reverse(rank.get(kernel)));
    let most = if report.options.all {
        usize::MAX
    } else {
        KERNEL_ROWS
    };
    let (named, others) = order.split_at(order.len().min(most));
    let row = |name: String, members: &[usize]| {
        let members: BTreeSet<_> = members.iter().copied().collect();
        let counts = counts(report, &columns, |kernel| members.contains(&kernel));
        let unread = members
            .iter()
            .all(|&kernel| kernels[kernel].graph.sites.is_empty());
        let cells = counts
            .iter()
            .enumerate()
            .map(|(column, &count)| match column {
                UNKNOWN if unread => "all".into(),
                _ if count == 0 => "-".into(),
                GAIN => format!("{} cycles", words::roughly(count)),
                _ => words::number(count),
            });
        std::iter::once(name).chain(cells).collect::<Vec<_>>()
    };
    let mut rows = vec![
        ["kernel"]
            .iter()
            .chain(&COLUMNS)
            .map(|name| name.to_string())
            .collect(),
    ];
    for &kernel in named {
        rows.push(row(
            words::shorten(&words::kernel_name(&kernels[kernel].name), 40),
            &[kernel],
        ));
    }
    if !others.is_empty() {
        rows.push(row(
            format!("({})", words::count(others.len(), "more kernel")),
            others,
        ));
    }
    if order.len() > 1 {
        rows.push(row("(all)".into(), &order));
    }
    if report.is_inspection() {
        rows.iter_mut().for_each(|row| row.truncate(1 + GAIN));
    }
    rows
}

/// A verdict in a few words.
pub fn verdict_text(verdict: &Verdict) -> String {
    let advice = verdict.advice.iter().map(|advice| {
        let to = diagnostic::change(verdict, advice).unwrap_or("remove".into());
        format!(
            "{}: {to}",
            diagnostic::Kind::Advice(advice.confidence).name()
        )
    });
    let status = match verdict.status {
        Status::Advice => None,
        Status::Needed => Some("needed"),
        Status::Unreached => Some("never ran"),
        Status::Unknown => Some("unknown"),
    };
    status
        .map(String::from)
        .into_iter()
        .chain(advice)
        .collect::<Vec<_>>()
        .join("; ")
}

/// A header, and every operation in source order.
pub fn site_rows(report: &Report) -> Vec<Vec<String>> {
    let mut verdicts: Vec<_> = report.judged.verdicts.iter().collect();
    verdicts.sort_by_key(|verdict| &verdict.place);
    let rows = verdicts.into_iter().map(|verdict| {
        let mut judged = verdict_text(verdict);
        if report.is_inspection() && verdict.status == Status::Needed {
            judged = judged.replacen("needed", "may be needed", 1);
        }
        if report.suppressed.advice.contains_key(&verdict.place) {
            judged += " (suppressed)";
        }
        let place = report.sources.name(&verdict.place);
        vec![
            words::cut_middle(&place, 96),
            diagnostic::describe(verdict),
            judged,
        ]
    });
    std::iter::once(["place", "operation", "verdict"].map(String::from).to_vec())
        .chain(rows)
        .collect()
}

/// The sentences above the table.
pub fn lines(report: &Report) -> Vec<String> {
    let mut lines = vec![format!("scope-advice: {}", what_was_seen(report))];
    lines.extend(folded(report));
    let verdicts = report
        .judged
        .verdicts
        .iter()
        .filter(|verdict| !verdict.in_library);
    let places = |status| -> BTreeSet<_> {
        verdicts
            .clone()
            .filter(|v| v.status == status)
            .map(|v| &v.place)
            .collect()
    };
    let named = |status| {
        words::list(
            places(status).iter().map(|p| report.sources.short_name(p)),
            4,
        )
    };
    if !report.is_inspection() && !places(Status::Needed).is_empty() {
        let needed = named(Status::Needed);
        lines.push(format!(
            "needed as written: {needed} (`scope-advice explain` shows why)"
        ));
    }
    if !places(Status::Unreached).is_empty() {
        lines.push(format!(
            "never ran, so not judged: {}",
            named(Status::Unreached)
        ));
    }
    lines
}

fn what_was_seen(report: &Report) -> String {
    let recording = report.recording;
    let operations = words::count(report.judged.verdicts.len(), "synchronizing operation");
    let kernels = words::count(recording.kernels.len(), "kernel");
    if notices::saw_nothing(report) {
        return "nothing was checked".into();
    }
    if report.is_inspection() {
        return format!(
            "{operations} in {kernels}, judged from the code alone; a run can find more"
        );
    }
    let runs = recording
        .runs
        .iter()
        .filter(|run| !matches!(run.outcome, Outcome::Failed(_)));
    let launches = runs
        .clone()
        .fold(0, |sum, run| run.launches.saturating_add(sum));
    let mut seen = words::count(launches, "launch");
    if recording.runs.len() > 1 {
        seen += &format!(" in {}", words::count(runs.clone().count(), "run"));
    }
    let devices: BTreeSet<_> = runs
        .flat_map(|run| &run.devices)
        .map(|d| d.name.clone())
        .collect();
    if !devices.is_empty() {
        seen += &format!(" on {}", words::list(devices, 2));
    }
    if recording.kernels.is_empty() {
        return format!(
            "{seen}; no kernel that was examined has a fence, an atomic or an ordered access"
        );
    }
    format!("{operations} in {kernels}; {seen}")
}

fn folded(report: &Report) -> Option<String> {
    let count = |wanted: fn(Folded) -> bool| {
        report
            .suggestions
            .iter()
            .filter(|s| s.folded.is_some_and(wanted))
            .count()
    };
    let races = report.suppressed.races.iter().flatten().count();
    let groups = [
        (
            count(|why| why == Folded::NoGain),
            "with nothing to gain on this GPU",
        ),
        (count(|why| why == Folded::Library), "in library code"),
        (
            count(|why| matches!(why, Folded::Suppressed(_))) + races,
            "suppressed",
        ),
    ];
    let parts = groups.iter().filter(|group| group.0 > 0);
    let parts = parts.map(|(count, why)| format!("{} {why}", words::count(*count, "finding")));
    let list = parts.collect::<Vec<_>>().join(", ");
    let help = if groups[0].0 + groups[1].0 > 0 {
        " (`--all` shows more)"
    } else {
        ""
    };
    (!list.is_empty()).then(|| format!("folded away: {list}{help}"))
}

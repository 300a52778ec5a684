//! How many findings of each kind there are, in all and by kernel.

use super::data::Report;
use super::kernel_names::distinct_names;
use super::table::cell;
use super::words;
use crate::model::{Confidence, Status};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// How many kernels get a row of their own without `--all`.
const KERNEL_ROWS: usize = 12;

/// An operation counts once, in one of the fields from `safe` to `unknown`.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    races: u64,
    safe: u64,
    review: u64,
    folded: u64,
    needed: u64,
    unreached: u64,
    unknown: u64,
    safe_gain_cycles: u64,
}

impl Counts {
    /// Each column's heading and count, and whether it is shown for a run even if it is empty.
    fn columns(&self, has_run: bool) -> [(&'static str, u64, bool); 6] {
        let needed = if has_run { "needed" } else { "may be needed" };
        [
            ("races", self.races, true),
            ("safe", self.safe, true),
            ("review", self.review, false),
            (needed, self.needed, true),
            ("unreached", self.unreached, false),
            ("unknown", self.unknown, false),
        ]
    }
}

/// For each verdict that has any: the surest of its advice that is shown, and the gain of that.
fn shown_advice(report: &Report) -> BTreeMap<usize, (Confidence, u64)> {
    let mut surest = BTreeMap::new();
    for (index, advice) in report.shown().flat_map(|shown| &shown.changes) {
        let own = (advice.confidence, advice.gain_cycles);
        let known = surest.entry(*index).or_insert(own);
        *known = own.min(*known);
    }
    surest
}

/// The counts for each row, given the row of each kernel that has one. What lies in several rows
/// counts in each.
fn by_row(
    report: &Report,
    with_proxy_fences: bool,
    row_of: impl Fn(usize) -> Option<usize>,
) -> BTreeMap<usize, Counts> {
    let rows_of =
        |kernels: &mut dyn Iterator<Item = usize>| BTreeSet::from_iter(kernels.filter_map(&row_of));
    let shown = shown_advice(report);
    let mut rows: BTreeMap<usize, Counts> = BTreeMap::new();
    for (index, verdict) in report.analyzed.verdicts.iter().enumerate() {
        if !report.is_analyzed(verdict) && !with_proxy_fences {
            continue;
        }
        for row in rows_of(&mut verdict.copies.iter().map(|copy| copy.kernel)) {
            let counts = rows.entry(row).or_default();
            *match (shown.get(&index), verdict.status) {
                (Some(&(Confidence::Safe, gain)), _) => {
                    counts.safe_gain_cycles = counts.safe_gain_cycles.saturating_add(gain);
                    &mut counts.safe
                }
                (Some((Confidence::Review, _)), _) => &mut counts.review,
                (_, Status::Advice) => &mut counts.folded,
                (_, Status::Needed) => &mut counts.needed,
                (_, Status::Unreached) => &mut counts.unreached,
                (_, Status::Unknown) => &mut counts.unknown,
            } += 1;
        }
    }
    for race in &report.unsuppressed.races {
        for row in rows_of(&mut race.accesses.iter().map(|access| access.site.kernel)) {
            rows.entry(row).or_default().races += 1;
        }
    }
    rows
}

/// Of every site that the JSON lists.
pub fn totals(report: &Report) -> Counts {
    by_row(report, true, |_| Some(0))
        .remove(&0)
        .unwrap_or_default()
}

/// A header, the kernels with the most to act on, the others together, and the total. Empty if no
/// kernel has anything to count. Libraries have a table of their own.
pub fn kernel_rows(report: &Report) -> Vec<Vec<String>> {
    let rows = |row_of: &dyn Fn(usize) -> usize| {
        let is_listed = |kernel| report.reports(kernel) && !report.sums_up(kernel);
        by_row(report, false, |it| is_listed(it).then(|| row_of(it)))
    };
    let mut kernels = Vec::from_iter(rows(&|kernel| kernel));
    if kernels.is_empty() {
        return Vec::new();
    }
    kernels.sort_by_key(|(_, c)| Reverse((c.races, c.safe_gain_cycles, c.safe, c.review)));
    let total = rows(&|_| 0)[&0];
    let all = (kernels.len() > 1).then(|| ("(all)".to_owned(), total));
    let others = kernels.split_off(kernels.len().min(report.limit(KERNEL_ROWS)));
    let is_other = |kernel| usize::from(kernels.iter().all(|named| named.0 != kernel));
    let others = (!others.is_empty()).then(|| {
        let name = format!("({})", words::count(others.len(), "more kernel"));
        (name, rows(&is_other)[&1])
    });
    let listed = kernels.iter().map(|row| &report.recording.kernels[row.0]);
    let names = distinct_names(&Vec::from_iter(listed.map(|it| (&*it.name, &*it.build))));
    let named = names.into_iter().zip(kernels.iter().map(|row| row.1));

    let mut header = vec!["kernel".to_owned()];
    // Without a run there are no races to find, and no executions to count.
    let has_run = !report.is_inspection();
    let is_shown =
        (total.columns(has_run)).map(|(_, count, always)| (always && has_run) || count > 0);
    let shown = |counts: Counts| {
        let columns = counts.columns(has_run).into_iter().zip(is_shown);
        columns.filter_map(|(column, is_shown)| is_shown.then_some(column))
    };
    header.extend(shown(total).map(|column| column.0.to_owned()));
    let has_gain = has_run && total.safe_gain_cycles > 0;
    header.extend(has_gain.then(|| "safe gain, cycles".to_owned()));
    let row = |(name, counts): (String, Counts)| {
        let numbers = shown(counts).map(|column| cell(column.1, words::number));
        let gain = has_gain.then(|| cell(counts.safe_gain_cycles, words::roughly));
        [name].into_iter().chain(numbers).chain(gain).collect()
    };
    let rows = named.chain(others).chain(all).map(row);
    [header].into_iter().chain(rows).collect()
}

//! How much of the program was recorded and judged, in all and by library.

use super::data::Report;
use super::{table, words};
use crate::model::{GapCause, Kernel, Status};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeSet;

#[derive(Serialize)]
pub struct Coverage {
    /// Those that were launched.
    pub kernels: usize,
    recorded_kernels: usize,
    /// Their operations are not known, so the next counts lack them.
    pub unread_kernels: usize,
    /// Without proxy fences.
    pub operations: usize,
    pub unknown: usize,
    findings: usize,
}

/// Over the kernels with these indices.
pub fn of(report: &Report, holds: impl Fn(usize) -> bool) -> Coverage {
    let kernels = report.kernels().filter(|it| holds(it.0)).map(|it| it.1);
    let kernels = Vec::from_iter(kernels.filter(|it| was_launched(it)));
    let count = |is_meant: fn(&Kernel) -> bool| kernels.iter().filter(|it| is_meant(it)).count();
    let operations = report.operations();
    let operations = operations.filter(|it| it.copies.iter().any(|at| holds(at.kernel)));
    let operations = Vec::from_iter(operations);
    let places = BTreeSet::from_iter(operations.iter().map(|it| &it.place));
    let advice = report.suggestions.iter();
    let advice = advice.filter(|it| places.contains(&it.place) && !it.is_suppressed());
    let races = report.unsuppressed.races.iter();
    let races = races.filter(|race| race.accesses.iter().any(|it| holds(it.site.kernel)));
    let unknown = operations.iter().filter(|it| it.status == Status::Unknown);
    Coverage {
        kernels: kernels.len(),
        recorded_kernels: count(|it| it.facts.iter().any(|facts| facts.launches > 0)),
        unread_kernels: count(|it| it.graph.sites.is_empty()),
        operations: operations.len(),
        unknown: unknown.count(),
        findings: advice.count() + races.count(),
    }
}

/// A recording also holds kernels that only share a line with one that ran.
fn was_launched(kernel: &Kernel) -> bool {
    let mut causes = kernel.gaps.iter().map(|gap| gap.cause);
    !kernel.facts.is_empty()
        || kernel.gaps.is_empty()
        || causes.any(|cause| cause != GapCause::NeverLaunched)
}

/// The one with the most kernels first.
pub fn by_library<'r>(report: &'r Report) -> Vec<(&'r str, Coverage)> {
    let library = |kernel| report.sources.library(kernel);
    let names = BTreeSet::from_iter(report.kernels().filter_map(|it| library(it.0)));
    let row = |name| (name, of(report, |kernel| library(kernel) == Some(name)));
    let mut rows = Vec::from_iter(names.into_iter().map(row));
    rows.sort_by_key(|row| Reverse(row.1.kernels));
    rows
}

/// A header, and a row for each library. Empty without libraries, and for code that was only read.
pub fn library_rows(report: &Report) -> Vec<Vec<String>> {
    let libraries = by_library(report);
    if libraries.is_empty() || report.is_inspection() {
        return Vec::new();
    }
    let cell = |count| table::cell(count as u64, words::number);
    let row = |(name, it): (&str, Coverage)| {
        let unknown = match (it.unknown, words::count(it.unread_kernels, "kernel")) {
            (count, _) if it.unread_kernels == 0 => cell(count),
            (0, unread) => unread,
            (count, unread) => format!("{} and {unread}", cell(count)),
        };
        let judged = it.operations - it.unknown;
        let numbers = [it.kernels, it.recorded_kernels, judged, it.findings].map(cell);
        [&[name.into()][..], &numbers, &[unknown]].concat()
    };
    let header = [
        "library", "kernels", "recorded", "judged", "findings", "unknown",
    ];
    let mut rows = vec![header.map(String::from).to_vec()];
    rows.extend(libraries.into_iter().map(row));
    rows
}

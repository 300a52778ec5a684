//! What is said of the library kernels that are only summed up: their races, and what was not seen.

use super::data::Report;
use super::diagnostic::{Diagnostic, Kind};
use super::{alike, coverage, remedy, words};
use crate::model::GapEffect;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

const REASONS: usize = 6;
const DETAILS: &str = "`--kernel NAME` or `--all` shows the details";

/// One warning for each library. A race is never folded away: the library may be the user's own.
pub fn races(report: &Report) -> Vec<Diagnostic> {
    let mut by_library: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for race in &report.unsuppressed.races {
        if let Some(first) = (race.accesses.first()).filter(|_| report.sums_up_race(race)) {
            let library = report.sources.library(first.site.kernel);
            let sites = by_library.entry(library.unwrap_or_default()).or_default();
            sites.push(first.site);
        }
    }
    let warning = |(library, sites): (&str, Vec<_>)| {
        let races = words::count(sites.len(), "possible race");
        let mut warning = Diagnostic::new(Kind::Race, format!("{races} in {library}"));
        warning.note_kernels(report, sites.into_iter());
        warning.with("help", DETAILS)
    };
    by_library.into_iter().map(warning).collect()
}

#[derive(Default)]
struct Group<'r> {
    /// More than safe advice was lost.
    is_serious: bool,
    reasons: BTreeSet<&'r str>,
    kernels: BTreeSet<usize>,
    remedies: BTreeSet<&'static str>,
}

/// One notice for all libraries, with each reason once.
pub fn not_seen(report: &Report) -> Option<Diagnostic> {
    let mut groups = groups(report);
    let summed = coverage::of(report, |kernel| report.sums_up(kernel));
    let missed = words::counts(&[
        (summed.unknown, "operation"),
        (summed.unread_kernels, "whole kernel"),
    ]);
    let mut notice = if !missed.is_empty() {
        let title = format!("in libraries, no verdict on {missed}");
        Diagnostic::new(Kind::Unknown, title)
    } else if !groups.is_empty() {
        let kernels = BTreeSet::from_iter(groups.iter().flat_map(|it| &it.kernels));
        let kernels = words::count(kernels.len(), "library kernel");
        Diagnostic::new(Kind::Note, format!("not all was seen of {kernels}"))
    } else {
        return None;
    };
    groups.sort_by_key(|it| Reverse((it.is_serious, it.kernels.len())));
    let rest = groups.split_off(groups.len().min(REASONS));
    for group in &groups {
        let libraries = (group.kernels.iter()).filter_map(|&it| report.sources.library(it));
        let libraries = match Vec::from_iter(BTreeSet::from_iter(libraries))[..] {
            [only] => only.into(),
            ref several => format!("{} libraries", several.len()),
        };
        let reason = alike::merge(report, group.reasons.iter().copied()).concat();
        let kernels = words::count(group.kernels.len(), "kernel");
        notice.note("why", format!("{reason}: {kernels} in {libraries}"));
    }
    if !rest.is_empty() {
        notice.note("why", words::count(rest.len(), "more reason"));
    }
    for remedy in groups.iter().flat_map(|it| &it.remedies) {
        notice.note("help", *remedy);
    }
    Some(notice.with("help", DETAILS))
}

fn groups<'r>(report: &'r Report) -> Vec<Group<'r>> {
    let mut groups: BTreeMap<_, Group> = BTreeMap::new();
    let mut add = |kernel, reason: &'r String, is_serious, remedy: Option<_>| {
        let group = groups.entry(alike::key(report, reason)).or_default();
        group.is_serious |= is_serious;
        group.reasons.insert(reason);
        group.kernels.insert(kernel);
        group.remedies.extend(remedy);
    };
    for (index, kernel) in report.kernels().filter(|it| report.sums_up(it.0)) {
        for gap in &kernel.gaps {
            let remedy = remedy::of(report, index, gap);
            let is_serious = gap.effect != GapEffect::Untypical;
            add(index, &gap.reason, is_serious, remedy);
        }
    }
    for verdict in report.unknown().filter(|it| report.sums_up_verdict(it)) {
        let kernels = BTreeSet::from_iter(verdict.copies.iter().map(|at| at.kernel));
        let gaps = || (kernels.iter()).flat_map(|&it| &report.recording.kernels[it].gaps);
        let is_new = |caveat: &&String| !gaps().any(|gap| caveat.ends_with(&gap.reason));
        for caveat in verdict.caveats.iter().filter(is_new) {
            kernels.iter().for_each(|&it| add(it, caveat, true, None));
        }
    }
    groups.into_values().collect()
}

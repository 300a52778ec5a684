//! Which advice goes into a patch, and what to tell the user beside the diff.

use super::data::{Report, Suggestion};
use super::words::{self, printable};
use super::{notices, suppress};
use crate::fix::{Diff, Shortfall};
use crate::model::{Confidence, Place};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

#[derive(Debug)]
pub struct Patch {
    /// Bytes, as a source file need not be UTF-8.
    pub diff: Vec<u8>,
    /// Each file that the diff changes, relative to the root, as it is afterwards.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// How many lines' advice the diff carries out, in full or in part.
    pub edited: usize,
    pub left_alone: Vec<LeftAlone>,
    /// What the new code asks of the GPU and the compiler, such as "sm_90".
    pub requires: BTreeSet<&'static str>,
    /// How many lines were left out, as their advice gains nothing and depends on the input.
    pub without_gain: usize,
    /// How many places have advice in the library kernels that the report only sums up.
    pub in_libraries: usize,
    /// Why the diff may be wrong or incomplete. Clauses for people.
    pub warnings: Vec<String>,
}

/// Advice that the diff does not carry out in full.
#[derive(Debug)]
pub struct LeftAlone {
    pub place: Place,
    pub reason: String,
    name: String,
}

impl fmt::Display for LeftAlone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", printable(&self.name), printable(&self.reason))
    }
}

/// The diff's paths are relative to `root`, and files outside it are left alone. Only a report of
/// all findings gives the edits that gain nothing and depend on the input.
pub fn make(report: &Report, include_review: bool, root: &Path) -> Patch {
    make_of(report, include_review, root, |_| true)
}

/// Of the advice that `tune` chose.
pub fn make_measured(report: &Report, root: &Path) -> Patch {
    let is_review = |it: &Suggestion| it.is_kept() && it.confidence == Confidence::Review;
    let include_review = report.suggestions.iter().any(is_review);
    make_of(report, include_review, root, Suggestion::is_kept)
}

fn make_of(
    report: &Report,
    include_review: bool,
    root: &Path,
    is_wanted: fn(&Suggestion) -> bool,
) -> Patch {
    let set = match include_review {
        true => Confidence::Review,
        false => Confidence::Safe,
    };
    let mut chosen = BTreeMap::new();
    let mut without_gain = BTreeSet::new();
    let mut suppressed = BTreeSet::new();
    let mut in_libraries = BTreeSet::new();
    let mut warnings = warnings(report);
    for suggestion in (report.suggestions.iter()).filter(|it| it.confidence <= set && is_wanted(it))
    {
        let (place, confidence) = (&suggestion.place, suggestion.confidence);
        if report.sums_up_suggestion(suggestion) {
            in_libraries.insert(place);
        } else if suggestion.is_risk_without_gain() && !report.options.all {
            without_gain.insert(place);
        } else if suggestion.is_suppressed() {
            suppressed.insert(place);
        } else if confidence == set || !chosen.contains_key(place) {
            chosen.insert(place, confidence);
            let alone = suggestion.measured.as_ref().and_then(|it| it.alone);
            if let Some(ratio) = alone.filter(|it| it.is_slower() && !suggestion.is_kept()) {
                let name = printable(&report.name_of(place));
                warnings.push(format!(
                    "`tune` measured the advice for {name} slower: {ratio}"
                ));
            }
        }
    }
    without_gain.retain(|place| !chosen.contains_key(place) && !suppressed.contains(place));
    for place in chosen.keys() {
        if let Some(help) = suppress::correction(&report.sources, place, suppress::ADVICE_WORD) {
            warnings.push(printable(&format!("{}: {help}", report.name_of(place))));
        }
    }
    let verdicts = &report.unsuppressed.verdicts;
    let diff = Diff::new(&report.sources, verdicts, &chosen, set, root);
    let mut left_alone = diff.left_alone;
    left_alone.extend(suppressed.into_iter().map(|it| (it, Shortfall::Suppressed)));
    left_alone.sort_by_key(|left| left.0);
    let left_alone = left_alone.into_iter().map(|(place, why)| LeftAlone {
        place: place.clone(),
        reason: why.to_string(),
        name: report.name_of(place),
    });
    Patch {
        diff: diff.bytes,
        files: diff.files,
        edited: diff.edited,
        left_alone: left_alone.collect(),
        requires: diff.requires,
        without_gain: without_gain.len(),
        in_libraries: in_libraries.len(),
        warnings,
    }
}

fn warnings(report: &Report) -> Vec<String> {
    let stale = notices::stale_sources(report).into_iter();
    let mut warnings =
        Vec::from_iter(stale.map(|it| format!("{}: {}", it.title, it.notes[0].text)));
    let unread = report.kernels().filter(|it| it.1.graph.sites.is_empty());
    let unknown = report.unknown().count();
    let missed = words::counts(&[(unknown, "operation"), (unread.count(), "kernel")]);
    if report.checked_nothing() {
        warnings.push("nothing was checked: `scope-advice report` says why".into());
    } else if !missed.is_empty() {
        warnings.push(missed + " could not be analyzed: `scope-advice report` says why");
    }
    warnings.iter().map(|text| printable(text)).collect()
}

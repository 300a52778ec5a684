//! Advice by source line, which is how a user acts on it: one line can hold several operations.

use super::data::{Folded, Report, Suggestion};
use super::{machine_code, words};
use crate::fix::rewrite::{self, Fix};
use crate::model::Confidence;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Every suggestion, the greatest gain first.
pub fn collect(report: &Report) -> Vec<Suggestion> {
    let (recording, verdicts) = (report.recording, &report.analyzed.verdicts);
    let mut files = BTreeMap::new();
    let mut suggestions = Vec::new();
    for indices in report
        .by_place
        .chunk_by(|&a, &b| verdicts[a].place == verdicts[b].place)
    {
        let place = &verdicts[indices[0]].place;
        let mut safe_gain = 0;
        for confidence in [Confidence::Safe, Confidence::Review, Confidence::Paper] {
            let advised = |&it: &usize| Some((it, verdicts[it].advice_in(confidence)?.clone()));
            let changes = Vec::from_iter(indices.iter().filter_map(advised));
            if changes
                .iter()
                .all(|(_, advice)| advice.confidence != confidence)
            {
                continue;
            }
            let mut changed = changes.iter().map(|change| &verdicts[change.0]);
            // Where executions were not counted, a gain of 0 says nothing.
            let is_counted = changed.clone().all(|verdict| verdict.evidence.launches > 0);
            let in_library = changed.all(|verdict| report.folds(verdict));
            let gain_cycles = words::sum(changes.iter().map(|change| change.1.gain_cycles));
            let gains = gain_cycles > safe_gain || confidence == Confidence::Paper;
            let folded = match report.suppressed.advice.get(place) {
                Some(&by) => Some(Folded::Suppressed(by)),
                None if report.options.all => None,
                None if in_library => Some(Folded::Library),
                None if !machine_code::is_changed(report, &changes) => Some(Folded::NoGain),
                None => (!gains && is_counted).then_some(Folded::NoGain),
            };
            let fix = if confidence == Confidence::Paper {
                Fix::default()
            } else {
                let file = place.file().unwrap_or_default();
                let operations = files.entry((file, confidence)).or_insert_with(|| {
                    rewrite::operations(recording, &report.unsuppressed.verdicts, file, confidence)
                });
                report
                    .sources
                    .fix(place, operations)
                    .unwrap_or_else(Fix::refused)
            };
            safe_gain = gain_cycles;
            suggestions.push(Suggestion {
                place: place.clone(),
                confidence,
                changes,
                gain_cycles,
                measured: None,
                fix,
                folded,
            });
        }
    }
    suggestions.sort_by_key(|s| (s.confidence == Confidence::Paper, Reverse(s.gain_cycles)));
    suggestions
}

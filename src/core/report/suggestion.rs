//! Advice by source line, which is how a user acts on it: one line can hold several operations.

use super::data::{Folded, Report, Suggestion};
use super::{machine_code, words};
use crate::fix::rewrite::{self, Fix};
use crate::model::{Confidence, Place, Verdict};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Every suggestion, the greatest gain first.
pub fn collect(report: &Report) -> Vec<Suggestion> {
    let mut by_place: BTreeMap<&Place, Vec<(usize, &Verdict)>> = BTreeMap::new();
    for (index, verdict) in report.analyzed.verdicts.iter().enumerate() {
        by_place
            .entry(&verdict.place)
            .or_default()
            .push((index, verdict));
    }
    let mut files = BTreeMap::new();
    let mut suggestions = Vec::new();
    for (place, verdicts) in by_place {
        let mut safe_gain = 0;
        for confidence in [Confidence::Safe, Confidence::Review, Confidence::Paper] {
            let advised = verdicts.iter().filter_map(|&(index, verdict)| {
                Some((index, verdict.advice_in(confidence)?.clone()))
            });
            let changes: Vec<_> = advised.collect();
            if changes
                .iter()
                .all(|(_, advice)| advice.confidence != confidence)
            {
                continue;
            }
            let mut changed = changes
                .iter()
                .map(|change| &report.analyzed.verdicts[change.0]);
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
            let file = place.file().unwrap_or_default();
            let operations = || {
                rewrite::operations(
                    report.recording,
                    &report.unsuppressed.verdicts,
                    file,
                    confidence,
                )
            };
            let fix = match confidence {
                Confidence::Paper => Fix::default(),
                _ => {
                    let operations = files.entry((file, confidence)).or_insert_with(operations);
                    report
                        .sources
                        .fix(place, operations)
                        .unwrap_or_else(Fix::refused)
                }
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

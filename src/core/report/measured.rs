//! The advice that can be tried on a running program, and what `tune` measured of it.

use super::data::{Report, Suggestion};
use super::{diagnostic, suggestion, words};
use crate::code::source;
use crate::model::{Confidence, Measurements};
use crate::verify::{Plan, PlannedKernel};
use std::collections::BTreeMap;

impl Report<'_> {
    /// For each place its least certain advice within `set`, in the report's order. Advice that should gain
    /// nothing is left out unless `patch` would write it, or it was measured faster.
    pub fn to_try(&self, set: Confidence) -> Vec<&Suggestion> {
        let is_wanted = |it: &&Suggestion| {
            let is_idle = it.is_risk_without_gain() || (it.gain_cycles == 0 && !it.has_edit());
            it.confidence <= set
                && !it.is_suppressed()
                && (self.options.all || it.is_kept() || !is_idle)
        };
        let wanted = self.suggestions.iter().filter(is_wanted);
        let mut chosen = BTreeMap::new();
        for it in wanted.clone() {
            let known = chosen.entry(&it.place).or_insert(it.confidence);
            *known = it.confidence.max(*known);
        }
        Vec::from_iter(wanted.filter(|it| chosen[&it.place] == it.confidence))
    }

    /// Its headline, and each thing that it assumes.
    pub fn describe(&self, suggestion: &Suggestion) -> (String, Vec<String>) {
        let mut assumed = Vec::new();
        for assumption in suggestion
            .changes
            .iter()
            .flat_map(|(_, advice)| &advice.assumptions)
        {
            let text = words::clause(&assumption.text);
            if !assumed.contains(&text) {
                assumed.push(text);
            }
        }
        (diagnostic::of_suggestion(self, suggestion).title, assumed)
    }

    /// The kernels whose PTX this advice changes, with its edits.
    pub fn edited_kernels(&self, advice: &[&Suggestion]) -> Vec<PlannedKernel> {
        let changes = Vec::from_iter(advice.iter().flat_map(|it| self.changes(it)));
        let mut kernels = Plan::new(self.recording, &changes).kernels;
        kernels.retain(|it| !it.edits.is_empty());
        kernels
    }

    /// As [`crate::model::Measured::edits`].
    pub fn hash_of(&self, suggestion: &Suggestion) -> String {
        let kernels = words::pretty_json(&self.edited_kernels(&[suggestion]));
        source::sha256_hex(kernels.as_bytes())[..16].into()
    }

    /// With these in place of the recording's own.
    pub fn with_measurements(mut self, measurements: Measurements) -> Self {
        self.measurements = Some(measurements);
        self.suggestions = suggestion::collect(&self);
        attach(&mut self);
        self
    }

    pub fn has_measurements(&self) -> bool {
        self.measurements.is_some()
    }
}

/// Gives each suggestion its measurement, and ranks them: those that are kept, by the time that they save;
/// those with only an estimate; and then the rest.
pub fn attach(report: &mut Report) {
    let Some(mut measurements) = report.measurements.take() else {
        return;
    };
    for measured in &measurements.findings {
        let is_meant = |it: &Suggestion| {
            (&it.place, it.confidence) == (&measured.place, measured.confidence)
                && report.hash_of(it) == measured.edits
        };
        let Some(index) = report.suggestions.iter().position(is_meant) else {
            if measured.kept.is_some() {
                measurements.program = None;
            }
            continue;
        };
        let suggestion = &mut report.suggestions[index];
        suggestion.measured = Some(measured.clone());
        if suggestion.is_kept() && !suggestion.is_suppressed() {
            suggestion.folded = None;
        }
    }
    report.measurements = Some(measurements);
    let rank = |it: &Suggestion| match &it.measured {
        _ if it.confidence == Confidence::Paper => (3, 0.0),
        Some(measured) if measured.kept.is_some() => (0, -measured.saving()),
        Some(measured) if measured.alone.is_some() => (2, -measured.saving()),
        _ => (1, 0.0),
    };
    report.suggestions.sort_by(|a, b| {
        let (a, b) = (rank(a), rank(b));
        a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))
    });
}

/// For the summary.
pub fn whole_program(report: &Report) -> Option<String> {
    let gain = report.measurements.as_ref()?.program?;
    let kept = report.suggestions.iter().filter(|it| it.is_kept());
    let kept = words::count(kept.count(), "finding");
    Some(format!(
        "measured: {gain} on the program's GPU time, with {kept}"
    ))
}

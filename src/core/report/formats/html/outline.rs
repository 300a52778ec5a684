//! What stands where on the page: the listings, their rows, and the findings under those.

use crate::model::{Place, Verdict};
use crate::report::data::{Report, Suggestion};
use crate::report::diagnostic::{self, Diagnostic};
use std::collections::{BTreeMap, BTreeSet};

pub struct Outline<'r> {
    pub report: &'r Report<'r>,
    /// Races, and then advice by gain.
    pub findings: Vec<Finding<'r>>,
    /// In the order of their first findings.
    pub listings: Vec<Listing<'r>>,
    ids: BTreeMap<Place, String>,
}

pub struct Finding<'r> {
    pub diagnostic: Diagnostic,
    /// `None` for a race.
    pub suggestion: Option<&'r Suggestion>,
}

/// A source file, or the code of a kernel that has no lines.
pub struct Listing<'r> {
    pub title: String,
    pub file: Option<String>,
    /// Those that have something to show, or that something links to.
    pub rows: BTreeMap<Place, Row<'r>>,
}

#[derive(Default)]
pub struct Row<'r> {
    pub verdicts: Vec<&'r Verdict>,
    /// Indices into the outline's findings.
    pub findings: Vec<usize>,
    /// The races that are shown at another of their lines.
    pub races: Vec<usize>,
    pub has_suppressed_race: bool,
    pub folded: Vec<&'r Suggestion>,
}

impl Finding<'_> {
    pub fn place(&self) -> Option<&Place> {
        self.diagnostic.marks.first().map(|mark| &mark.place)
    }

    pub fn gain(&self) -> Option<&str> {
        let note = self.diagnostic.notes.iter().find(|it| it.label == "gain");
        note.map(|it| it.text.as_str())
    }

    /// If it was measured: alone, or else with the advice that it was kept with.
    pub fn speed_up(&self) -> Option<f64> {
        let measured = self.suggestion?.measured.as_ref()?;
        Some(measured.alone.or(measured.kept)?.speedup)
    }
}

impl Listing<'_> {
    pub fn findings(&self) -> impl Iterator<Item = usize> {
        self.rows.values().flat_map(|row| &row.findings).copied()
    }
}

impl<'r> Outline<'r> {
    pub fn new(report: &'r Report) -> Outline<'r> {
        let races = diagnostic::races(report).map(|diagnostic| Finding {
            diagnostic,
            suggestion: None,
        });
        let advice = report.shown().map(|it| Finding {
            diagnostic: diagnostic::of_suggestion(report, it),
            suggestion: Some(it),
        });
        let findings = Vec::from_iter(races.chain(advice));
        let mut listings = into_listings(report, rows(report, &findings));
        listings.sort_by_cached_key(|it| it.findings().min().unwrap_or(usize::MAX));
        let mut ids = BTreeMap::new();
        for (index, listing) in listings.iter().enumerate() {
            for (row, place) in listing.rows.keys().enumerate() {
                let number = place.line().map_or(row, |at| at.1 as usize);
                ids.insert(place.clone(), format!("f{index}-{number}"));
            }
        }
        Outline {
            report,
            findings,
            listings,
            ids,
        }
    }

    /// Of the place's row, if it is listed.
    pub fn id(&self, place: &Place) -> Option<&str> {
        self.ids.get(place).map(String::as_str)
    }
}

fn rows<'r>(report: &'r Report, findings: &[Finding]) -> BTreeMap<Place, Row<'r>> {
    let mut rows: BTreeMap<Place, Row> = BTreeMap::new();
    let mut linked = Vec::new();
    for verdict in (report.analyzed.verdicts.iter()).filter(|it| !report.sums_up_verdict(it)) {
        let row = rows.entry(verdict.place.clone()).or_default();
        row.verdicts.push(verdict);
        let steps = verdict.witnesses.iter().flat_map(|it| &it.steps);
        linked.extend(steps.map(|step| &step.place));
    }
    for (index, Finding { diagnostic, .. }) in findings.iter().enumerate() {
        for (number, mark) in diagnostic.marks.iter().enumerate() {
            let row = rows.entry(mark.place.clone()).or_default();
            if number == 0 {
                row.findings.push(index);
            } else if !row.findings.contains(&index) && !row.races.contains(&index) {
                row.races.push(index);
            }
        }
        linked.extend(diagnostic.context.iter().map(|mark| &mark.place));
    }
    for suggestion in &report.suggestions {
        if suggestion.folded.is_some() && !report.sums_up_suggestion(suggestion) {
            let row = rows.entry(suggestion.place.clone()).or_default();
            row.folded.push(suggestion);
        }
    }
    for (race, by) in report.analyzed.races.iter().zip(&report.suppressed.races) {
        for place in (race.places()).filter(|_| by.is_some() && !report.sums_up_race(race)) {
            rows.entry(place.clone()).or_default().has_suppressed_race = true;
        }
    }
    // A file is not listed for a link alone.
    let files = BTreeSet::from_iter(rows.keys().filter_map(Place::file).map(String::from));
    for place in linked {
        let is_listed = place.file().is_some_and(|file| files.contains(file));
        if is_listed && report.sources.text_at(place).is_some() {
            rows.entry(place.clone()).or_default();
        }
    }
    rows
}

fn into_listings<'r>(report: &Report, rows: BTreeMap<Place, Row<'r>>) -> Vec<Listing<'r>> {
    let mut listings = BTreeMap::new();
    for (place, row) in rows {
        let (is_code, name) = match &place {
            Place::Line { file, .. } => (false, file.clone()),
            Place::Code { kernel, .. } => (true, kernel.clone()),
        };
        let new = || Listing {
            title: match is_code {
                true => report.name_of_kernel(&name),
                false => report.sources.path(&name).into(),
            },
            file: place.file().map(String::from),
            rows: BTreeMap::new(),
        };
        let listing = listings.entry((is_code, name.clone())).or_insert_with(new);
        listing.rows.insert(place, row);
    }
    listings.into_values().collect()
}

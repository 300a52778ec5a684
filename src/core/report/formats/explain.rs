//! Why the operations at one place are as strong as they are, as text or as a DOT graph.

use super::{dot, text};
use crate::code::source;
use crate::model::{Place, Status, Verdict, Witness};
use crate::report::call_sites::CallSites;
use crate::report::data::Report;
use crate::report::diagnostic::{self, Diagnostic, Kind};
use crate::report::error::{Error, PlaceError};
use crate::report::{seq_cst, witness, words};
use std::path::Path;

/// `place` is `FILE:LINE`, with as much of the path as tells the file apart, or `KERNEL+OFFSET`.
pub fn explain(report: &Report, place: &str, as_dot: bool) -> Result<String, Error> {
    let found = find(report, place).map_err(|problem| Error::Explain {
        place: if place.is_empty() { "a line" } else { place }.to_owned(),
        problem,
    })?;
    let verdicts = report.analyzed.verdicts.iter();
    let verdicts: Vec<_> = verdicts.filter(|v| found.contains(&&v.place)).collect();
    if as_dot {
        return Ok(dot::render(report, &verdicts));
    }
    let mut all = Vec::new();
    for race in &report.analyzed.races {
        if (race.places().chain(&race.related)).any(|at| found.contains(&at)) {
            all.push(diagnostic::of_race(report, race));
        }
    }
    let suggestions = report
        .suggestions
        .iter()
        .filter(|it| found.contains(&&it.place));
    all.extend(suggestions.map(|it| diagnostic::of_suggestion(report, it)));
    for verdict in verdicts {
        let witnesses = witness::worth_showing(verdict).into_iter();
        let mut own = Vec::from_iter(witnesses.map(|it| of_witness(report, verdict, it)));
        // Advice has given the context already.
        if verdict.advice.is_empty() {
            if own.is_empty() {
                own.push(without_witness(report, verdict));
            }
            add_context(report, verdict, &mut own[0]);
        }
        all.extend(own);
    }
    Ok(text::diagnostics(report, all, false).trim_end().to_owned() + "\n")
}

/// One place, or several in kernels whose names are the same as far as they are shown.
fn find<'r>(report: &'r Report, wanted: &str) -> Result<Vec<&'r Place>, PlaceError> {
    let known = Vec::from_iter(report.analyzed.places());
    // The report's places have a column too.
    let as_line = numbered(wanted).map(|place| numbered(place.0).unwrap_or(place));
    let offset = |(name, at)| Some((name, u32::from_str_radix(at, 16).ok()?));
    let as_code = wanted.rsplit_once("+0x").and_then(offset);
    let names = |places: &[&Place]| words::list(places.iter().map(|p| report.name_of(p)), 3);
    let Some((name, number)) = as_line.or(as_code) else {
        let places = (!known.is_empty()).then(|| names(&known));
        return Err(PlaceError::Syntax { places });
    };
    let path = name.trim_start_matches("./");
    let holds = |place: &&Place| match place {
        Place::Line { file, .. } => as_line.is_some() && Path::new(&**file).ends_with(path),
        Place::Code {
            kernel, function, ..
        } => {
            let names = [kernel, function]
                .map(|symbol| [symbol.to_string(), source::demangle_short(symbol)]);
            as_code.is_some()
                && (names.as_flattened().iter().any(|known| known == name)
                    || report.name_of(place).starts_with(&format!("{name}+0x")))
        }
    };
    let position = |place: &Place| match *place {
        Place::Line { line, .. } => line,
        Place::Code { offset, .. } => offset,
    };
    let mut near: Vec<_> = known.iter().copied().filter(holds).collect();
    near.sort_by_key(|place| position(place).abs_diff(number));
    let exact = near.partition_point(|place| position(place) == number);
    let mut kernels = report.recording.kernels.iter();
    let has_unread = kernels.any(|kernel| kernel.graph.sites.is_empty());
    Err(match exact {
        0 if has_unread && near.is_empty() => PlaceError::MaybeUnread,
        0 if known.is_empty() => PlaceError::NoOperations,
        0 if near.is_empty() => PlaceError::NotIn {
            name: name.into(),
            places: names(&known),
        },
        0 => PlaceError::NotAt {
            places: names(&near),
        },
        2.. if as_line.is_some() => PlaceError::Ambiguous {
            places: names(&near[..exact]),
        },
        _ => return Ok(near[..exact].to_vec()),
    })
}

/// Splits `text:12`.
fn numbered(place: &str) -> Option<(&str, u32)> {
    let (text, number) = place.rsplit_once(':')?;
    Some((text, number.parse().ok()?))
}

fn of_witness(report: &Report, verdict: &Verdict, witness: &Witness) -> Diagnostic {
    let mut diagnostic = Diagnostic::new(Kind::Note, witness::title(report, verdict, witness));
    for (number, (party, step)) in (1..).zip(witness::steps(witness)) {
        let sentence = witness::sentence(report, witness, party, step);
        diagnostic.mark(&step.place, format!("{number}. {sentence}"));
    }
    let marks = &mut diagnostic.marks;
    match marks.iter().position(|mark| mark.place == verdict.place) {
        Some(own) => marks[..=own].rotate_right(1),
        None => marks.insert(0, diagnostic::mark_of(report, &[verdict])),
    }
    for fact in witness::facts(report, witness) {
        diagnostic.note(fact.label, fact.text);
    }
    diagnostic
}

fn without_witness(report: &Report, verdict: &Verdict) -> Diagnostic {
    let kind = seq_cst::noun(report, verdict);
    let title = match verdict.status {
        Status::Unknown => format!("no verdict on this {kind}"),
        Status::Unreached if verdict.evidence.unrecorded_launches > 0 => {
            format!("this {kind} ran in no recorded launch, so it gets no advice")
        }
        Status::Unreached => format!("this {kind} never ran, so it gets no advice"),
        _ => format!("there is no advice for this {kind}"),
    };
    let mut diagnostic = Diagnostic::new(Kind::Note, title);
    if verdict.status == Status::Unknown {
        diagnostic.kind = Kind::Unknown;
    }
    diagnostic.marks = vec![diagnostic::mark_of(report, &[verdict])];
    diagnostic
}

fn add_context(report: &Report, verdict: &Verdict, diagnostic: &mut Diagnostic) {
    for caveat in &verdict.caveats {
        diagnostic.note("note", words::clause(caveat));
    }
    diagnostic.note("evidence", diagnostic::evidence(verdict, false));
    let call_sites = CallSites::of(report, &verdict.place, &verdict.copies);
    diagnostic.note_call_sites(report, call_sites);
    diagnostic.note_kernels(report, verdict.copies.iter().copied());
}

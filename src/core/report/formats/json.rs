//! The report as JSON. It lists everything, also what the other formats fold away.

use crate::code::source;
use crate::model::{Advice, Edit, Kernel, Outcome, Place, Race, Rework, Run, SiteRef, Step};
use crate::model::{Verdict, Witness, Word};
use crate::report::call_sites::CallSites;
use crate::report::data::{Folded, Report, Suggestion};
use crate::report::{counts, coverage, notices, words};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

const FORMAT: u32 = 1;

pub fn render(report: &Report) -> String {
    let suggestions = report.suggestions.iter();
    let suggestions = BTreeMap::from_iter(suggestions.map(|it| ((&it.place, it.confidence), it)));
    let mut verdicts = Vec::from_iter(&report.analyzed.verdicts);
    if report.has_measurements() {
        let ranked = report.suggestions.iter().enumerate().rev();
        let ranks = BTreeMap::from_iter(ranked.map(|(rank, it)| (&it.place, rank)));
        verdicts.sort_by_key(|it| ranks.get(&it.place).copied().unwrap_or(usize::MAX));
    }
    let sites = verdicts.into_iter().map(|verdict| {
        let suggestion = |given: &Advice| suggestions[&(&verdict.place, given.confidence)];
        let advice = verdict
            .advice
            .iter()
            .map(|it| advice(report, it, suggestion(it)));
        site(report, verdict, advice.collect())
    });
    let races = report.analyzed.races.iter().zip(&report.suppressed.races);
    let races = races.map(|(found, by)| with(race(report, found), json!({ "suppressed": by })));
    let notices = notices::collect(report).into_iter().map(|notice| {
        let notes = notice.notes.iter().map(ToString::to_string);
        json!({ "kind": notice.kind.name(), "text": notice.title, "notes": notes.collect::<Vec<_>>() })
    });
    let libraries = coverage::by_library(report).into_iter();
    let libraries = libraries.map(|(name, it)| with(json!({ "name": name }), json!(it)));
    let kernels = report.recording.kernels.iter().enumerate();
    let kernels = kernels.map(|(index, it)| kernel(it, report.sources.library(index)));
    let measured = report.measurements.as_ref().map(|it| {
        json!({ "measured": { "gpu_ms": it.gpu_ms, "untimed_launches": it.untimed_launches, "program": it.program } })
    });
    let fields = json!({
        "format": FORMAT,
        "tool_version": env!("CARGO_PKG_VERSION"),
        "checked": !report.checked_nothing(),
        "summary": counts::totals(report),
        "coverage": coverage::of(report, |_| true),
        "libraries": libraries.collect::<Value>(),
        "sites": sites.collect::<Value>(),
        "races": races.collect::<Value>(),
        "notices": notices.collect::<Value>(),
        "kernels": kernels.collect::<Value>(),
        "runs": report.recording.runs.iter().map(run).collect::<Value>(),
    });
    words::pretty_json(&with(fields, measured.into()))
}

/// One object with the fields of two.
fn with(mut object: Value, more: Value) -> Value {
    if let (Some(object), Value::Object(more)) = (object.as_object_mut(), more) {
        object.extend(more);
    }
    object
}

fn place(place: &Place) -> Value {
    match place {
        Place::Line { file, line } => json!({ "file": file, "line": line }),
        Place::Code {
            kernel,
            function,
            offset,
        } => json!({
            "file": null, "line": null, "kernel": kernel, "function": function, "offset": offset,
        }),
    }
}

fn places<'p>(all: impl IntoIterator<Item = &'p Place>) -> Value {
    all.into_iter().map(place).collect()
}

/// A place, with the lines on the way to its operation, and with these fields.
fn traced_place(report: &Report, at: &Place, sites: &[SiteRef], fields: Value) -> Value {
    let found = CallSites::of(report, at, sites);
    let lines = json!({
        "written_at": places(&found.written_at),
        "called_from": places(&found.called_from),
    });
    with(with(place(at), lines), fields)
}

fn site(report: &Report, verdict: &Verdict, advice: Value) -> Value {
    let copies = verdict.copies.iter();
    let witnesses = verdict.witnesses.iter().map(|one| witness(report, one));
    let fields = json!({
        "kind": verdict.kind,
        "scope": verdict.semantics.scope,
        "order": verdict.semantics.order,
        "status": verdict.status,
        "advice": advice,
        "source": report.sources.text_at(&verdict.place),
        "in_library": report.is_in_library(verdict),
        "instructions": copies.clone().map(|&at| &at.origin(report.recording).instruction).collect::<BTreeSet<_>>(),
        "kernels": copies.map(|at| at.kernel).collect::<BTreeSet<_>>(),
        "caveats": verdict.caveats,
        "evidence": verdict.evidence,
        "witnesses": witnesses.collect::<Value>(),
    });
    traced_place(report, &verdict.place, &verdict.copies, fields)
}

fn advice(report: &Report, advice: &Advice, suggestion: &Suggestion) -> Value {
    let assumptions = advice.assumptions.iter();
    let assumptions = assumptions.map(|a| json!({ "text": a.text, "places": places(&a.places) }));
    let edits = report.guarded_hunks(suggestion).into_iter().map(
        |hunk| json!({ "line": hunk.first_line, "before": hunk.before, "after": hunk.after() }),
    );
    let left_undone = suggestion.fix.shortfalls.iter().map(ToString::to_string);
    let scope = match advice.edit() {
        Edit::Remove => "none".into(),
        Edit::Set(to) | Edit::Rework(to, _) => to.scope.to_string(),
    };
    let (folded, suppressed) = match suggestion.folded {
        None => (None, None),
        Some(Folded::NoGain) => (Some("no_gain"), None),
        Some(Folded::Library) => (Some("library"), None),
        Some(Folded::Suppressed(by)) => (Some("suppressed"), Some(by)),
    };
    let measured = suggestion.measured.as_ref().map(|it| {
        json!({ "measured": { "share": it.share, "alone": it.alone, "kept": it.kept, "remark": it.remark } })
    });
    let fields = json!({
        "confidence": advice.confidence,
        "scope": scope,
        "order": advice.order,
        "rework": advice.rework.map(rework),
        "variant": advice.variant,
        "why": advice.why,
        "assumptions": assumptions.collect::<Value>(),
        "any_input": advice.any_input,
        "gain_cycles": advice.gain_cycles,
        "folded": folded,
        "suppressed": suppressed,
        "fix": {
            "edits": edits.collect::<Value>(),
            "left_undone": left_undone.collect::<Value>(),
            "requires": suggestion.fix.requires,
        },
    });
    with(fields, measured.into())
}

fn rework(how: Rework) -> Value {
    match how {
        Rework::BlockFenceBefore => json!({ "kind": "block_fence_before" }),
        Rework::Space(space) => {
            json!({ "kind": "space", "space": space.qualifier().trim_start_matches('.') })
        }
        Rework::AfterLoop => json!({ "kind": "after_loop" }),
        Rework::ToSignal {
            leaves_block_fence, ..
        } => json!({ "kind": "to_signal", "leaves_block_fence": leaves_block_fence }),
    }
}

fn word(word: &Word) -> Value {
    // As strings: many readers of JSON lose the low bits of large numbers.
    let allocation = word.allocation.as_ref().map(|allocation| {
        json!({ "name": allocation.name, "base": allocation.base.to_string(), "bytes": allocation.bytes })
    });
    json!({ "address": word.address.to_string(), "memory": word.memory, "allocation": allocation })
}

fn witness(report: &Report, witness: &Witness) -> Value {
    let role = |it: &Step| json!({ "role": it.role, "party": it.party });
    let step = |it: &Step| with(place(&it.place), role(it));
    let run = witness
        .run
        .and_then(|run| report.recording.runs.get(run.0 as usize));
    json!({
        "duty": witness.duty,
        "level": witness.level,
        "run": witness.run,
        "input": run.and_then(|run| run.label.as_ref()),
        "only_in_some_runs": witness.only_in_some_runs,
        "steps": witness.steps.iter().map(step).collect::<Value>(),
        "payload": witness.payload.as_ref().map(word),
        "flag": witness.flag.as_ref().map(word),
        "partner": witness.partner,
    })
}

fn race(report: &Report, race: &Race) -> Value {
    let accesses = race.accesses.iter().map(|access| {
        let instruction = &access.site.origin(report.recording).instruction;
        let fields = json!({ "writes": access.writes, "instruction": instruction });
        traced_place(report, &access.place, &[access.site], fields)
    });
    json!({
        "kind": race.kind,
        "level": race.level,
        "accesses": accesses.collect::<Value>(),
        "why": race.why,
        "related": places(&race.related),
        "word": word(&race.word),
        "run": race.run,
    })
}

fn kernel(kernel: &Kernel, library: Option<&str>) -> Value {
    json!({
        "name": source::demangle(&kernel.name),
        "symbol": kernel.name,
        "module": kernel.module,
        "library": library,
        "build": kernel.build,
        "code": kernel.code,
        "arch": kernel.arch,
        "launched_from": kernel.launched_from,
        "recorded_launches": words::sum(kernel.facts.iter().map(|facts| facts.launches)),
        "gaps": kernel.gaps,
    })
}

fn run(run: &Run) -> Value {
    let (outcome, problem) = match &run.outcome {
        Outcome::Complete => ("complete", None),
        Outcome::Incomplete(why) => ("incomplete", Some(why)),
        Outcome::Failed(why) => ("failed", Some(why)),
    };
    let fields = json!({ "outcome": outcome, "problem": problem });
    with(json!(run), fields)
}

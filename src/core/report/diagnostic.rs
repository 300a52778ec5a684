//! What a report says about a race or a suggestion, as data. Its text is not yet escaped.

use super::call_sites::CallSites;
use super::data::{Report, Suggestion};
use super::kernel_names::quoted_name;
use super::seq_cst::{self, SeqCst};
use super::words::{self, Note};
use super::{alike, suppress, witness};
use crate::fix::rewrite::{self, Hunk, Language, Operation};
use crate::model::{
    Assumption, Confidence, Edit, Op, Place, ProxyFence, Race, RaceKind, Rework, Semantics,
    SiteKind, SiteRef, Verdict,
};
use crate::verify::Change;
use std::collections::BTreeSet;
use std::ops::Range;

/// How many of the lines to check are named and quoted.
const CHECKED_LINES: usize = 8;
/// How many calling lines are named, and how many lines of a library.
const CALL_SITES: usize = 6;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kind {
    Race,
    Advice(Confidence),
    /// Something was not seen, or not analyzed.
    Unknown,
    /// Trouble with a run as a whole.
    Warning,
    #[default]
    Note,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Kind::Race => "race",
            Kind::Advice(Confidence::Safe) => "safe",
            Kind::Advice(Confidence::Review) => "review",
            Kind::Advice(Confidence::Paper) => "paper",
            Kind::Unknown => "unknown",
            Kind::Warning => "warning",
            Kind::Note => "note",
        }
    }
}

#[derive(Default)]
pub struct Diagnostic {
    pub kind: Kind,
    pub title: String,
    /// The first is the one that the title speaks of.
    pub marks: Vec<Mark>,
    /// Other lines that the notes speak of, for the formats that quote source.
    pub context: Vec<Mark>,
    /// Where the marked operations are written and called. The notes name these too.
    pub call_sites: Vec<Mark>,
    pub notes: Vec<Note>,
    /// In the first mark's file.
    pub hunks: Vec<Hunk>,
}

pub struct Mark {
    pub place: Place,
    /// Bytes of the line. `None` stands for all its code.
    pub span: Option<Range<usize>>,
    pub label: String,
}

impl Mark {
    pub fn line(place: &Place, label: impl Into<String>) -> Mark {
        Mark {
            place: place.clone(),
            span: None,
            label: label.into(),
        }
    }
}

impl Diagnostic {
    pub fn new(kind: Kind, title: impl Into<String>) -> Diagnostic {
        Diagnostic {
            kind,
            title: title.into(),
            ..Diagnostic::default()
        }
    }

    /// Says each thing once.
    pub fn note(&mut self, label: &'static str, text: impl Into<String>) {
        let text = text.into();
        if !text.is_empty() && !self.notes.iter().any(|note| note.text == text) {
            self.notes.push(Note { label, text });
        }
    }

    pub fn mark(&mut self, place: &Place, label: impl Into<String>) {
        self.marks.push(Mark::line(place, label));
    }

    pub fn with(mut self, label: &'static str, text: impl Into<String>) -> Diagnostic {
        self.note(label, text);
        self
    }

    pub fn note_call_sites(&mut self, report: &Report, found: CallSites) {
        for (label, places, mark) in [
            (
                "written at",
                found.written_at,
                "the operation is written here",
            ),
            ("called from", found.called_from, "called from here"),
        ] {
            self.note(label, report.list_of(&places, report.limit(CALL_SITES)));
            (self.call_sites).extend(places.iter().map(|place| Mark::line(place, mark)));
        }
    }

    /// Names the kernels that hold these sites, and the host lines that launched them.
    pub fn note_kernels(&mut self, report: &Report, sites: impl Iterator<Item = SiteRef>) {
        let indices: BTreeSet<_> = sites.map(|site| site.kernel).collect();
        let kernels = indices.into_iter().map(|index| {
            let kernel = &report.recording.kernels[index];
            let mut name = quoted_name(&kernel.name);
            if let Some(host) = &kernel.launched_from {
                let file = report.sources.path(&host.file);
                name += &format!(" (launched at {file}:{})", host.line);
            }
            name
        });
        self.note("kernel", words::list(kernels.collect::<BTreeSet<_>>(), 3));
        if (self.marks.iter()).any(|mark| report.sources.lacks_lineinfo(&mark.place)) {
            self.note("help", "compile with `-lineinfo` to see the source line");
        }
    }
}

pub fn of_race(report: &Report, race: &Race) -> Diagnostic {
    let on = words::variable(&race.word).map_or(String::new(), |name| format!(" on {name}"));
    let (kind, parties) = (race.kind, words::parties(race.level));
    let title = match kind {
        RaceKind::MissingProxyFence | RaceKind::MissingWait => {
            format!("possible race{on}: a {kind}")
        }
        _ => format!("possible {kind}{on} between {parties}"),
    };
    let mut diagnostic = Diagnostic::new(Kind::Race, title);
    let accesses = race.accesses.iter().map(|it| (!it.writes, &it.place));
    for (reads, place) in BTreeSet::from_iter(accesses) {
        diagnostic.mark(place, if reads { "read here" } else { "written here" });
    }
    for place in &race.related {
        diagnostic.mark(place, "this is not enough to order them");
    }
    diagnostic.note("why", words::clause(&race.why));
    diagnostic.note("address", words::word(&race.word));
    if report.recording.runs.len() > 1 {
        diagnostic.note("seen in", words::run(report.recording, race.run));
    }
    let mut call_sites = CallSites::default();
    for access in &race.accesses {
        call_sites.add(report, &access.place, access.site);
    }
    diagnostic.note_call_sites(report, call_sites);
    diagnostic.note_kernels(report, race.accesses.iter().map(|access| access.site));
    for place in race.places() {
        let help = suppress::correction(&report.sources, place, suppress::RACE_WORD);
        diagnostic.note("help", help.unwrap_or_default());
    }
    diagnostic
}

pub fn of_suggestion(report: &Report, suggestion: &Suggestion) -> Diagnostic {
    let changes = report.changes(suggestion);
    let call = SeqCst::at(report, &suggestion.place);
    let title = headline(report, suggestion.confidence, &changes, call.as_ref());
    let mut diagnostic = Diagnostic::new(Kind::Advice(suggestion.confidence), title);
    let verdicts = Vec::from_iter(changes.iter().map(|change| change.verdict));
    diagnostic.marks.push(mark_of(report, &verdicts));
    for Change { verdict, advice } in &changes {
        let mut why = words::clause(&advice.why);
        if call.is_some() && verdict.kind == SiteKind::Fence {
            why = format!("for its order with earlier accesses, {why}");
        } else if changes.len() > 1 {
            why = format!("for the {}, {why}", seq_cst::part(report, verdict));
        }
        if advice.confidence == Confidence::Review && !advice.assumptions.is_empty() {
            why = format!("if the checks below hold, {why}");
        }
        if let Some(number) = advice.variant.filter(|_| report.options.paper) {
            why += &format!(" (the paper's Variant {number})");
        }
        diagnostic.note("why", why);
    }
    add_checks(report, &changes, &mut diagnostic);
    for Change { verdict, advice } in &changes {
        let mut witnesses = witness::worth_showing(verdict).into_iter();
        let against = witnesses.find(|witness| advice.edit().scope() < Some(witness.level));
        if let Some(against) = against.filter(|_| advice.confidence == Confidence::Paper) {
            diagnostic.note("against it", witness::in_one_line(report, against));
        }
        let is_checked =
            |caveat: &&String| advice.assumptions.iter().any(|a| a.text.contains(*caveat));
        let caveats = verdict.caveats.iter().filter(|caveat| !is_checked(caveat));
        for caveat in alike::merge(report, caveats.map(String::as_str)) {
            diagnostic.note("note", caveat);
        }
    }
    let verdict = changes[0].verdict;
    let any_input = changes.iter().all(|change| change.advice.any_input);
    diagnostic.note("evidence", evidence(verdict, any_input));
    let estimate = || gain(suggestion.gain_cycles, verdict.evidence.executions);
    diagnostic.note("gain", measured_gain(suggestion).unwrap_or_else(estimate));
    let sites = Vec::from_iter(verdicts.iter().flat_map(|it| it.copies.iter().copied()));
    diagnostic.note_call_sites(report, CallSites::of(report, &suggestion.place, &sites));
    diagnostic.note_kernels(report, sites.into_iter());
    let help = suppress::correction(&report.sources, &suggestion.place, suppress::ADVICE_WORD);
    diagnostic.note("help", help.unwrap_or_default());
    if suggestion.confidence != Confidence::Paper {
        add_fix(report, suggestion, &mut diagnostic);
    }
    diagnostic
}

/// One note for each assumption, and the lines that it names with what they do.
fn add_checks(report: &Report, changes: &[Change], diagnostic: &mut Diagnostic) {
    let all = || changes.iter().flat_map(|change| &change.advice.assumptions);
    // The two parts of a `seq_cst` access assume the same, though one may add a sentence.
    let is_part_of = |short: &Assumption, long: &Assumption| long.text.starts_with(&short.text);
    for assumption in all() {
        if all().any(|it| is_part_of(assumption, it) && it.text != assumption.text) {
            continue;
        }
        let alike = all().filter(|it| is_part_of(it, assumption));
        let places = BTreeSet::from_iter(alike.flat_map(|it| &it.places));
        let mut text = words::clause(&assumption.text);
        if !places.is_empty() {
            text += &format!(" (see {})", report.list_of(places, CHECKED_LINES));
        }
        diagnostic.note("check", text);
    }
    let own = changes[0].verdict;
    let places = BTreeSet::from_iter(all().flat_map(|it| &it.places)).into_iter();
    let places =
        places.filter(|&place| *place != own.place && report.sources.text_at(place).is_some());
    for place in places.take(CHECKED_LINES) {
        let mut witnesses = changes.iter().flat_map(|change| &change.verdict.witnesses);
        let action = witnesses.find_map(|witness| {
            let step = witness.steps.iter().find(|step| step.place == *place)?;
            Some(witness::action(report, witness, step))
        });
        let label = action.map_or("to check".into(), |it| format!("to check: this {it}"));
        diagnostic.context.push(Mark::line(place, label));
    }
}

/// Points at the call that these verdicts of one place are about, and says what it compiled to.
pub fn mark_of(report: &Report, verdicts: &[&Verdict]) -> Mark {
    let place = &verdicts[0].place;
    let labels = Vec::from_iter(verdicts.iter().map(|verdict| describe(report, verdict)));
    let span = || {
        let (code, line) = report.sources.code_at(place)?;
        let operations = verdicts
            .iter()
            .map(|it| Operation::as_written(report.recording, it));
        let call = rewrite::locate(code, line, &Vec::from_iter(operations))?;
        let line = code.line_span(line);
        Some(call.start.checked_sub(line.start)?..call.end.min(line.end - 1) - line.start)
    };
    Mark {
        place: place.clone(),
        span: span(),
        label: match (SeqCst::at(report, place), &labels[..]) {
            (Some(call), _) => call.describe(),
            (_, [label]) => label.clone(),
            _ => format!("compiles to: {}", labels.join(", ")),
        },
    }
}

/// `sc fence at gpu scope`
pub fn describe(report: &Report, verdict: &Verdict) -> String {
    let (now, kind) = (verdict.semantics, verdict.kind);
    let op = |at: &SiteRef| report.recording.kernels[at.kernel].graph.op(at.site);
    match kind {
        SiteKind::ProxyFence => match verdict.copies.first().map(op) {
            Some(&Op::ProxyFence(ProxyFence {
                space: Some(space), ..
            })) => format!("{kind} for {}", words::proxy_space(space)),
            _ => kind.to_string(),
        },
        SiteKind::ClusterArrive => format!("{} {kind}", now.order),
        _ if seq_cst::is_implied(report, verdict) => {
            format!("seq_cst ordering at {} scope", now.scope)
        }
        _ => format!("{} {kind} at {} scope", now.order, now.scope),
    }
}

/// `block scope and acquire order`; `None` for a removal.
pub fn change(Change { verdict, advice }: &Change) -> Option<String> {
    let (Semantics { scope, order }, now) = (advice.edit().semantics()?, verdict.semantics);
    let weaker = match (scope != now.scope, order != now.order) {
        (true, true) => format!("{scope} scope and {order} order"),
        (false, true) => format!("{order} order"),
        (_, false) => format!("{scope} scope"),
    };
    let run = match advice.rework {
        None => return Some(weaker),
        Some(Rework::Space(space)) => return Some(words::proxy_space(space).into()),
        Some(Rework::BlockFenceBefore) => return Some(format!("{weaker}, after a block fence")),
        Some(Rework::AfterLoop) => "to run once, after the loop",
        Some(Rework::ToSignal { .. }) => "to run in the thread that signals",
    };
    Some(match (scope, order) == (now.scope, now.order) {
        true => run.into(),
        false => format!("{run}, with {weaker}"),
    })
}

/// `a block-scope acquire load`
fn what_is_left(it: &Change) -> String {
    let kind = it.verdict.kind;
    match it.advice.edit() {
        Edit::Rework(..) => format!("{} for its {kind}", change(it).unwrap_or_default()),
        Edit::Set(to) => format!("a {}-scope {} {kind}", to.scope, to.order),
        Edit::Remove => format!("no {kind}"),
    }
}

fn headline(
    report: &Report,
    confidence: Confidence,
    changes: &[Change],
    call: Option<&SeqCst>,
) -> String {
    let (kind, to) = match (call, changes) {
        (Some(call), _) => (call.access.kind.to_string(), call.needs(confidence)),
        (_, [it]) => (seq_cst::part(report, it.verdict), change(it)),
        _ => {
            let mut left = Vec::from_iter(changes.iter().map(what_is_left));
            left.sort_by_key(|phrase| phrase.starts_with("no"));
            ("line".into(), Some(words::list(left, usize::MAX)))
        }
    };
    match (confidence, to) {
        (Confidence::Safe, Some(to)) => format!("this {kind} needs only {to}"),
        (Confidence::Safe, None) => format!("this {kind} can be removed"),
        (Confidence::Review, Some(to)) => format!("this {kind} may need only {to}"),
        (Confidence::Review, None) => format!("this {kind} may not be needed"),
        (Confidence::Paper, Some(to)) => format!("the published rules give this {kind} {to}"),
        (Confidence::Paper, None) => format!("the published rules remove this {kind}"),
    }
}

pub fn evidence(verdict: &Verdict, any_input: bool) -> String {
    let seen = &verdict.evidence;
    let mut parts = Vec::new();
    if any_input {
        parts.push("follows from the code, for any input".into());
    }
    if seen.launches > 0 {
        let executions = words::count(seen.executions, "warp execution");
        let launches = words::count(seen.launches, "launch");
        let inputs = words::count(seen.inputs, "input");
        parts.push(format!("{executions} in {launches} on {inputs}"));
    }
    if seen.unrecorded_launches > 0 {
        parts.push(words::count(seen.unrecorded_launches, "launch") + " not recorded");
    }
    parts.join("; ")
}

pub fn measured_gain(suggestion: &Suggestion) -> Option<String> {
    let measured = suggestion.measured.as_ref()?;
    let together = (measured.kept).filter(|kept| Some(*kept) != measured.alone);
    let figures = match (measured.alone, together) {
        (None, None) => return None,
        (Some(alone), None) => alone.to_string(),
        (Some(alone), Some(kept)) => format!("{alone} alone and {kept} together"),
        (None, Some(kept)) => format!("{kept} together"),
    };
    let (verdict, share) = (measured.verdict(), words::percent(measured.share));
    let remark = (measured.remark.as_ref()).map_or(String::new(), |it| format!("; {it}"));
    Some(format!(
        "measured, {verdict}: {figures}, on {share} of the GPU time{remark}"
    ))
}

/// Empty for an operation whose executions were not counted.
fn gain(cycles: u64, executions: u64) -> String {
    match cycles.checked_div(executions) {
        None => String::new(),
        Some(0) => "none on this GPU".into(),
        Some(each) if executions == 1 => format!("about {} cycles", words::number(each)),
        Some(each) => {
            let (each, all) = (words::number(each), words::roughly(cycles));
            format!("about {each} cycles each time, {all} in all")
        }
    }
}

fn add_fix(report: &Report, suggestion: &Suggestion, diagnostic: &mut Diagnostic) {
    let (fix, file) = (&suggestion.fix, suggestion.place.file());
    let mut label = "patched in part";
    if fix.edits.is_empty() {
        label = "not patched";
        for Change { verdict, advice } in report.changes(suggestion) {
            let hint = |to| rewrite::hint(verdict.kind, to, advice.rework, file.map(Language::of));
            let help = match (advice.edit(), seq_cst::is_implied(report, verdict)) {
                (Edit::Set(to), false) | (Edit::Rework(to, _), _) => format!("write {}", hint(to)),
                (Edit::Remove, false) => "remove the fence".into(),
                (Edit::Set(to), true) => {
                    format!("in place of `seq_cst`, write {} before it", hint(to))
                }
                (Edit::Remove, true) => {
                    "in place of `seq_cst`, pass the order that the access needs".into()
                }
            };
            diagnostic.note("help", help);
        }
    }
    for shortfall in fix.shortfalls.iter().filter(|_| file.is_some()) {
        diagnostic.note(label, shortfall.to_string());
    }
    let mut requires = fix.requires.unwrap_or_default().to_owned();
    if fix.spares_older_gpus() {
        requires += " (`patch` adds an `#if` for older GPUs)";
    }
    diagnostic.note("requires", requires);
    if let Some((code, _)) = report.sources.code_at(&suggestion.place) {
        diagnostic.hunks = Hunk::all(code, &fix.edits);
    }
}

/// The races that are neither suppressed nor summed up.
pub fn races(report: &Report) -> impl Iterator<Item = Diagnostic> {
    (report.unsuppressed.races.iter())
        .filter(|race| !report.sums_up_race(race))
        .map(|race| of_race(report, race))
}

/// The advice that is not folded away.
pub fn advice(report: &Report) -> impl Iterator<Item = Diagnostic> {
    report.shown().map(|shown| of_suggestion(report, shown))
}

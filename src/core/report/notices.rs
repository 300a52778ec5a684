//! What was not seen or not analyzed. All of it is always reported, in groups, so that hundreds of
//! library kernels with one reason take one line.

use super::data::Report;
use super::diagnostic::{self, Diagnostic, Kind};
use super::kernel_names::quoted_name;
use super::{alike, libraries, remedy, seq_cst, words};
use crate::code::source;
use crate::model::{GapEffect, Outcome, Place, RunId, Verdict};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// How many members of a group are named without `--all`.
const NAMED: usize = 3;
/// How many groups of one kind are listed without `--all`.
const GROUPS: usize = 8;

pub fn collect(report: &Report) -> Vec<Diagnostic> {
    let mut notices = unknown_verdicts(report);
    notices.extend(gaps(report));
    notices.extend(libraries::not_seen(report));
    notices.extend(runs(report));
    notices.extend(stale_sources(report));
    notices.extend(instruction_range(report));
    notices.extend(super::paper::notice(report));
    notices.extend(nothing_seen(report));
    notices
}

/// The files with findings that may have changed since the build. Each has one note, of what follows.
pub fn stale_sources(report: &Report) -> Vec<Diagnostic> {
    let sources = &report.sources;
    let files = report.analyzed.places().into_iter().filter_map(Place::file);
    let mut notices = Vec::new();
    let mut only_newer: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for file in BTreeSet::from_iter(files.filter(|file| !source::is_library(file))) {
        let path = sources.path(file);
        let binary = sources.older_binary(file).map(|it| sources.path(it));
        if let Some(line) = sources.stale.get(file) {
            let title = match binary {
                Some(binary) => format!("{path} is newer than {binary}, and has changed"),
                None => format!("{path} may not be the text that the program was built from"),
            };
            let effect = format!(
                "line {line} lacks the code that the program has there, so the lines shown may be \
                 the wrong ones, and the file gets no edit: build again"
            );
            notices.push(Diagnostic::new(Kind::Warning, title).with("note", effect));
        } else if let Some(binary) = binary {
            only_newer.entry(binary).or_default().push(path.into());
        }
    }
    for (binary, paths) in only_newer {
        let verb = if paths.len() > 1 { "are" } else { "is" };
        let paths = words::list(paths, report.limit(NAMED));
        let title = format!("{paths} {verb} newer than {binary}");
        let effect =
            "each operation's line still holds its call; if you changed the code, build again";
        notices.push(Diagnostic::new(Kind::Warning, title).with("note", effect));
    }
    notices
}

fn nothing_seen(report: &Report) -> Option<Diagnostic> {
    if !report.checked_nothing() {
        return None;
    }
    let (problem, help) = match report.launches() {
        _ if report.is_inspection() => ("no kernel could be analyzed".into(), ""),
        0 => (
            "no kernel launch was seen".into(),
            "see that the program gets as far as its first launch, and try `scope-advice doctor`",
        ),
        count => (
            "no kernel could be analyzed in ".to_owned() + &words::count(count, "launch"),
            "see that the filters on kernels and launches match something",
        ),
    };
    let mut notice = Diagnostic::new(Kind::Warning, problem + ", so nothing was checked");
    if report.recording.kernels.is_empty() {
        notice.note("help", help);
    }
    Some(notice)
}

fn instruction_range(report: &Report) -> Option<Diagnostic> {
    let runs = report.recording.runs.iter();
    let ranges = runs.map(|run| run.instructions.as_ref().map(|range| format!("{range:?}")));
    let ranges = ranges.collect::<Option<BTreeSet<_>>>()?;
    (!ranges.is_empty()).then(|| {
        let ranges = words::list(ranges, NAMED);
        let title = format!("only the instructions {ranges} were analyzed");
        Diagnostic::new(Kind::Note, title)
    })
}

fn runs(report: &Report) -> Vec<Diagnostic> {
    let mut troubles: BTreeMap<(&str, &str), Vec<String>> = BTreeMap::new();
    for (id, run) in (0..).map(RunId).zip(&report.recording.runs) {
        let mut add = |what, why| {
            let names = troubles.entry((what, why)).or_default();
            names.push(words::run(report.recording, id));
        };
        match &run.outcome {
            Outcome::Failed(why) => add("failed, and is not counted as evidence", why),
            Outcome::Incomplete(why) => add("was recorded only in part", why),
            Outcome::Complete if run.launches == 0 && run.label.is_some() => {
                add("launched no kernel", "")
            }
            Outcome::Complete => {}
        }
        for note in run.notes.iter().collect::<BTreeSet<_>>() {
            add("", note);
        }
    }
    let notice = |((what, why), names): ((&str, &str), Vec<String>)| {
        if what.is_empty() {
            let mut notice = Diagnostic::new(Kind::Warning, words::clause(why));
            if report.recording.runs.len() > 1 {
                notice.note("in", words::list(names, report.limit(NAMED)));
            }
            return notice;
        }
        let each = if names.len() > 1 { "each of " } else { "" };
        let names = words::list(names, report.limit(GROUPS));
        Diagnostic::new(Kind::Warning, format!("{each}{names} {what}"))
            .with("why", words::clause(why))
    };
    troubles.into_iter().map(notice).collect()
}

/// Those that are not summed up with their library.
fn unknown<'r>(report: &'r Report) -> impl Iterator<Item = &'r Verdict> {
    report.unknown().filter(|it| !report.sums_up_verdict(it))
}

fn note_caveats(report: &Report, notice: &mut Diagnostic, verdicts: &[&Verdict]) {
    let caveats = verdicts.iter().flat_map(|it| &it.caveats);
    let caveats = alike::merge(report, caveats.map(String::as_str));
    for caveat in caveats.into_iter().take(report.limit(GROUPS)) {
        notice.note("why", caveat);
    }
}

fn unknown_verdicts(report: &Report) -> Vec<Diagnostic> {
    let mut by_reason: BTreeMap<BTreeSet<_>, Vec<&Verdict>> = BTreeMap::new();
    for verdict in unknown(report) {
        let reasons = BTreeSet::from_iter(verdict.caveats.iter().map(|it| alike::key(report, it)));
        by_reason.entry(reasons).or_default().push(verdict);
    }
    let mut groups: Vec<_> = by_reason.into_values().collect();
    let has_source = |v: &&Verdict| !v.in_library && matches!(v.place, Place::Line { .. });
    groups.sort_by_key(|verdicts| (!verdicts.iter().any(has_source), Reverse(verdicts.len())));
    let rest = groups.split_off(groups.len().min(report.limit(GROUPS)));
    let title = |count: usize| format!("no verdict on {}", words::count(count, "operation"));
    let mut notices = Vec::new();
    for mut verdicts in groups {
        let mut notice = Diagnostic::new(Kind::Unknown, title(verdicts.len()));
        verdicts.sort_by_key(|verdict| (!has_source(verdict), &verdict.place));
        let worth_naming = verdicts.iter().filter(|v| report.is_worth_naming(v));
        let worth_naming: Vec<_> = worth_naming.copied().collect();
        let (named, others) = worth_naming.split_at(worth_naming.len().min(report.limit(NAMED)));
        notice.marks = Vec::from_iter(named.iter().map(|it| diagnostic::mark_of(report, &[it])));
        note_caveats(report, &mut notice, &verdicts);
        let places = others.iter().map(|verdict| &verdict.place);
        notice.note("also at", report.list_of(places, GROUPS));
        notice.note_kernels(report, verdicts.iter().flat_map(|it| &it.copies).copied());
        for verdict in verdicts {
            for kernel in BTreeSet::from_iter(verdict.copies.iter().map(|at| at.kernel)) {
                let gaps = report.recording.kernels[kernel].gaps.iter();
                for gap in gaps.filter(|gap| verdict.caveats.contains(&gap.reason)) {
                    notice.note("help", remedy::of(report, kernel, gap).unwrap_or_default());
                }
            }
        }
        notices.push(notice);
    }
    if !rest.is_empty() {
        let verdicts = rest.concat();
        let mut notice = Diagnostic::new(Kind::Unknown, title(verdicts.len()) + " more");
        note_caveats(report, &mut notice, &verdicts);
        notices.push(notice.with("help", "`--all` lists each with its reasons"));
    }
    notices
}

/// One kernel's gap.
struct Missed<'r> {
    kernel: &'r str,
    reason: &'r str,
    launches: u64,
    remedy: Option<&'static str>,
}

fn gaps(report: &Report) -> Vec<Diagnostic> {
    let mut by_effect: BTreeMap<GapEffect, Vec<Missed>> = BTreeMap::new();
    // A reason that an unknown verdict gives is not given again for its kernel.
    let mut said = BTreeSet::new();
    for verdict in unknown(report) {
        for copy in &verdict.copies {
            said.extend(verdict.caveats.iter().map(|reason| (copy.kernel, reason)));
        }
    }
    for (index, kernel) in report.kernels().filter(|it| !report.sums_up(it.0)) {
        let unread = kernel.graph.sites.is_empty();
        let mut add = |effect, reason, launches, remedy| {
            let effect = if unread { GapEffect::Unknown } else { effect };
            by_effect.entry(effect).or_default().push(Missed {
                kernel: &kernel.name,
                reason,
                launches,
                remedy,
            });
        };
        for gap in (kernel.gaps.iter()).filter(|gap| !said.contains(&(index, &gap.reason))) {
            let remedy = remedy::of(report, index, gap);
            add(gap.effect, gap.reason.as_str(), gap.launches, remedy);
        }
        if unread && kernel.gaps.is_empty() {
            add(GapEffect::Unknown, "its code could not be read", 0, None);
        }
    }
    let worst_first = by_effect.into_iter().rev();
    Vec::from_iter(worst_first.map(|(effect, all)| of_gaps(report, effect, &all)))
}

fn of_gaps(report: &Report, effect: GapEffect, all: &[Missed]) -> Diagnostic {
    let kernels = BTreeSet::from_iter(all.iter().map(|it| it.kernel));
    let kernels = words::count(kernels.len(), "kernel");
    let (kind, title) = match effect {
        GapEffect::Unknown => (Kind::Unknown, format!("{kernels} could not be analyzed")),
        GapEffect::WorstCase(scope) => (
            Kind::Note,
            format!(
                "{kernels} had to be analyzed as if all memory were shared between {}",
                words::parties(scope)
            ),
        ),
        GapEffect::Untypical => (
            Kind::Note,
            format!(
                "the recorded launches of {kernels} may not be typical, which limits safe advice"
            ),
        ),
    };
    let mut notice = Diagnostic::new(kind, title);
    let mut by_reason: BTreeMap<_, Vec<&Missed>> = BTreeMap::new();
    for missed in all {
        let key = alike::key(report, missed.reason);
        by_reason.entry(key).or_default().push(missed);
    }
    let mut groups = Vec::from_iter(by_reason.into_values());
    groups.sort_by_key(|members| Reverse(members.len()));
    let rest = groups.split_off(groups.len().min(report.limit(GROUPS)));
    for members in &groups {
        let names = BTreeSet::from_iter(members.iter().map(|it| it.kernel));
        let mut text = alike::merge(report, members.iter().map(|it| it.reason)).concat() + ": ";
        text += &words::list(names.into_iter().map(quoted_name), report.limit(NAMED));
        let launches = words::sum(members.iter().map(|it| it.launches));
        if launches > 0 && !matches!(effect, GapEffect::WorstCase(_)) {
            text += &format!(" ({})", words::count(launches, "launch"));
        }
        notice.note("why", text);
    }
    for remedy in groups.iter().flatten().filter_map(|it| it.remedy) {
        notice.note("help", remedy);
    }
    if !rest.is_empty() {
        let more = words::count(rest.len(), "more reason");
        notice.note("help", format!("`--all` lists {more}"));
    }
    notice
}

/// For each input that alone made operations needed: which they are.
pub fn ruled_out(report: &Report) -> Vec<Diagnostic> {
    let mut by_run: BTreeMap<RunId, BTreeMap<&Place, String>> = BTreeMap::new();
    for verdict in report
        .analyzed
        .verdicts
        .iter()
        .filter(|it| report.is_worth_naming(it))
    {
        for witness in verdict.witnesses.iter().filter(|it| it.only_in_some_runs) {
            let Some(run) = witness.run else { continue };
            let kind = seq_cst::noun(report, verdict);
            let label = format!("this {kind} needs {} scope", witness.level);
            by_run.entry(run).or_default().insert(&verdict.place, label);
        }
    }
    let notice = |(run, places): (RunId, BTreeMap<&Place, String>)| {
        let name = words::run(report.recording, run);
        let lines = words::count(places.len(), "line");
        let title = format!("{name} rules out a narrower scope on {lines}");
        let mut notice = Diagnostic::new(Kind::Note, title);
        let mut places = places.into_iter();
        for (place, label) in places.by_ref().take(report.limit(GROUPS)) {
            notice.mark(place, label);
        }
        let others = places.map(|(place, _)| place);
        notice.note("also at", report.list_of(others, usize::MAX));
        let why = "it shares memory more widely than other inputs that reach these lines";
        notice.with("why", why)
    };
    by_run.into_iter().map(notice).collect()
}
